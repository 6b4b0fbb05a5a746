"""Other people's layouts, with the real names and at the full counts."""

from functools import partial

import numpy as np
import pytest

import rsbench
from rsbench import InputError
from rsbench.common.images.files import read_image, write_image
from rsbench.leaderboard.submissions.folder import submit
from rsbench.loaders import DATASETS, open_dataset
from rsbench.scoring.result import Result
from tests.leaderboard.results import made_up_result
from tests.trees import blurred, link_images, official_ids, official_paths, texture

evaluate = partial(rsbench.evaluate, metrics="psnr", progress=False, reuse=False)
PREDICTION = blurred(texture(0, 16, 16))


def listed(dataset, split):
    return sorted(DATASETS[dataset].listed_ids()[split])


def pairs(dataset, root):
    local = open_dataset(dataset, root)
    counts = {split: len(local.split(split).having("input", "target")) for split in local.dataset.splits}
    return {split: count for split, count in counts.items() if count}


def test_betd_in_the_kits_flat_folder(tmp_path, cli):
    ids = [f"{number:05d}" for number in range(20000)]
    link_images(tmp_path / "data", [f"{key}.{role}.jpg" for key in ids for role in ("src", "tgt")])
    (tmp_path / "data/meta.txt").write_text(
        "".join(f"{k}, Sony50mmf1.8BS, Sony50mmf16.0BS, 35\n" for k in ids)
    )
    link_images(tmp_path / "val", [f"{key}.src.jpg" for key in ids[:500]])
    samples = open_dataset("betd", tmp_path).samples
    assert {split: len(found) for split, found in samples.items()} == DATASETS["betd"].splits | {"test": 0}
    assert samples["holdout"][0].meta["disparity"] == samples["train"][0].meta["disparity"] == 35
    # The validation ids are also training ids, and must not borrow those targets.
    assert {tuple(sample.files) for sample in samples["validation"]} == {("input",)}


@pytest.mark.parametrize(
    ("folder", "count", "real", "split"),
    [("data", 500, 0, "validation"), ("data", 95, 85, "test"), ("bokeh-v7-val", 9, 0, "validation")],
)
def test_betds_sources_show_their_split(tmp_path, folder, count, real, split):
    ids = [f"{number:05d}" for number in range(count)] + [f"real_{number}" for number in range(real)]
    link_images(tmp_path / folder, [f"{key}.src.jpg" for key in ids])
    samples = open_dataset("betd", tmp_path / folder).samples
    assert {name: len(found) for name, found in samples.items() if found} == {split: len(ids)}


def test_a_split_is_never_guessed(tmp_path, caplog):
    tmp_path /= "bokeh"
    link_images(tmp_path / "data", ["00001.src.jpg", "00002.src.jpg"])
    with pytest.raises(InputError, match=r"Nothing shows which split.*00001.*folder named after"):
        open_dataset("betd", tmp_path)
    link_images(tmp_path / "test", ["00007.src.jpg"])
    assert [sample.id for sample in open_dataset("betd", tmp_path).samples["test"]] == ["00007"]
    assert "left out (2 such files" in caplog.text


@pytest.mark.parametrize(
    ("path", "root", "split"),
    [
        ("Downloads/GoPro/{0}/{2}-{3}.png", "Downloads/GoPro", "train"),
        ("test/GoPro/{0}/{2}-{3}.png", "test/GoPro", "train"),
        ("GoPro/test/{1}/{2}/{3}.png", "GoPro", "test"),
    ],
)
def test_gopros_repacks(tmp_path, path, root, split):
    roles = [("input", "blur"), ("target", "sharp")]
    link_images(tmp_path, [path.format(*r, *k.rsplit("_", 1)) for k in listed("gopro", split) for r in roles])
    assert pairs("gopro", tmp_path / root) == {split: DATASETS["gopro"].splits[split]}


def test_gopros_clip_decides_where_frames_were_numbered_afresh(tmp_path):
    link_images(tmp_path, [f"{role}/GOPR0372_07_00-000001.png" for role in ("input", "target")])
    assert pairs("gopro", tmp_path) == {"train": 1}


def test_own_scenes_are_not_taken_for_rsblur(tmp_path):
    link_images(tmp_path, [f"test/{role}/0001/000022.png" for role in ("input", "target")])
    assert not open_dataset(None, tmp_path).dataset.is_published
    assert pairs("rsblur", tmp_path) == {"test": 1}


def realblur(root, path, level):
    roles = [("input", "blur", "blur"), ("target", "sharp", "gt")]
    names = [
        path.format(*role, *key.split("_")) for key in official_ids("realblur-j", "test") for role in roles
    ]
    link_images(root, names, np.full((16, 16, 3), level, np.uint8))


@pytest.mark.parametrize(
    ("path", "root", "level", "right", "wrong", "evidence"),
    [
        ("RealBlurJ_test/{0}/{3}-{4}.png", "RealBlurJ_test", 90, "j", "r", "is named as"),
        ("Realblur_J/test/{1}/{3}/{2}_{4}.png", "Realblur_J/test", 90, "j", "r", "is named as"),
        ("data/testRealBlurR/{0}/{3}-{4}.png", "data", 20, "r", "j", "is named as"),
        ("data/{0}/{3}-{4}.png", "data", 90, "j", "r", "brightness of"),
        ("data/{0}/{3}-{4}.png", "data", 20, "r", "j", "brightness of"),
    ],
)
def test_realblurs_halves_are_told_apart(tmp_path, cli, path, root, level, right, wrong, evidence):
    realblur(tmp_path, path, level)
    assert pairs(f"realblur-{right}", tmp_path / root) == {"test": 980}
    outcome = cli("evaluate", "--preds", "none", "--dataset", f"realblur-{wrong}", "--root", root)
    assert outcome.status == 2
    assert f"{evidence} the realblur-{right} dataset" in outcome.err


