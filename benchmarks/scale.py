"""A whole test set at full size, and ten times as many small images: is time linear, and memory flat?"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.data import link, linked_rsblur, write_rgb
from benchmarks.leaderboard import parsing_seconds
from benchmarks.loaders import listing_seconds
from benchmarks.official_recipe import official_scores
from benchmarks.rows import Row, floor_row
from benchmarks.scoring import seconds_per_pair
from benchmarks.timing import run_rsbench, work_folder
from rsbench.common.images.folders import evenly_spaced
from rsbench.loaders import open_dataset
from rsbench.loaders.finding.generated import (
    ListedSample,
    Manifest,
    SplitRecord,
    write_entries,
    write_manifest,
)
from rsbench.scoring import Result
from tests.trees import blurred, texture

TEST_SET = 3360


def small_dataset(folder: Path, count: int) -> None:
    for seed in range(100):
        write_rgb(folder / f"originals/target{seed}.png", texture(seed, 64, 64))
        write_rgb(folder / f"originals/input{seed}.png", blurred(texture(seed, 64, 64)))
    entries = []
    for index in range(count):
        files = {role: f"{role}/image{index}.png" for role in ("input", "target", "mask")}
        for role, name in files.items():
            link(
                folder / f"originals/{role.replace('mask', 'input')}{index % 100}.png",
                folder / "data/test" / name,
            )
        link(folder / "data/test" / files["input"], folder / f"preds/image{index}.png")
        entries.append(ListedSample(id=f"image{index}", files=files, scene=str(index // 20)))
    write_entries(folder / "data/test", "deblurring", entries)
    splits = {"test": SplitRecord(provenance={}, count=count)}
    write_manifest(folder / "data", Manifest(protocol="rsblur", splits=splits))


def week(scratch: Path, name: str, root: Path, preds: Path, given: str) -> Iterator[Row]:
    first, second = scratch / "first.json", scratch / "second.json"
    export = run_rsbench("data", "export", name, "--root", root, "--out", scratch / "export")
    yield floor_row("data export", "large", given, export, "listing the files", listing_seconds(root))

    scoring = run_rsbench("evaluate", "--preds", preds, "--root", root, "--out", first, "--no-reuse")
    samples = open_dataset(root=root).split("test").samples
    some = evenly_spaced(samples, 4 if name == "rsblur" else 100)
    recipe = seconds_per_pair(
        official_scores, [(preds / f"{one.id}.png", one.files["target"]) for one in some]
    )
    yield Row("evaluate", "large", given, scoring, "official recipe", len(samples) * recipe)

    Result.load(first).save(second)
    commands = {
        "compare": [],
        "table": [],
        "report": ["--out", scratch],
        "figure": ["--out", scratch / "f.pdf"],
    }
    for entry, options in commands.items():
        run = run_rsbench(entry, first, second, *options)
        yield floor_row(entry, "large", given, run, "imports, json.loads", parsing_seconds(first, second))


def rows(scratch: Path) -> Iterator[Row]:
    for count in (TEST_SET, 10 * TEST_SET):
        small_dataset(folder := work_folder(f"small-{count}"), count)
        yield from week(
            scratch / str(count), "synthetic", folder / "data", folder / "preds", f"{count:,} of 64x64"
        )
    folder = linked_rsblur(work_folder("full-scale"), "test", TEST_SET)
    yield from week(scratch / "full", "rsblur", folder, folder / "preds", f"{TEST_SET:,} of 1920x1200")
