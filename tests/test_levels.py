"""Every way in reads an image's levels rightly, or refuses it."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageFile, PngImagePlugin

import rsbench
from rsbench.baselines import Restorer
from rsbench.common.images.files import decode_image, encode_image, read_image, write_image
from rsbench.common.images.levels import to_eight_bit, to_float
from rsbench.common.images.tensors import to_tensor, to_unit
from rsbench.scoring.result import Result
from rsbench.synth import Synthesizer, render_bokeh
from tests.trees import blurred, texture

PICTURE = texture(0)


def with_bits(image, bits):
    return np.rint(image / 255 * (2**bits - 1)).astype(np.uint16)


def png_stating(pixels, bits):
    data, chunk = encode_image(pixels), b"sBIT" + bytes([bits] * 3)
    return data[:33] + struct.pack(">I", 3) + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]


def tiff(pixels, **options):
    tifffile.imwrite(stream := io.BytesIO(), pixels, **options)
    return stream.getvalue()


GREY = PICTURE[..., :1].repeat(3, 2)
FILES = {
    "low PNG": (lambda: png_stating(with_bits(PICTURE, 10), 10), PICTURE),
    "shifted PNG": (lambda: png_stating(with_bits(PICTURE, 10) << 6, 10), PICTURE),
    "packed TIFF": (lambda: tiff(with_bits(GREY[..., 0], 12), bitspersample=12), GREY),
    "TIFF with a maximum": (lambda: tiff(with_bits(PICTURE, 12), extratags=[(281, "H", 1, 4095)]), PICTURE),
    "negative TIFF": (lambda: tiff(with_bits(255 - GREY[..., 0], 16), photometric="miniswhite"), GREY),
    "PPM": (lambda: b"P6 64 48 255\n" + PICTURE.tobytes(), PICTURE),
    "deep PPM": (
        lambda: b"P6\n# a note\n64 48\n1023\n" + with_bits(PICTURE, 10).astype(">u2").tobytes(),
        PICTURE,
    ),
    "AVIF": (lambda: imagecodecs.avif_encode(with_bits(PICTURE, 10), level=100, bitspersample=10), PICTURE),
}


@pytest.mark.parametrize("kind", FILES)
def test_what_a_file_says_of_its_levels_is_honoured(kind):
    if kind == "AVIF" and ".avif" not in Image.registered_extensions():
        pytest.skip("needs Pillow 11.3")
    if kind == "packed TIFF" and imagecodecs.__version__ < "2026":
        pytest.skip("needs an imagecodecs that can write one")
    make, expected = FILES[kind]
    np.testing.assert_allclose(to_float(decode_image(make(), kind)), expected / 255, atol=1.1 / 1023)


@pytest.mark.parametrize(("target_bits", "own_bits"), [(10, 10), (12, 16), (16, 12)])
def test_low_bits_must_be_stated_and_then_score_as_full_range_does(tmp_path, cli, target_bits, own_bits):
    write_image(tmp_path / "targets/a.png", with_bits(PICTURE, target_bits))
    write_image(tmp_path / "preds/a.png", prediction := with_bits(blurred(PICTURE), own_bits))
    command, bits = (
        ["evaluate", "--preds", "preds", "--targets", "targets", "--out", "r.json"],
        min(target_bits, own_bits),
    )
    assert f"pass --bits {bits}" in cli(*command).err
    assert cli(*command, "--bits", bits).status == 0
    expected = pytest.approx(rsbench.score(blurred(PICTURE), PICTURE, "plain").psnr, abs=0.01)
    assert Result.load(tmp_path / "r.json").summary["all"].psnr == expected
    assert "no pictures" not in cli("report", "r.json", "--out", "report").err
    with pytest.raises(rsbench.InputError, match="`bits="):
        rsbench.evaluate({"a": prediction}, targets=tmp_path / "targets")
    assert (
        rsbench.evaluate({"a": prediction}, targets=tmp_path / "targets", bits=bits).images[0].psnr
        == expected
    )


def test_synthesis_training_and_prediction_ask_too(tmp_path, cli):
    for role in ("input", "target"):
        write_image(tmp_path / f"pairs/train/{role}/a.png", with_bits(PICTURE, 10))
    tiny = ["--steps", 1, "--set", "crop=16", "--set", "network.width=4", "--set", "network.blocks=1"]
    for command in (
        ["synth", "images", "pairs/train/target", "--out", "made"],
        ["train", "mimo-unet", "--root", "pairs", "--out", "run", *tiny],
        ["predict", "--weights", "run", "--root", "pairs", "--out", "preds"],
    ):
        assert "pass --bits 10" in cli(*command).err
        assert cli(*command, "--bits", 10).status == 0
    np.testing.assert_array_equal(to_eight_bit(read_image(tmp_path / "made/train/target/a.png")), PICTURE)
    assert 500 < read_image(tmp_path / "preds/a.png").max() <= 1023


ENTRY_POINTS = {
    "Synthesizer": lambda image: Synthesizer().from_image(image, 0).target,
    "Restorer": lambda image: Restorer(torch.nn.Identity())(image),
    "render_bokeh": lambda image: render_bokeh(GREY, image, np.ones((48, 64)), "Sony50mmf1.8BS", 30),
}


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_every_entry_point_takes_every_form(entry):
    forms = [
        Image.fromarray(with_bits(GREY[..., 0], 16)),
        Image.fromarray(with_bits(GREY[..., 0], 16).astype(np.int32)),
        Image.fromarray(GREY[..., 0] / np.float32(255)),
        Image.fromarray(GREY).convert("RGBA"),
        torch.from_numpy(GREY / 255),
        GREY.transpose(2, 0, 1),
        with_bits(GREY, 16).astype(">u2"),
    ]
    for form in forms:
        torch.testing.assert_close(ENTRY_POINTS[entry](form), to_unit(to_tensor(GREY)))
        assert rsbench.score(form, GREY, "plain").psnr > 100


@pytest.mark.parametrize("take", [*ENTRY_POINTS.values(), lambda image: rsbench.score(image, PICTURE)])
@pytest.mark.parametrize("image", [PICTURE / 255 - 0.5, PICTURE / 127.5 - 1, PICTURE * 1.0])
def test_floats_in_another_range_are_refused(take, image):
    with pytest.raises(rsbench.InputError, match="floats must be in 0"):
        take(torch.from_numpy(image))


@pytest.mark.parametrize("file_format", ["JPEG", "BMP", "PNG", "TIFF", "PPM"])
def test_half_a_file_is_refused_even_where_pillow_would_load_it(monkeypatch, file_format):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    Image.fromarray(texture(0, 200, 200)).save(stream := io.BytesIO(), file_format)
    assert decode_image(stream.getvalue(), "whole").shape == (200, 200, 3)
    with pytest.raises(rsbench.InputError, match=r"^half: "):
        decode_image(stream.getvalue()[: stream.tell() // 2], "half")


@pytest.mark.parametrize("zipped", [True, False])
def test_megabytes_of_metadata_do_no_harm(tmp_path, zipped):
    (notes := PngImagePlugin.PngInfo()).add_text("workflow", "x" * 10_000_000, zip=zipped)
    Image.fromarray(PICTURE).save(tmp_path / "a.png", pnginfo=notes, icc_profile=bytes(2_000_000))
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), PICTURE)


def test_no_picture_is_left_out_unseen(tmp_path):
    write_image(tmp_path / "a.png", PICTURE)
    write_image(tmp_path / "b.ppm", PICTURE)
    (tmp_path / "a.CR3").touch()
    with pytest.raises(rsbench.InputError, match=r"Missing.*\n  b"):
        rsbench.evaluate({"a": PICTURE}, targets=tmp_path)
    (tmp_path / "c.jxl").touch()
    with pytest.raises(rsbench.InputError, match=r"cannot read these.*\n  c.jxl"):
        rsbench.evaluate({"a": PICTURE, "b": PICTURE}, targets=tmp_path)
