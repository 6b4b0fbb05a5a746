"""Synthesis beside plain PyTorch, SciPy and OpenCV."""

import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import scipy.signal
import torch

import rsbench
from benchmarks.data import enlarged, linked_rsblur, write_pairs
from benchmarks.stepwise_synthesis import compact, stepwise
from benchmarks.timing import (
    SAMPLES,
    best_seconds,
    print_comparisons,
    print_table,
    run_rsbench,
    start_up_seconds,
    versus,
    work_folder,
)
from rsbench.images import read_image
from rsbench.library_threads import one_torch_thread
from rsbench.pixels import to_tensor
from rsbench.synth import Synthesizer, render_bokeh
from rsbench.synth.interpolation import flow_frames
from rsbench.synth.kernels import shake_kernel

SYNTH = Synthesizer()


def camera_rows() -> list[list[str]]:
    frame = enlarged("gopro-1", "blur")
    crop = frame[500:764, 800:1064].copy()
    rows = []
    cases = (("264x264 by day", crop, 4), ("264x264 by night", crop // 12, 4), ("1920x1200", frame, 0))
    for name, image, margin in cases:
        mask, repeats = (image > 250) * np.uint8(200), 60 if margin else 8
        pixels, planar = (
            [torch.from_numpy(a) for a in (image, mask)],
            [to_tensor(a).contiguous() for a in (image, mask)],
        )
        ours = best_seconds(partial(SYNTH.from_base, image, image, mask, 0, margin=margin), repeats)
        label = f"{name} ({1e9 * ours / image[..., 0].size:.0f} ns a pixel)"
        for peer, inputs in ((stepwise, pixels), (compact, planar)):
            theirs = best_seconds(
                lambda peer=peer, inputs=inputs: (peer(*inputs, SYNTH.draw(0)), inputs[0] / 255), repeats
            )
            rows.append(versus(label, ours, f"{peer.__name__} PyTorch", theirs, "ms"))
    return rows


def plain_convolution(image: np.ndarray, kernel: np.ndarray, with_mask: bool) -> None:
    for layer in ((image / np.float32(255)) ** 2.2, *[(image == 255).astype(np.float32)] * with_mask):
        blurred = scipy.signal.fftconvolve(layer, kernel.astype(np.float32)[..., None], "same", axes=(0, 1))
        blurred.clip(0, 1) ** (1 / 2.2)


def plain_interpolated_average(frames: list[np.ndarray]) -> None:
    """Halve every gap three times, with a new flow each time, as a midpoint interpolator is used."""
    for _ in range(3):
        middles = [
            next(flow_frames(to_tensor(a), to_tensor(b), [0.5])).permute(1, 2, 0).numpy()
            for a, b in pairwise(frames)
        ]
        frames = [frame for pair in zip(frames, middles, strict=False) for frame in pair] + frames[-1:]
    sum((frame / np.float32(255)) ** 2.2 for frame in frames), sum(frame == 255 for frame in frames)


def exposure_rows() -> list[list[str]]:
    image, kernel = enlarged("gopro-1", "sharp"), shake_kernel(29, 0)
    frames = [read_image(path) for path in sorted((SAMPLES / "sequence").glob("*.png"))]
    scene, disc = cv2.resize(image, (1920, 1440)), cv2.circle(np.zeros((63, 63)), (31, 31), 31, 1, -1)
    bokeh = partial(render_bokeh, scene, scene, np.zeros((1440, 1920), np.uint8), "Sony50mmf1.8BS", 50)
    return [
        versus(
            "kernel and mask, 1920x1200",
            best_seconds(partial(SYNTH.shake, to_tensor(image), [SYNTH.draw(0)], kernel)),
            "SciPy",
            best_seconds(partial(plain_convolution, image, kernel, True)),
            "ms",
        ),
        versus(
            "9 frames to 65 and their average, 1280x720",
            best_seconds(partial(SYNTH.average, to_tensor(np.stack(frames))), 2),
            "repeated midpoints, NumPy",
            best_seconds(partial(plain_interpolated_average, frames), 1),
        ),
        versus(
            "bokeh with 42 kernels, 1920x1440",
            best_seconds(bokeh),
            "SciPy with one kernel",
            best_seconds(partial(plain_convolution, scene, disc / disc.sum(), False)),
            "ms",
        ),
    ]


def gpu_rows() -> list[list[str]]:
    batch = to_tensor(np.stack([enlarged("gopro-1", "blur")[:264, :264]] * 16)).cuda()

    def synchronised(function: partial) -> float:
        return best_seconds(lambda: (function(), torch.cuda.synchronize()), 20)

    calls = {
        "camera, 16 crops": partial(SYNTH.from_base, batch, batch, batch, range(16), margin=4),
        "kernels and camera, 16 crops": partial(SYNTH.from_image, batch, range(16), margin=4),
    }
    return [[name, f"{1000 * synchronised(call):.1f}"] for name, call in calls.items()]


def write_video(path: Path, frames: int) -> None:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 240, (640, 360))
    for index in range(frames):
        writer.write(np.roll(enlarged("gopro-1", "sharp")[:360], 2 * index, 1)[:, :640].copy())
    writer.release()


def command_rows(scratch: Path) -> list[list[str]]:
    linked_rsblur(root := work_folder("sequences"), "test", 48, frames=True)
    write_pairs(work_folder("scoring"), 100)
    for count in (90, 900):
        write_video(scratch / f"{count}.avi", count)
    commands = {
        "synth images, one of 256x256": ["images", SAMPLES / "lpips/ex_ref.png"],
        "synth images, 48 of 1920x1200": ["images", root / "preds"],
        "synth dataset, 48 of 1920x1200": ["dataset", "rsblur", "--root", root, "--split", "test"],
        "synth frames, a video of 90 frames at 640x360": ["frames", scratch / "90.avi"],
        "synth frames, a video of 900": ["frames", scratch / "900.avi"],
        "synth bokeh, 12 pairs of 1920x1440": ["bokeh", SAMPLES / "matte", "--count", 12],
    }
    runs = {
        name: run_rsbench("synth", *words, "--out", scratch / str(n))
        for n, (name, words) in enumerate(commands.items())
    }
    runs["synth camera"] = run_rsbench(
        "synth", "camera", SAMPLES / "raw/colorchart.dng", "--out", scratch / "c.toml"
    )
    runs["synth variants"] = run_rsbench("synth", "variants")
    lazy = rsbench.load_dataset("rsblur", split="test", variant="full", root=root)
    return [
        *([name, f"{run.seconds:.1f} s", f"{run.peak_megabytes:.0f} MB"] for name, run in runs.items()),
        ["load_dataset with a variant, one row", f"{best_seconds(lambda: lazy[0]):.2f} s", ""],
        ["Floor: importing PyTorch", f"{start_up_seconds('torch'):.1f} s", ""],
    ]


def main() -> None:
    cv2.setNumThreads(1)
    with one_torch_thread():
        print_comparisons("Synthesis on one core", camera_rows() + exposure_rows())
    if torch.cuda.is_available():
        print_table(f"Synthesis on {torch.cuda.get_device_name()}", ["", "ms"], gpu_rows())
    with tempfile.TemporaryDirectory() as scratch:
        print_table("Synthesis commands", ["", "time", "memory"], command_rows(Path(scratch)))
