"""Frames that are averaged belong together, and are upright, whole and centred on their target."""

import subprocess
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import Colorspace

import rsbench
from rsbench.common.images.files import read_image, write_image
from rsbench.loaders import open_dataset
from rsbench.synth import Synthesizer
from rsbench.synth.sources.video import Video
from tests.trees import texture

SCENE = texture(0, 48, 200)
PAN = [np.ascontiguousarray(SCENE[:, 2 * step : 2 * step + 64]) for step in range(12)]


def write_video(path, frames, pixel_format="yuv444p", rotation=None, colorspace=None, times=None, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, options={"crf": "4", **options})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *frames[0].shape[:2], pixel_format
        if rotation:
            if not hasattr(stream, "set_display_rotation"):
                pytest.skip("this PyAV cannot write a rotation")
            stream.set_display_rotation(rotation)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24" if pixels.itemsize == 1 else "rgb48le")
            frame = frame.reformat(format=pixel_format, dst_colorspace=colorspace)
            frame.pts, frame.time_base = times[index] if times else index, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def frames_of(path):
    return [frame for source in Video(path, 3, 3).sources() for frame in source.frames]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotated_video_is_upright(tmp_path, turns):
    first = frames_of(write_video(tmp_path / "a.mp4", PAN, rotation=90 * turns))[0]
    assert cv2.PSNR(first, np.ascontiguousarray(np.rot90(PAN[0], turns))) > 40


def test_ten_bits_survive(tmp_path):
    ramp = np.linspace(20000, 23000, 64).astype(np.uint16)[None, :, None].repeat(48, 0).repeat(3, 2)
    first = frames_of(write_video(tmp_path / "a.mp4", [ramp] * 3, "yuv444p10le", crf="0"))[0]
    assert len(np.unique(first[..., 1])) > 30
    np.testing.assert_allclose(first, ramp, rtol=0.01)


def test_the_stated_colour_matrix_is_used(tmp_path):
    path = write_video(
        tmp_path / "a.mp4", PAN, colorspace=Colorspace.ITU709, **{"x264-params": "colormatrix=bt709"}
    )
    assert cv2.PSNR(frames_of(path)[0], PAN[0]) > 40


def write_planes(path, rgb, luma, bits, **options):
    """Y'CbCr by the definition, with no help from FFmpeg's converter."""
    y = rgb @ np.array([luma[0], 1 - sum(luma), luma[1]])
    planes = [
        16 + 219 * y,
        *(128 + 112 * (rgb[..., c] - y) / (1 - k) for c, k in ((2, luma[1]), (0, luma[0]))),
    ]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, options={"crf": "0", "preset": "ultrafast", **options})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *y.shape, "yuv444p10le" if bits == 10 else "yuv444p"
        for _ in range(3):
            frame = av.VideoFrame(encoder.width, encoder.height, encoder.pix_fmt)
            for plane, values in zip(frame.planes, planes, strict=True):
                plane.update(
                    np.rint(values * 2 ** (bits - 8)).astype("<u2" if bits == 10 else "u1").tobytes()
                )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(("size", "luma"), [((720, 1280), (0.2126, 0.0722)), ((480, 640), (0.299, 0.114))])
def test_untagged_video_gets_the_matrix_of_its_size(tmp_path, size, luma):
    picture = texture(0, *size)
    assert cv2.PSNR(frames_of(write_planes(tmp_path / "a.mp4", picture / 255, luma, 8))[0], picture) > 48


@pytest.mark.parametrize("curve", ["arib-std-b67", "smpte2084"])
def test_hlg_and_pq_come_back_as_srgb(tmp_path, curve):
    picture = texture(0) / 255
    linear = np.where(picture <= 0.04045, picture / 12.92, ((picture + 0.055) / 1.055) ** 2.4)
    # BT.2087's matrix, and BT.2408's reference white.
    nits = (
        203
        * linear
        @ np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]).T
    )
    if curve == "smpte2084":
        power = (nits / 10_000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        scene = nits / 1000 * (nits @ [0.2627, 0.678, 0.0593] / 1000)[..., None] ** (-0.2 / 1.2)
        logarithm = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithm)
    tags = {"x264-params": f"colorprim=bt2020:colormatrix=bt2020nc:transfer={curve}"}
    first = frames_of(write_planes(tmp_path / "a.mp4", signal, (0.2627, 0.0593), 10, **tags))[0]
    assert cv2.PSNR(first / 65535, picture, 1) > 42


