import csv
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import rsbench
from rsbench.common.images.files import write_image
from rsbench.scoring import Result, pairs, protocols, scorer
from rsbench.scoring.jit import kernel
from tests.trees import EXAMPLE_IDS, blurred, make_tree, official_ids, texture

evaluate = partial(rsbench.evaluate, progress=False)


@pytest.fixture
def folder(tmp_path):
    for index in range(5):
        write_image(tmp_path / f"targets/img{index}.png", texture(index))
        write_image(tmp_path / f"preds/img{index}.png", blurred(texture(index)))
        write_image(tmp_path / f"masks/img{index}.png", texture(9)[..., 0])
    return tmp_path


@pytest.fixture
def calls(monkeypatch):
    """One entry for each pair that is really scored."""
    made = []
    monkeypatch.setattr(scorer, "score_pair", lambda *args: made.append(1) or pairs.score_pair(*args))
    return made


def test_the_whole_rsblur_test_split(tmp_path, cli):
    ids = official_ids("rsblur", "test")
    make_tree(tmp_path / "data", "rsblur", ids[:1], roles=["target"], size=(16, 16))
    write_image(tmp_path / "one.png", blurred(texture(0, 16, 16)))
    (tmp_path / "srn").mkdir()
    first = tmp_path / "data/RSBlur/0001/000022/gt/gt_sharp.png"
    for sample_id in ids:
        (tmp_path / f"srn/{sample_id}_real_blur.png").hardlink_to(tmp_path / "one.png")
        if not (target := tmp_path / f"data/RSBlur/{sample_id.replace('_', '/')}/gt/gt_sharp.png").exists():
            target.parent.mkdir(parents=True)
            target.hardlink_to(first)
    assert cli("data", "add", "rsblur", "data").status == 0
    outcome = cli("evaluate", "--preds", "srn")
    assert outcome.status == 0
    assert "rsblur test, protocol rsblur" in outcome.out
    result = Result.load(tmp_path / "srn.rsblur.json")
    assert result.complete
    assert {name: means.n for name, means in result.summary.items()} == {
        "all": 3360,
        "saturated": 1626,
        "unsaturated": 1734,
    }
    assert len({image.scene for image in result.images}) == 174


def test_partial_sets_and_fallbacks_are_declared(tmp_path, cli):
    targets = make_tree(tmp_path / "data", "rsblur", official_ids("rsblur", "test", 5), roles=["target"])
    ids = list(targets)
    for sample_id in ids[:4]:
        write_image(tmp_path / f"preds/{sample_id}.png", blurred(targets[sample_id]) * (sample_id != ids[1]))
    command = ["evaluate", "--preds", "preds", "--root", "data", "--out", "r.json"]
    refused = cli(*command)
    assert refused.status == 2
    assert all(part in refused.err for part in (ids[4], "holds 5 targets", "3,360", "--allow-partial"))
    allowed = cli(*command, "--allow-partial")
    assert "INCOMPLETE: 4 images" in allowed.out
    assert f"(no warp) scored (1):\n  {ids[1]}" in allowed.out
    result = Result.load(tmp_path / "r.json")
    assert (result.complete, result.expected) == (False, 3360)
    assert [image.fallback for image in result.images] == [False, True, False, False]


def test_betd_subsets_regions_and_unreleased_targets(tmp_path):
    make_tree(tmp_path, "betd", ["00000"], "validation", roles=["input"])
    with pytest.raises(rsbench.InputError, match=r"No public release.*`split='holdout'`"):
        evaluate({}, "betd", "val", tmp_path)
    targets = make_tree(tmp_path, "betd", ["00000", "00001", "real_1"])
    (tmp_path / "BETD/test/real_1.alpha.png").unlink()
    write_image(tmp_path / "BETD/test/00001.alpha.png", np.zeros((48, 64), np.uint8))
    result = evaluate(targets, "betd", root=tmp_path, metrics="psnr,ssim", allow_partial=True)
    counts = {name: means.n for name, means in result.summary.items()}
    assert counts == {"all": 3, "real": 1, "synthetic": 2, "foreground": 1, "background": 2}
    assert (result.protocol, result.images[0].meta["target_lens"]) == ("bokeh", "Canon50mmf1.4BS")


def test_means_are_of_decibels_and_infinity_is_capped(tmp_path):
    black = np.zeros((16, 16, 3), np.uint16)
    for name in "abc":
        write_image(tmp_path / f"targets/{name}.png", black)
    predictions = {"a": black + 0.1, "b": black + 0.01, "c": black}
    result = evaluate(predictions, targets=tmp_path / "targets", out=tmp_path / "r.json")
    assert result.summary["all"].psnr == pytest.approx((20 + 40 + 100) / 3, abs=0.01)
    stored = json.loads((tmp_path / "r.json").read_text(), parse_constant=pytest.fail)
    assert (stored["images"][2]["psnr"], stored["summary"]["all"]["capped"]) == ("inf", 1)
    assert stored["summary"]["all"]["lpips"] is None
    assert Result.load(tmp_path / "r.json") == result


