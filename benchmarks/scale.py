"""A whole test set at full size, and ten times as many small images: is time linear, and memory flat?"""

import tempfile
from pathlib import Path

from benchmarks.data import link, linked_rsblur
from benchmarks.timing import print_table, run_rsbench, work_folder
from rsbench.images import write_image
from rsbench.loaders.generated import Entry, Manifest, SplitRecord, write_entries, write_manifest
from rsbench.scoring import Result
from tests.trees import blurred, texture

TEST_SET = 3360


def small_dataset(folder: Path, count: int) -> None:
    for seed in range(100):
        write_image(folder / f"originals/target{seed}.png", texture(seed, 64, 64))
        write_image(folder / f"originals/input{seed}.png", blurred(texture(seed, 64, 64)))
    entries = []
    for index in range(count):
        files = {role: f"{role}/image{index}.png" for role in ("input", "target", "mask")}
        for role, name in files.items():
            link(
                folder / f"originals/{role.replace('mask', 'input')}{index % 100}.png",
                folder / "data/test" / name,
            )
        link(folder / "data/test" / files["input"], folder / f"preds/image{index}.png")
        entries.append(Entry(id=f"image{index}", files=files, scene=str(index // 20)))
    write_entries(folder / "data/test", "deblurring", entries)
    splits = {"test": SplitRecord(provenance={}, count=count)}
    write_manifest(folder / "data", Manifest(protocol="rsblur", splits=splits))


def week(name: str, root: Path, preds: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        first, second = Path(scratch, "first.json"), Path(scratch, "second.json")
        runs = [
            run_rsbench("data", "export", name, "--root", root, "--out", Path(scratch, "export")),
            run_rsbench("evaluate", "--preds", preds, "--root", root, "--out", first, "--no-reuse"),
        ]
        Result.load(first).save(second)
        runs += [
            run_rsbench("compare", first, second),
            run_rsbench("report", first, second, "--out", scratch),
        ]
    return [f"{run.seconds:.1f} s, {run.peak_megabytes:.0f} MB" for run in runs]


def main() -> None:
    rows = []
    for count in (TEST_SET, 10 * TEST_SET):
        small_dataset(folder := work_folder(f"small-{count}"), count)
        rows.append([f"{count:,} of 64x64", *week("synthetic", folder / "data", folder / "preds")])
    linked_rsblur(folder := work_folder("full-scale"), "test", TEST_SET)
    rows.append([f"{TEST_SET:,} of 1920x1200", *week("rsblur", folder, folder / "preds")])
    print_table("Scale", ["images", "export", "evaluate", "compare", "report"], rows)
