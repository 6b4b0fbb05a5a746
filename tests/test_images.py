import io
import struct
import sys
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from rsbench import InputError
from rsbench.common.buffers import empty
from rsbench.common.images.files import (
    decode_image,
    decode_mask,
    decode_with_alpha,
    encode_image,
    read_image,
    write_image,
)
from rsbench.common.images.folders import list_images
from rsbench.common.images.formats import read_header
from rsbench.common.images.levels import quantize
from rsbench.common.parallel import parallel_map
from rsbench.errors import attempt
from tests.trees import texture

PICTURE = texture(0, 24, 32)


def saved(image, file_format, **options):
    stream = io.BytesIO()
    image.save(stream, file_format, **options)
    return stream.getvalue()


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "WEBP", "BMP"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "1"])
def test_lossless_files_decode_to_their_rgb(file_format, mode):
    image = Image.fromarray(PICTURE).convert(mode)
    decoded = decode_image(saved(image, file_format, lossless=True), "x")
    np.testing.assert_array_equal(decoded, np.asarray(image.convert("RGB")))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("shape", [(5, 6, 3), (5, 6)])
def test_deep_images_keep_their_bits(tmp_path, suffix, shape):
    pixels = (1000 + np.arange(np.prod(shape)).reshape(shape)).astype(np.uint16)
    write_image(tmp_path / f"deep{suffix}", pixels)
    expected = np.broadcast_to(np.atleast_3d(pixels), (5, 6, 3))
    np.testing.assert_array_equal(read_image(tmp_path / f"deep{suffix}"), expected)


def test_planar_and_float_tiffs(tmp_path):
    deep = PICTURE.astype(np.uint16) * 200
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(deep, -1, 0), photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), deep)
    tifffile.imwrite(tmp_path / "b.tif", np.zeros((4, 4), np.float32))
    with pytest.raises(InputError, match="8 or 16 bits"):
        read_image(tmp_path / "b.tif")


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "WEBP", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(file_format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(Image.fromarray(PICTURE), file_format, exif=exif.tobytes(), lossless=True)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert upright.shape[0] == (32 if orientation >= 5 else 24)
    np.testing.assert_array_equal(decode_image(data, "x"), upright)
    assert read_header(io.BytesIO(data), "x").size == upright.shape[:2]


def test_real_files_of_every_kind_agree_with_opencv(shared):
    paths = [p for p in (shared / "samples/formats").rglob("*") if p.suffix in (".png", ".jpg")]
    assert len(paths) > 150
    for path in paths:
        expected = cv2.imread(str(path), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)[..., ::-1]
        np.testing.assert_array_equal(decode_with_alpha(path.read_bytes(), path)[0], expected, str(path))


def test_transparency_is_refused_in_a_picture_and_used_in_a_mask():
    image = Image.fromarray(PICTURE).convert("RGBA")
    image.putalpha(51)
    with pytest.raises(InputError, match="transparent"):
        decode_image(saved(image, "PNG"), "x")
    np.testing.assert_allclose(decode_mask(saved(image, "PNG"), "x"), 0.2)
    levels = Image.fromarray(np.array([[127, 128]], np.uint8))
    assert (decode_mask(saved(levels, "PNG"), "x") >= 0.5).tolist() == [[False, True]]


@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "TIFF", "WEBP", "BMP"])
def test_a_cut_file_is_named(file_format):
    data = saved(Image.fromarray(texture(0, 200, 200)), file_format)
    for length in (0, 10, len(data) // 2):
        with pytest.raises(InputError, match=r"^cut.img: "):
            decode_image(data[:length], "cut.img")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9000, 12000, 100_000])
def test_huge_images_are_refused_from_the_header(side):
    data = bytearray(saved(Image.fromarray(PICTURE), "PNG"))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(InputError, match="80 megapixels"):
        read_header(io.BytesIO(data), "x")


def test_listing_skips_clutter_and_survives_link_loops(tmp_path):
    for name in ["b10.PNG", "b2.jpg", "sub/a.png", ".DS_Store", "._b2.jpg", "__MACOSX/c.png", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert list_images(tmp_path) == ["b2.jpg", "b10.PNG", "sub/a.png"]


def test_saving_rounds():
    assert quantize(np.array([100.9, 100.4, -3, 300]) / 255).tolist() == [101, 100, 0, 255]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf_8_is_named(tmp_path):
    (tmp_path / "caf\udce9.png").touch()
    with pytest.raises(InputError, match="not UTF-8"):
        list_images(tmp_path)


def test_a_workers_memory_is_used_again_only_when_no_view_is_left():
    def addresses(_):
        view = empty((1024, 1024), np.uint8)[5:].T
        second = empty((1024, 1024), np.uint8)
        first = view.ctypes.data - 5 * 1024
        del view
        return first, second.ctypes.data, empty((512, 512), np.float32).ctypes.data

    ((first, second, third),) = parallel_map(addresses, [None])
    assert first == third != second


def test_a_damaged_png_is_refused_on_any_thread():
    whole = encode_image(texture(0, 700, 700))
    flipped, wrong_checksum = bytearray(whole), bytearray(whole)
    flipped[5000] ^= 1
    wrong_checksum[-13] ^= 1
    files = [whole[:-900], bytes(flipped), bytes(wrong_checksum)]
    for run in (map, parallel_map):
        outcomes = run(lambda data: attempt(lambda data: decode_image(data, "x.png"), data), files)
        assert ["x.png: damaged" in str(outcome) for outcome in outcomes] == [True] * 3


def test_a_png_has_the_same_bytes_from_any_thread_and_opens_elsewhere():
    noise = np.random.default_rng(0).integers(0, 256, (700, 330, 3), np.uint8)
    pictures = [
        noise[::2, ::-1],
        noise,
        np.tile(noise, (2, 2, 1)),
        noise[:1, :1],
        noise[:, :1],
        np.zeros_like(noise),
    ]
    files = list(map(encode_image, pictures))
    assert list(parallel_map(encode_image, pictures, workers=2)) == files
    for picture, data in zip(pictures, files, strict=True):
        np.testing.assert_array_equal(Image.open(io.BytesIO(data)), picture)
    assert len(files[-1]) < noise.size / 50


@pytest.mark.parametrize(("name", "turns", "peak"), [("turned", -1, 255), ("deep", 0, 65535)])
def test_heic_is_upright_and_keeps_its_bits(name, turns, peak):
    """Both files hold this ramp: one with an orientation, and one with 10 bits."""
    down, across = np.mgrid[:16, :24]
    ramp = np.rot90(np.dstack([10 * across, 15 * down, 100 + 0 * down]), turns) / 255
    data = Path(__file__).with_name("pictures").joinpath(f"{name}.heic").read_bytes()
    np.testing.assert_allclose(decode_image(data, name) / peak, ramp, atol=0.015)
    assert read_header(io.BytesIO(data), name).size == ramp.shape[:2]
    with pytest.raises(InputError, match="damaged or cut short"):
        decode_image(data[:-10], name)
