"""Exporting, loading, checking, fetching and publishing datasets."""

import os
import shutil
import tempfile
import zipfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import rsbench
from benchmarks.data import link, linked_rsblur
from benchmarks.timing import (
    best_seconds,
    print_comparisons,
    run_rsbench,
    start_up_seconds,
    versus,
    work_folder,
)
from rsbench.images import write_image
from rsbench.loaders import get_dataset, open_dataset
from rsbench.parallel import parallel_map
from tests.loaders.mock_hub import MockHub
from tests.servers import serving
from tests.trees import official_paths

_FULL_SIZE_SAMPLES = 48


def tiny_rsblur(folder: Path) -> None:
    for split in ("train", "validation", "test"):
        write_image(picture := folder / f"{split}.png", np.zeros((8, 8, 3), np.uint8))
        for sample in get_dataset("rsblur").official_samples()[split]:
            for path in official_paths("rsblur", sample.id).values():
                link(picture, folder / path)


def decode_by_hand(path: Path) -> None:
    with Image.open(path) as image:
        image.load()


def whole_index(scratch: Path) -> list[list[str]]:
    tiny_rsblur(root := work_folder("tiny-rsblur"))
    walk = best_seconds(
        lambda: [os.stat(f"{top}/{name}") for top, _, names in os.walk(root) for name in names], 2
    )
    export = run_rsbench("data", "export", "rsblur", "--root", root, "--out", scratch / "index")
    size = sum(path.stat().st_size for path in (scratch / "index").rglob("*"))
    opening = best_seconds(lambda: rsbench.load_dataset("rsblur", root=root), 2)
    return [
        versus(
            f"data export, 13,358 samples ({size / 1e6:.1f} MB)", export.seconds, "listing the files", walk
        ),
        versus("rsbench.load_dataset, opening those", opening, "listing the files", walk),
        versus("data list", run_rsbench("data", "list").seconds, "starting Python", start_up_seconds("os")),
    ]


def full_size(scratch: Path) -> list[list[str]]:
    linked_rsblur(root := work_folder("sequences"), "test", _FULL_SIZE_SAMPLES, frames=True)
    samples = open_dataset("rsblur", root).split("test").having("input")
    paths = [sample.files[role] for sample in samples[:24] for role in ("input", "target")]
    rows = []
    for label, streaming in (("indexed", False), ("streaming", True)):
        loaded = rsbench.load_dataset("rsblur", split="test", streaming=streaming, root=root).take(24)
        ours = best_seconds(lambda loaded=loaded: sum(1 for _ in loaded))
        by_hand = best_seconds(lambda: list(map(decode_by_hand, paths)))
        rows.append(versus(f"reading a pair, {label}", ours / 24, "Pillow by hand", by_hand / 24, "ms"))

    files = [*(root / "RSBlur").rglob("*.png"), *(root / "RSBlur_sharps").rglob("*.png")]
    decoding = best_seconds(lambda: list(parallel_map(lambda path: cv2.imread(str(path)).shape, files)), 1)
    check = run_rsbench("data", "check", "rsblur", "--root", root, expected_status=2)
    rows.append(
        versus(f"data check, {len(files)} files", check.seconds, "OpenCV on the same cores", decoding)
    )

    options = ["--root", root, "--out", scratch / "embedded", "--embed", "--config", "sequences"]
    embed = run_rsbench("data", "export", "rsblur", *options)
    size = sum(path.stat().st_size for path in (scratch / "embedded").rglob("*"))
    copying = best_seconds(lambda: shutil.copytree(scratch / "embedded", scratch / "copy"), 1)
    name = f"export --embed, {size / 1e9:.1f} GB of sequences, in {embed.peak_megabytes:.0f} MB of memory"
    return [*rows, versus(name, embed.seconds, "copying it", copying)]


def transfers(scratch: Path) -> list[list[str]]:
    """Against a server on loopback, so this is the client's own cost and no network's."""
    archive = Path(shutil.make_archive(str(scratch / "RSBlur"), "zip", work_folder("sequences"), "RSBlur"))
    unzip = best_seconds(lambda: zipfile.ZipFile(archive).extractall(scratch / "unzipped"), 1)
    add = run_rsbench("data", "add", "rsblur", archive, env={"RSBENCH_HOME": str(scratch / "added")})
    hub = MockHub()
    hub.repositories["rimchang/RSBlur"]["RSBlur.zip"] = archive.read_bytes()
    with serving(hub.handler()) as hub.address:
        env = {
            "RSBENCH_HOME": str(scratch / "fetched"),
            "HF_ENDPOINT": hub.address,
            "HF_HUB_DISABLE_XET": "1",
        }
        env |= {"HF_HOME": str(scratch / "hf"), "HF_TOKEN": "hf_mock"}
        download = run_rsbench("data", "download", "rsblur", "--files", "all", env=env)
        push = run_rsbench("data", "push", "rsblur", "lab/rsblur", env=env)
    size = f"{archive.stat().st_size / 1e9:.1f} GB"
    return [
        versus(f"{name}, {size}", run.seconds, "zipfile.extractall", unzip)
        for name, run in {"data add": add, "data download": download, "data push": push}.items()
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        os.environ["RSBENCH_HOME"] = str(Path(name, "home"))
        print_comparisons(
            "Datasets", [row for part in (whole_index, full_size, transfers) for row in part(Path(name))]
        )
        del os.environ["RSBENCH_HOME"]