def test_no_window_spans_a_gap_in_time_and_the_exposure_is_said(tmp_path, cli):
    write_video(tmp_path / "a.mp4", PAN[:9], times=[0, 1, 2, 3, 14, 15, 16, 17, 18])
    said = cli("synth", "frames", "a.mp4", "--window", 3, "--variant", "srgb", "--out", "out").err
    assert (
        "a gap in time: 1 window" in said,
        "3 frames at 30 fps amount to an exposure of 0.1 s" in said,
    ) == (True, True)
    samples = open_dataset(root="out").split().samples
    assert [(s.id, s.meta["exposure_seconds"]) for s in samples] == [("a_000001", 0.1), ("a_000007", 0.1)]


def test_a_folder_of_clips(tmp_path, cli):
    (tmp_path / "clips/day").mkdir(parents=True)
    for name, frames in {"a.MP4": PAN[:3], "day/a.mkv": PAN[3:9], "short.mp4": PAN[9:11]}.items():
        write_video(tmp_path / "clips" / name, frames)
    command = ["synth", "frames", "clips", "--window", 3, "--variant", "srgb", "--out"]
    assert "2 frames" in cli(*command, "out").err
    assert [s.scene for s in open_dataset(root="out").split().samples] == ["a", "day/a", "day/a"]
    for index in range(3):
        write_image(tmp_path / f"clips/{index}.png", PAN[index])
    assert "3 videos left out" in cli(*command, "mixed").err


def test_an_edit_list_is_no_sign_of_a_cut_file(tmp_path):
    def notes(path):
        list((video := Video(path, 3, 3)).sources())
        return " ".join(video.notes())

    trimmed = write_video(tmp_path / "a.mp4", PAN, times=range(-5, 7))
    assert (len(frames_of(trimmed)), "cut short" in notes(trimmed)) == (6, False)


def test_each_field_of_interlaced_video_becomes_a_frame(tmp_path):
    woven = [np.where(np.arange(48)[:, None, None] % 2, PAN[step], PAN[step + 1]) for step in range(0, 12, 2)]
    frames = frames_of(write_video(tmp_path / "a.mp4", woven, **{"x264-params": "bff=1"}))
    assert min(cv2.PSNR(ours, true) for ours, true in zip(frames, PAN, strict=True)) > 30


def test_no_window_spans_a_cut(tmp_path):
    path = write_video(tmp_path / "a.mp4", [PAN[0]] * 4 + [texture(5)] * 5)
    assert [source.id for source in Video(path, 3, 3).sources()] == ["a_000001", "a_000007"]


def test_leaving_a_video_early_does_not_hang_while_ffmpeg_logs(tmp_path):
    path = write_video(tmp_path / "a.mp4", [np.roll(texture(0, 360, 640), step, 1) for step in range(30)])
    program = (
        "import av.logging, pathlib, sys; from rsbench.synth.sources.video import Video;"
        "av.logging.set_level(av.logging.ERROR);"
        "print({next(Video(pathlib.Path(sys.argv[1]), 3, 3).sources()).id for _ in range(30)})"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, path], text=True, timeout=120)
    assert printed == "{'a_000001'}\n"


def test_a_video_in_an_unknown_codec_is_refused_by_name(tmp_path):
    path = write_video(tmp_path / "a.mkv", PAN)
    path.write_bytes(path.read_bytes().replace(b"V_MPEG4/ISO/AVC", b"V_OTHER/ISO/AVC"))
    with pytest.raises(rsbench.InputError, match=r"a\.mkv .* Convert it"):
        Video(path, 3, 3)


def test_an_even_window_is_refused(cli):
    assert "Use 9" in cli("synth", "frames", "clips", "--out", "out", "--window", 8).err
    with pytest.raises(rsbench.InputError, match="half a frame off"):
        Synthesizer().from_frames(PAN[:4], 0)


@pytest.mark.parametrize(
    "pattern", ["GOPR0{clip}_{frame:04d}", "{name}-{frame}", "f{both}", "take {clip} ({frame})"]
)
def test_clips_in_one_folder_are_kept_apart(cli, tmp_path, pattern):
    for clip, name in enumerate(["walk", "run"]):
        for frame in range(4):
            stem = pattern.format(clip=clip, name=name, frame=frame, both=100 * clip + frame)
            write_image(tmp_path / f"clips/{stem}.png", np.full((8, 8, 3), 50 + 100 * clip, np.uint8))
    assert (
        cli(
            "synth", "frames", "clips", "--out", "out", "--window", 3, "--stride", 1, "--variant", "srgb"
        ).status
        == 0
    )
    assert sorted(read_image(path).max() for path in tmp_path.glob("out/train/input/*")) == [50, 50, 150, 150]