@pytest.mark.parametrize("protocol", protocols.PROTOCOLS)
def test_scores_do_not_depend_on_the_worker_count(folder, protocol):
    run = partial(evaluate, folder / "preds", targets=folder / "targets", protocol=protocol, reuse=False)
    assert run(workers=1) == run(workers=3)


def test_kept_scores_are_keyed_by_everything_that_moves_them(folder, calls, monkeypatch):
    def scored_again(**options):
        calls.clear()
        run = partial(
            evaluate, folder / "preds", targets=folder / "targets", masks=folder / "masks", **options
        )
        result, count = run(), len(calls)
        assert result == run(reuse=False)
        return count

    assert [scored_again(), scored_again()] == [5, 0]
    for role in ("preds", "targets", "masks"):
        write_image(folder / role / "img1.png", texture(len(role) + ord(role[0])))
        assert scored_again() == 1
    assert scored_again(protocol="bokeh") == 5
    assert scored_again(metrics="psnr") == 5
    monkeypatch.setitem(protocols.PROTOCOLS, "plain", replace(protocols.PROTOCOLS["plain"], version=2))
    assert scored_again() == 5


def test_a_run_resumes_from_a_journal_cut_mid_line(folder, calls, private_home):
    whole = evaluate(folder / "preds", targets=folder / "targets")
    (journal,) = private_home.rglob("*.jsonl")
    journal.write_bytes(journal.read_bytes()[: journal.stat().st_size // 2])
    calls.clear()
    assert evaluate(folder / "preds", targets=folder / "targets") == whole
    assert len(calls) == 3


def test_arrays_score_like_files_and_touch_no_disk(folder, private_home):
    def outputs():
        buffer = np.empty((48, 64, 3), np.uint8)
        forms = [
            lambda image: image,
            lambda image: image / 255,
            lambda image: torch.from_numpy(image).permute(2, 0, 1)[None].div(255).requires_grad_(),
            lambda image: image.astype(np.uint16) * 257,
            Image.fromarray,
        ]
        for index, form in enumerate(forms):
            buffer[:] = blurred(texture(index))
            yield f"img{index}", form(buffer)

    from_arrays = evaluate(outputs(), targets=folder / "targets")
    assert not list(private_home.iterdir())
    from_files = evaluate(folder / "preds", targets=folder / "targets")
    assert from_arrays.targets_digest == from_files.targets_digest
    for ours, theirs in zip(from_arrays.images, from_files.images, strict=True):
        assert (ours.psnr, ours.ssim) == pytest.approx((theirs.psnr, theirs.ssim), abs=1e-5)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([("img0", texture(0).astype(float))], "floats must be in 0..1"),
        ([("img0", texture(0) / 127.5 - 1)], "floats must be in 0..1"),
        ([("img0", texture(0) * np.nan)], "NaN"),
        ([("img0", texture(0).astype(int))], "int64"),
        ([("img0", texture(0, 50, 64))], r"shape \(50, 64, 3\)"),
        ([("img0", texture(0))] * 2, "given twice"),
        ([("zebra", texture(0))], "zebra"),
        ([("img0", texture(0))], r"Missing.*\(4\)"),
        ([texture(0)], r"\(id, image\) pairs"),
    ],
)
def test_bad_arrays_are_refused(folder, given, cause):
    with pytest.raises(rsbench.InputError, match=cause):
        evaluate(given, targets=folder / "targets")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--protocol", "rsblurr"], "Did you mean 'rsblur'"),
        (["--metrics", "psnr,fid"], "Unknown metric 'fid'"),
        (["--dataset", "gopro"], "does not go with --dataset"),
        (["--out", "preds"], "is a folder"),
        (["--masks", "absent"], "does not exist"),
    ],
)
def test_bad_options_are_refused(folder, cli, options, cause):
    outcome = cli("evaluate", "--preds", "preds", "--targets", "targets", *options)
    assert outcome.status == 2
    assert cause in outcome.err


def test_only_really_small_images_are_refused(tmp_path):
    write_image(tmp_path / "a.png", texture(0, 11, 11))
    assert evaluate({"a": texture(1, 11, 11)}, targets=tmp_path).images[0].ssim < 1
    write_image(tmp_path / "a.png", texture(0, 10, 30))
    with pytest.raises(rsbench.InputError, match="need 11 pixels a side"):
        evaluate({"a": texture(1, 10, 30)}, targets=tmp_path)