def test_both_halves_side_by_side(tmp_path):
    for half in "JR":
        link_images(tmp_path, [f"RealBlur{half}_test/target/scene002-2.png"])
    for half in "JR":
        (sample,) = open_dataset(f"realblur-{half}", tmp_path).split().having("target")
        assert sample.files["target"].parts[-3] == f"RealBlur{half}_test"


def test_real_pictures_of_realblur_j(tmp_path, shared):
    for path in (shared / "samples/blurred-only").glob("scene*.png"):
        write_image(tmp_path / "plain/input" / path.name, image := read_image(path))
        write_image(tmp_path / "linear/input" / path.name, (255 * (image / 255) ** 2.2).astype(np.uint8))
    for folder, right, wrong in (("plain", "j", "r"), ("linear", "r", "j")):
        assert len(open_dataset(f"realblur-{right}", tmp_path / folder).split().having("input")) == 4
        with pytest.raises(InputError, match="brightness"):
            open_dataset(f"realblur-{wrong}", tmp_path / folder)


def test_dark_scenes_of_realblur_j_are_not_refused(tmp_path):
    names = [f"target/{key}.png" for key in official_ids("realblur-j", "test", 100)]
    link_images(tmp_path, names, np.full((16, 16, 3), 13, np.uint8))
    assert len(open_dataset("realblur-j", tmp_path).split().having("target")) == 100


def test_bsd_one_exposure_at_a_time_with_its_authors_names(tmp_path, cli):
    ids = [key for key in listed("bsd", "test") if key.startswith("2ms16ms")]
    files = [path for key in ids for path in official_paths("bsd", key).values()]
    link_images(tmp_path, [*files, "BSD/BSD_2ms16ms/test/015/Sharp/RAW/00000002.png"])
    link_images(tmp_path, official_paths("bsd", "1ms8ms_119_00000002").values())
    frames = ["/".join(key.split("_")[1:]) for key in ids if 2 <= int(key[-3:]) < 148]
    preds = tmp_path / "BSD_ESTRNN_test"
    link_images(preds, [f"{frame}_estrnn.png" for frame in [*frames, "015/00000000"]], PREDICTION)
    link_images(preds, [f"{frame}_{kind}.png" for frame in frames[:9] for kind in ("gt", "input")])
    assert cli("data", "add", "bsd", "BSD").status == 0
    result = evaluate(preds, "bsd-2ms16ms")
    assert (result.complete, len(result.images), result.protocol) == (True, 2920, "plain")
    assert all(image.prediction.endswith("_estrnn.png") for image in result.images)
    assert (
        pairs("bsd-2ms16ms", tmp_path)
        == pairs("bsd-2ms16ms", tmp_path / "BSD/BSD_2ms16ms/test")
        == {"test": 2920}
    )
    with pytest.raises(InputError, match=r"(?s)Missing: .* \(79\).*dataset='bsd-1ms8ms'` or bsd-2ms16ms"):
        evaluate(preds, "bsd", root=tmp_path / "BSD/BSD_2ms16ms")
    arrays = [(key, PREDICTION) for key in ids[:3]]
    partial_result = evaluate(arrays, "bsd-2ms16ms", allow_partial=True)
    assert ([image.id for image in partial_result.images], partial_result.unmatched) == (ids[2:3], [])


def test_hides_subsets_come_from_the_official_folders(tmp_path):
    ids, train = listed("hide", "test"), [f"{frame}fromGOPR0001" for frame in range(6397)]
    inputs = [f"test/test-{'close-ups' if 'MP4' in key else 'long-shot'}/{key}.png" for key in ids]
    others = [*(f"GT/{key}.png" for key in ids + train), *(f"train/{key}.png" for key in train)]
    link_images(tmp_path / "HIDE_dataset", inputs + others)
    link_images(tmp_path / "preds", [f"{key}.png" for key in ids], PREDICTION)
    assert pairs("hide", tmp_path) == DATASETS["hide"].splits
    result = evaluate(tmp_path / "preds", "hide", root=tmp_path, metrics=None, out=tmp_path / "with.json")
    close = sum("MP4" in key for key in ids)
    counts = {name: means.n for name, means in result.summary.items()}
    assert counts == {"all": 2025, "close-ups": close, "long-shot": 2025 - close}

    # The shared folder of targets alone has both splits, and no subsets.
    samples = open_dataset("hide", tmp_path / "HIDE_dataset/GT").samples
    assert {split: len(found) for split, found in samples.items()} == DATASETS["hide"].splits
    made_up_result(dataset="hide", samples=samples["test"]).save(tmp_path / "without.json")
    for name, subsets in (("with", 3), ("without", 1)):
        path = submit(tmp_path / f"{name}.json", {"name": name}, tmp_path / name)
        assert len(Result.load(path).summary) == subsets
