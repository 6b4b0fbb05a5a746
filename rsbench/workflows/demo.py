"""`rsbench demo`: the whole path, offline, on a stand-in dataset."""

from pathlib import Path

import numpy as np
import skimage.data
from skimage.restoration import richardson_lucy

from rsbench.common.files import StrPath, absolute
from rsbench.common.images.files import read_image, write_image
from rsbench.common.images.levels import quantize, to_float
from rsbench.common.outputs import exclusive, write_atomic
from rsbench.common.ownership import check_folder
from rsbench.common.parallel import parallel_map
from rsbench.leaderboard.report.comparison import comparison_tables
from rsbench.leaderboard.report.page import write_report
from rsbench.leaderboard.tables import render
from rsbench.loaders import Sample, open_dataset
from rsbench.loaders.finding.generated import Manifest
from rsbench.scoring.evaluation import evaluate
from rsbench.scoring.summaries import summary_text
from rsbench.synth.blur.kernels import shake_kernel
from rsbench.synth.writing.blur_runs import synthesize_images
from rsbench.synth.writing.writer import Output

PHOTOGRAPHS = ("astronaut.png", "chelsea.png", "coffee.png", "ihc.png", "motorcycle_left.png", "rocket.jpg")
_TRAINING_PHOTOGRAPHS = (
    "brick.png",
    "camera.png",
    "coins.png",
    "grass.png",
    "gravel.png",
    "hubble_deep_field.jpg",
)
_NOTE_NAME = "ABOUT.txt"
_NOTE = (
    "This is a stand-in, not RSBlur: scikit-image's photographs, blurred by rsbench's synthesis.\n"
    "Richardson-Lucy deconvolution restores them, given the true kernel, which no real method has.\n"
)
_STAND_IN = Manifest(name="stand-in", protocol="rsblur", stand_in=True)
_ITERATIONS = 12
_GAMMA = 2.2


def run_demo(out: StrPath) -> str:
    """Make the data, restore it, score input and restoration, and write a report. Returns what to print."""
    folder = absolute(out)
    note = folder / _NOTE_NAME
    check_folder(folder, note.is_file() and note.read_bytes() == _NOTE.encode())
    with exclusive(folder):
        write_atomic(folder / _NOTE_NAME, _NOTE)
        for split, source, names, copies in (
            ("train", "training-photographs", _TRAINING_PHOTOGRAPHS, 1),
            ("test", "photographs", PHOTOGRAPHS, 3),
        ):
            for name in names:
                if not (folder / source / name).exists():
                    write_atomic(folder / source / name, Path(skimage.data.data_dir, name).read_bytes())
            synthesize_images(folder / source, Output(folder / "data", split, blank=_STAND_IN), copies=copies)
        samples = open_dataset(root=folder / "data").split().samples
        for sample, restored in zip(samples, parallel_map(_restore, samples), strict=True):
            write_image(folder / "restored" / f"{sample.id}.png", restored)
        predictions = {"input": folder / "data" / "test" / "input", "restored": folder / "restored"}
        results = {
            name: evaluate(preds, root=folder / "data", out=folder / f"{name}.json", reuse=False)
            for name, preds in predictions.items()
        }
        page = write_report([folder / f"{name}.json" for name in results], folder / "report")
    summaries = [f"== {name} ==\n{summary_text(result)}" for name, result in results.items()]
    return "\n\n".join(
        [_NOTE.rstrip(), *summaries, render(comparison_tables(results)), f"Open the report: {page}"]
    )


def _restore(sample: Sample) -> np.ndarray:
    kernel = shake_kernel(sample.meta["kernel_size"], sample.meta["kernel_seed"])
    # Ringing from the edges stays in a margin. Blur happens to light, so it is undone in linear light.
    margin = len(kernel)
    padded = np.pad(to_float(read_image(sample.files["input"])), ((margin,), (margin,), (0,)), "reflect")
    light = padded**_GAMMA + 1e-4
    channels = [richardson_lucy(light[..., c], kernel, _ITERATIONS, filter_epsilon=1e-5) for c in range(3)]
    return quantize(np.stack(channels, -1)[margin:-margin, margin:-margin].clip(0) ** (1 / _GAMMA))
