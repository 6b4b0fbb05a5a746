"""Synthesis beside plain PyTorch, SciPy and OpenCV."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rawpy
import torch
from torch import Tensor

import rsbench
from benchmarks.data import (
    cutout_folder,
    linked_rsblur,
    photograph,
    raw_file,
    read_rgb,
    seconds_on_all_cores,
    small_rsblur,
)
from benchmarks.plain_exposure import plain_average, plain_bokeh, plain_rotation, plain_shake
from benchmarks.rows import Row, floor_row, start_up_row, toml_row
from benchmarks.stepwise_synthesis import compact, stepwise
from benchmarks.timing import (
    best_run,
    best_seconds,
    run_rsbench,
    side_by_side,
    start_up_seconds,
    work_folder,
)
from rsbench.common.images.files import write_image
from rsbench.common.images.tensors import to_pixels, to_tensor
from rsbench.common.library_settings import one_torch_thread
from rsbench.loaders import Sample, open_dataset
from rsbench.synth import Synthesizer, get_variant, render_bokeh
from rsbench.synth.blur.kernels import shake_kernel

SYNTH = Synthesizer()
_IMPORTS = "pydantic, torch, cv2"
_LENSES = ("Sony50mmf1.8BS", "Canon50mmf1.4BS")
_PHOTOGRAPHS, _VIDEO_FRAMES, _BOKEH_PAIRS, _RAW_FILES = 48, 900, 12, 200


def levels(image: np.ndarray) -> np.ndarray:
    return image if image.dtype == np.uint8 else cv2.convertScaleAbs(image, alpha=255)


def plain_camera(blur: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return levels(
        stepwise(torch.from_numpy(levels(blur)), torch.from_numpy(levels(mask)), SYNTH.draw(0)).numpy()
    )


def write_plain(folder: Path, blur: np.ndarray, mask: np.ndarray, sharp: np.ndarray) -> None:
    for name, image in {"input": plain_camera(blur, mask), "mask": levels(mask), "target": sharp}.items():
        cv2.imwrite(str(folder / f"{name}-{id(sharp)}.png"), cv2.cvtColor(image, cv2.COLOR_RGB2BGR))


def plain_pair(camera: Callable[..., Tensor], blur: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Like ours, it also draws its parameters and turns a target into floats."""
    return camera(blur, mask, SYNTH.draw(0)), blur / 255


def camera_rows() -> Iterator[Row]:
    frame = photograph(0, "blur")
    crop = frame[500:764, 800:1064].copy()
    cases = {
        "264x264, by day": crop,
        "264x264, partly saturated": cv2.add(crop, crop),
        "264x264, by night": crop // 12,
        "1920x1200": frame,
    }
    for given, image in cases.items():
        size, margin, repeats = ("large", 0, 2) if image is frame else ("small", 4, 100)
        layers = image, (image > 250) * np.uint8(200)
        ours, *theirs = side_by_side(
            [
                partial(SYNTH.from_base, image, *layers, 0, margin=margin),
                partial(plain_pair, stepwise, *map(torch.from_numpy, layers)),
                partial(plain_pair, compact, *(to_tensor(layer).contiguous() for layer in layers)),
            ],
            repeats,
        )
        for peer, seconds in zip(("stepwise", "compact"), theirs, strict=True):
            yield Row("from_base()", size, given, ours, peer, seconds)


def rotation_rows() -> Iterator[Row]:
    synth = Synthesizer(
        get_variant("no-crf").model_copy(update={"rotation_range": (8, 8), "kernel_sizes": (29, 29)})
    )
    for size, image in (("small", photograph(0)[300:812, 800:1312].copy()), ("large", photograph(0))):
        calls = [
            partial(synth.from_image, image, 0),
            partial(plain_rotation, image / np.float32(255), synth.draw(0).shake, 8),
        ]
        ours, theirs = side_by_side(calls, 3)
        given = f"{image.shape[1]}x{image.shape[0]}, with rotation"
        yield Row("from_image()", size, given, ours, "64 warped copies", theirs)


def match_rows(scratch: Path) -> Iterator[Row]:
    for size, count, part in (("small", 3, np.s_[300:556, 800:1056]), ("large", 30, np.s_[:, :])):
        root = scratch / f"match-{size}"
        for index in range(count):
            pair = SYNTH.from_image(photograph(index)[part].copy(), index)
            for role, image in (("input", pair.blur), ("target", pair.target)):
                write_image(root / role / f"{index}.png", to_pixels(image))
        run = run_rsbench("synth", "match", root, "--photographs", root / "target", "--out", f"{root}.toml")
        reading = seconds_on_all_cores(read_rgb, sorted(root.rglob("*.png")))
        yield floor_row("synth match", size, f"{count} pairs", run, "decoding", reading)


def exposure_rows() -> Iterator[Row]:
    picture, kernel = photograph(0), shake_kernel(29, 0)
    clip = np.stack([np.roll(picture, 3 * step, 1)[:720, :1280] for step in range(9)])
    matte = cv2.imread(str(cutout_folder() / "subject.alpha.png"), cv2.IMREAD_GRAYSCALE)
    for size, part, repeats in (("small", np.s_[300:564, 800:1064], 5), ("large", np.s_[:, :], 1)):
        image, frames = picture[part].copy(), clip[(slice(None), *part)].copy()
        layers = image, image[::-1].copy(), cv2.resize(matte, image.shape[1::-1])
        calls = {
            "from_image()": (
                partial(SYNTH.from_image, image, 0, kernel=kernel),
                lambda image=image: plain_camera(*plain_shake(image, kernel)),
            ),
            "from_frames()": (
                partial(SYNTH.from_frames, frames, 0),
                lambda frames=frames: plain_camera(*plain_average(list(frames))),
            ),
            "render_bokeh()": (
                partial(render_bokeh, *layers, _LENSES[0], 50),
                partial(plain_bokeh, *layers, _LENSES[0], 50),
            ),
        }
        for entry, (ours, theirs) in calls.items():
            given = (
                "9 of {2}x{1}".format(*frames.shape)
                if entry == "from_frames()"
                else "{1}x{0}".format(*image.shape)
            )
            own, other = side_by_side([ours, theirs], repeats, rounds=3)
            yield Row(entry, size, given, own, "plain", other)
    path = Path(rsbench.__file__).parent / "synth/camera/profiles/rsblur.toml"
    yield toml_row("get_variant()", "a camera file", get_variant, path)


