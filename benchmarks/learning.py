"""Small-scale runs that show each family learning: narrow networks, a dozen photographs, minutes of CPU.

`python -m benchmarks.learning [RUN...]`. These are not reproductions of any published score.
"""

import shutil
import sys
from pathlib import Path

from benchmarks.data import cutout_folder
from benchmarks.timing import photographs, print_table, run_rsbench, work_folder
from rsbench.scoring import Result

_ALL = photographs()
PHOTOGRAPHS = {"train": [path for index, path in enumerate(_ALL) if index % 4 != 1], "test": _ALL[1::4]}
_SMALL = "crop=64 batch_size=8 crops_per_decode=32 learning_rate=1e-3 schedule=cosine warmup_share=0.02"
# Networks this small cannot learn GoPro_U's longest shakes in minutes.
VARIANTS = {
    "full": "kernel_sizes = [5, 15]",
    "srgb": "kernel_sizes = [5, 15]\nbase = 'srgb'",
    "noisy": "kernel_sizes = [5, 15]\nnoise_scale_range = [2, 8]",
}
# The model, its data, its steps and its changes.
RUNS = {
    "srn": ("srn", "full", 16_000, f"{_SMALL} network.width=16 network.blocks=1 batch_size=4 loss=l1"),
    "srn-noisy": ("srn", "noisy", 4_000, f"{_SMALL} network.width=16 network.blocks=1"),
    "mimo-unet": ("mimo-unet", "full", 5_000, f"{_SMALL} network.width=16 network.blocks=2"),
    "mimo-unet-plain": ("mimo-unet", "srgb", 5_000, f"{_SMALL} network.width=16 network.blocks=2"),
    "ebokehnet-s": ("ebokehnet-s", "bokeh", 2_500, f"{_SMALL} network.middle_blocks=2 learning_rate=3e-3"),
}


def make_data(folder: Path, kind: str) -> None:
    """Every run is scored on realistic blur, whatever it was trained on."""
    for split, paths in PHOTOGRAPHS.items():
        photographs = folder / f"photographs-{split}"
        photographs.mkdir(exist_ok=True)
        for path in paths:
            shutil.copy2(path, photographs / f"{path.parent.name}-{path.name}")
        options = ["--out", folder / kind, "--split", split]
        if kind == "bokeh":
            options += [
                "--backgrounds",
                photographs,
                "--size",
                "384x288",
                "--count",
                300 if split == "train" else 24,
            ]
            # Stopping down and opening up; telling two fast lenses apart takes far longer to learn.
            options += ["--lens", "Sony50mmf16.0BS", "--lens", "Canon50mmf1.4BS"]
            run_rsbench("synth", "bokeh", cutout_folder(), *options)
        else:
            variant = folder / f"{'full' if (kind, split) == ('srgb', 'test') else kind}.toml"
            variant.write_text(VARIANTS[variant.stem])
            options += ["--variant", variant, "--copies", 40 if split == "train" else 6]
            run_rsbench("synth", "images", photographs, *options)


def train_and_score(folder: Path, name: str) -> list[str]:
    model, kind, steps, changes = RUNS[name]
    make_data(folder, kind)
    data, run = ["--root", folder / kind], folder / f"run-{name}"
    settings = [word for change in changes.split() for word in ("--set", change)]
    training = run_rsbench("train", model, *data, "--out", run, "--steps", steps, *settings)
    run_rsbench("predict", "--weights", run, *data, "--out", folder / f"predictions-{name}")
    inputs = folder / f"inputs-{kind}"
    inputs.mkdir(exist_ok=True)
    for path in (*(folder / kind).glob("test/input/*"), *(folder / kind).glob("test/*.src.jpg")):
        shutil.copy(path, inputs)
    cells = []
    for predictions in (inputs, folder / f"predictions-{name}"):
        run_rsbench("evaluate", "--preds", predictions, *data, "--out", predictions.with_suffix(".json"))
        means = Result.load(predictions.with_suffix(".json")).summary["all"]
        cells.append(f"{means.psnr:.2f} / {means.ssim:.4f}")
    return [name, kind, f"{steps:,}", f"{training.seconds:.0f} s", *cells]


def main() -> None:
    rows = [train_and_score(work_folder("learning"), name) for name in sys.argv[1:] or RUNS]
    print_table("Small-scale runs", ["run", "trained on", "steps", "time", "input", "output"], rows)


if __name__ == "__main__":
    main()
