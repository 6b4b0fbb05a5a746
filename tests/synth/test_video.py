"""Frames that are averaged belong together, and are upright, whole and centred on their target."""

import subprocess
import sys

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import Colorspace

import rsbench
from rsbench.common.images.files import read_image, write_image
from rsbench.synth import Synthesizer
from rsbench.synth.sources.video import Video
from tests.trees import texture

SCENE = texture(0, 48, 200)
PAN = [np.ascontiguousarray(SCENE[:, 2 * step : 2 * step + 64]) for step in range(12)]


def write_video(path, frames, pixel_format="yuv444p", rotation=None, colorspace=None, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, options={"crf": "4", **options})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *frames[0].shape[:2], pixel_format
        if rotation:
            if not hasattr(stream, "set_display_rotation"):
                pytest.skip("this PyAV cannot write a rotation")
            stream.set_display_rotation(rotation)
        for pixels in frames:
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24" if pixels.itemsize == 1 else "rgb48le")
            container.mux(stream.encode(frame.reformat(format=pixel_format, dst_colorspace=colorspace)))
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