def write_video(path: Path, frames: int) -> None:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 240, (640, 360))
    for index in range(frames):
        writer.write(np.roll(photograph(0)[:360], 2 * index, 1)[:, :640].copy())
    writer.release()


def small_command_rows(scratch: Path) -> Iterator[Row]:
    root = small_rsblur()
    write_video(scratch / "short.avi", 9)
    commands = {
        "images": ("1 of 256x256", [root / "preds"]),
        "dataset": ("1 of 256x256", ["rsblur", "--root", root]),
        "frames": ("9 of 640x360", [scratch / "short.avi"]),
        "bokeh": ("1 pair of 256x256", [cutout_folder(), "--count", 1, "--size", "256x256"]),
    }
    for verb, (given, words) in commands.items():
        yield start_up_row(
            f"synth {verb}", given, best_run("synth", verb, *words, "--out", "out", cwd=scratch), _IMPORTS
        )
    camera = best_run("synth", "camera", raw_file(), cwd=scratch)
    yield start_up_row("synth camera", "1 RAW file", camera, "pydantic, rawpy")
    yield start_up_row("synth variants", "", best_run("synth", "variants", cwd=scratch), "pydantic")


def large_command_rows(scratch: Path) -> Iterator[Row]:
    """The plain scripts run on a part of the input, with their time scaled up and their imports added."""
    root = linked_rsblur(work_folder("sequences"), "test", _PHOTOGRAPHS, frames=True)
    samples = open_dataset("rsblur", root).split("test").having("input")[:8]
    write_video(video := scratch / "long.avi", _VIDEO_FRAMES)
    capture, kernel = cv2.VideoCapture(str(video)), shake_kernel(17, 0)
    clips = [[capture.read()[1] for _ in range(9)] for _ in range(4)]

    def images(sample: Sample) -> None:
        sharp = read_rgb(sample.files["input"])
        write_plain(scratch, *plain_shake(sharp, kernel), sharp)

    def dataset(sample: Sample) -> None:
        write_plain(scratch, *(read_rgb(sample.files[role]) for role in ("base_blur", "mask", "target")))

    def frames(clip: list[np.ndarray]) -> None:
        write_plain(scratch, *plain_average(clip), clip[4])

    def bokeh(index: int) -> None:
        names = ("scene", "subject", "subject.alpha")
        scene, subject, matte = (
            cv2.resize(read_rgb(cutout_folder() / f"{name}.png"), (1920, 1440)) for name in names
        )
        cv2.imwrite(str(scratch / f"{index}.png"), matte[..., 0])
        for lens in _LENSES:
            cv2.imwrite(
                str(scratch / f"{index}.jpg"), levels(plain_bokeh(scene, subject, matte[..., 0], lens, 42))
            )

    photographs = f"{_PHOTOGRAPHS} of 1920x1200"
    for peer, items, count, given, words in (
        (images, samples, _PHOTOGRAPHS, photographs, [root / "preds"]),
        (dataset, samples, _PHOTOGRAPHS, photographs, ["rsblur", "--root", root, "--split", "test"]),
        (frames, clips, _VIDEO_FRAMES // 9, f"{_VIDEO_FRAMES} of 640x360", [video]),
        (
            bokeh,
            range(4),
            _BOKEH_PAIRS,
            f"{_BOKEH_PAIRS} pairs of 1920x1440",
            [cutout_folder(), "--count", _BOKEH_PAIRS],
        ),
    ):
        run = run_rsbench("synth", peer.__name__, *words, "--out", scratch / peer.__name__)
        theirs = start_up_seconds(_IMPORTS) + seconds_on_all_cores(peer, items) * count / len(items)
        yield Row(f"synth {peer.__name__}", "large", given, run, "plain", theirs)

    lazy = rsbench.load_dataset("rsblur", split="test", variant="full", root=root)

    def by_hand() -> None:
        blur, mask, _ = (read_rgb(samples[0].files[role]) for role in ("base_blur", "mask", "target"))
        plain_camera(blur, mask)

    with one_torch_thread():
        yield Row(
            "load_dataset()",
            "large",
            "a rendered 1920x1200 row",
            best_seconds(lambda: lazy[0]),
            "plain",
            best_seconds(by_hand),
        )

    raws = [raw_file()] * _RAW_FILES
    run = run_rsbench("synth", "camera", *raws, "--out", scratch / "camera.toml")
    reading = best_seconds(lambda: [rawpy.imread(str(path)).raw_image.size for path in raws], 1)
    yield floor_row(
        "synth camera",
        "large",
        f"{_RAW_FILES} RAW files",
        run,
        "imports, rawpy",
        start_up_seconds("typer, pydantic, rawpy") + reading,
    )


def rows(scratch: Path) -> Iterator[Row]:
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    with one_torch_thread():
        yield from camera_rows()
        yield from exposure_rows()
        yield from rotation_rows()
    cv2.setNumThreads(threads)

    yield from large_command_rows(scratch)
    yield from small_command_rows(scratch)
    yield from match_rows(scratch)