def test_the_default_result_file_replaces_no_other_result(folder, cli):
    command = ["evaluate", "--preds", "preds", "--targets", "targets"]
    names = [cli(*command, *options).out.split()[-1] for options in ([], [], ["--protocol", "gopro"])]
    assert names == ["preds.result.json", "preds.result.json", "preds.result-2.json"]


def test_scoring_loads_neither_torch_nor_datasets(folder):
    program = (
        "import sys, rsbench.cli.app; assert 'numpy' not in sys.modules;"
        "rsbench.evaluate('preds', targets='targets', protocol='rsblur');"
        "print(sorted({'torch', 'datasets'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=folder, text=True).strip() == "[]"


def test_the_first_run_which_compiles_scores_like_later_ones(folder):
    command = [
        "-m",
        "rsbench",
        "evaluate",
        "--preds",
        "preds",
        "--targets",
        "targets",
        "--protocol",
        "rsblur",
        "--no-reuse",
        "--out",
    ]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "compiled")}
    for name in ("first.json", "second.json"):
        done = subprocess.run(
            [sys.executable, *command, name], cwd=folder, env=environment, capture_output=True, check=True
        )
        assert done.stderr.count(b"Compiling") == (name == "first.json")
    assert (folder / "first.json").read_text() == (folder / "second.json").read_text()


def test_compiled_code_follows_an_edit_to_a_kernel_that_another_file_calls(tmp_path):
    shutil.copytree(
        Path(rsbench.__file__).parent, tmp_path / "rsbench", ignore=shutil.ignore_patterns("__pycache__")
    )
    head, folder = "from rsbench.scoring.jit import kernel, part\n", tmp_path / "rsbench/scoring"
    (folder / "outer.py").write_text(f"{head}from .inner import inner\n@kernel\ndef outer(): return inner()")
    for value in (1, 22):
        (folder / "inner.py").write_text(f"{head}@part\ndef inner(): return {value}")
        program = "from rsbench.scoring.outer import outer; print(outer())"
        assert float(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)) == value


def test_methods_are_named_by_their_folders_or_by_the_user(cli, tmp_path):
    (target,) = make_tree(tmp_path / "data", "gopro", [EXAMPLE_IDS["gopro"]]).values()
    command = ["evaluate", "--dataset", "gopro", "--root", "data", "--allow-partial", "--preds"]
    for folder in ("results/A/gopro", "results/B/visualization/GoPro-test"):
        write_image(tmp_path / folder / f"{EXAMPLE_IDS['gopro']}.png", blurred(target))
        cli(*command, folder)
    cli(*command, folder, "--name", "C/../+")
    files = sorted(path.name for path in tmp_path.glob("*.json"))
    assert files == ["A.gopro.json", "B.gopro.json", "C_.._+.gopro.json"]
    assert "C/../+ against A" in cli("compare", *files).out


def test_a_csv_holds_the_images(folder, cli):
    for role in ("preds", "targets", "masks"):
        (folder / role / "img0.png").rename(folder / role / "=1+1.png")
    cli("evaluate", "--preds", "preds", "--targets", "targets", "--masks", "masks", "--out", "scores.CSV")
    rows = list(csv.DictReader((folder / "scores.CSV").read_text().splitlines()))
    assert (len(rows), rows[0]["id"], "foreground.ssim" in rows[0]) == (5, "'=1+1", True)
    assert float(rows[0]["psnr"]) == rsbench.score(blurred(texture(0)), texture(0), "plain").psnr


def test_stretching_is_shown_and_not_ranked(tmp_path, cli):
    target = cv2.resize(texture(0, 24, 24), (192, 192), interpolation=cv2.INTER_CUBIC)
    write_image(tmp_path / "targets/a.png", target)
    write_image(tmp_path / "preds/a.png", cv2.resize(target[8:-8, 8:-8], (192, 192)))
    text = cli(
        "evaluate", "--preds", "preds", "--targets", "targets", "--protocol", "rsblur", "--out", "r.json"
    ).out
    # So large a warp never settles, and where it ends depends on the processor's rounding.
    assert re.search(r"(?s)coverage after alignment: [78]\d\.\d%.*NOT RANKED.*a \([78]\d%\)", text)
    assert re.search(r"coverage [78]\d%", cli("leaderboard", "show", "r.json").out)


def _raising(value):
    if value:
        raise ValueError("seen")
    return 1


def test_a_kernel_that_raises_is_heard():
    with pytest.raises(ValueError, match="seen"):
        kernel(_raising)(1)
