"""The leaderboard's commands, and the demo."""

import json
import tempfile
from pathlib import Path

from benchmarks.timing import best_seconds, print_comparisons, run_rsbench, start_up_seconds, versus
from rsbench.leaderboard.submissions import submit
from tests.leaderboard.results import made_up_result

SUBMISSIONS = 200


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for seed in range(2):
            made_up_result(seed=seed).save(folder / f"{seed}.json")
        first = submit(folder / "0.json", {"name": "Method", "parameters_m": 5}, folder / "many")
        for index in range(1, SUBMISSIONS):
            first.with_name(f"{index}.json").write_text(
                first.read_text().replace('"Method"', f'"Method {index}"')
            )
        parsing = best_seconds(
            lambda: [len(json.loads(path.read_bytes())) for path in first.parent.iterdir()], 1
        )
        rows = [
            versus(f"leaderboard {verb}, {SUBMISSIONS} of 3,360 images", run.seconds, "json.loads", parsing)
            for verb in ("build", "check", "show")
            for run in [run_rsbench("leaderboard", verb, "--dir", folder / "many")]
        ]
        small = {
            "leaderboard show": (["leaderboard", "show"], "pydantic"),
            "leaderboard submit": (["leaderboard", "submit", "0.json", "--name", "A"], "pydantic"),
            "compare, 3,360 images": (["compare", "0.json", "1.json"], "pandas, scipy.special"),
            "demo": (["demo"], "torch, numba, pandas, matplotlib.figure"),
        }
        for label, (words, modules) in small.items():
            rows.append(
                versus(
                    label, run_rsbench(*words, cwd=folder).seconds, "its imports", start_up_seconds(modules)
                )
            )
        print_comparisons("Leaderboards", rows)
