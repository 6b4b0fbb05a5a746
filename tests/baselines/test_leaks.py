"""What a network was trained on is known by its pixels, and is never scored unasked."""

import shutil

import numpy as np
import pytest
import torch

import rsbench
from rsbench.baselines import load_model, load_recipe, predict, train
from rsbench.common.images.files import read_image, write_image
from rsbench.scoring import Result
from tests.baselines.launch import torchrun
from tests.leaderboard.results import made_up_result
from tests.trees import texture, write_pairs

TINY = {"steps": 3, "batch_size": 2, "crop": 16, "network.width": 2, "network.blocks": 1}
REFUSED = "trained on the very pixels"


@pytest.fixture
def flat(tmp_path):
    root = write_pairs(tmp_path / "flat", [("", 6)])
    train(load_recipe("srn", TINY), tmp_path / "run", root)
    return root


def other_pairs(root, count=9):
    return write_pairs(root, [("unused", 0), ("test", count)])


def test_the_training_set_is_refused_before_any_work_or_else_marked(flat, cli, tmp_path):
    command = ["benchmark", "--weights", "run", "--datasets", "flat", "--name", "Ours", "--out", "out"]
    assert "pass --allow-trained" in cli(*command).err
    assert not (tmp_path / "out").exists()
    assert "NOT RANKED: the network was trained on 6 of these 6" in cli(*command, "--allow-trained").out
    assert "‡" in cli("table", "out").out
    assert REFUSED in cli("evaluate", "--preds", "out/flat", "--root", "flat").err
    Result.load("out/flat.json").save("scores.csv")
    assert "seen in training" in (tmp_path / "scores.csv").read_text()


@pytest.mark.parametrize("role", ["input", "target"])
@pytest.mark.parametrize("suffix", [".bmp", ".png"])
def test_one_copy_is_found_whatever_its_name_and_format(flat, tmp_path, role, suffix):
    root = other_pairs(tmp_path / "other")
    (root / f"test/{role}/005.png").unlink()
    picture = read_image(flat / role / "002.png")
    write_image(root / f"test/{role}/005{suffix}", picture if suffix == ".bmp" else picture * np.uint16(257))
    predict(load_model(tmp_path / "run").network, tmp_path / "preds", root=root)
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "preds")
    for _ in range(2):
        with pytest.raises(rsbench.InputError, match=f"{REFUSED} of 005.*`allow_trained=True`"):
            rsbench.evaluate(archive, targets=root / "test/target")
    assert rsbench.evaluate(archive, root=root, allow_trained=True).seen_in_training == ["005"]


def test_other_pictures_under_the_same_names_are_scored(flat, tmp_path):
    predict(tmp_path / "run", tmp_path / "preds", root=(root := other_pairs(tmp_path / "again/flat")))
    assert rsbench.evaluate(tmp_path / "preds", root=root).seen_in_training == []


def test_a_fine_tune_remembers_what_it_started_from(flat, cli, tmp_path):
    write_image(tmp_path / "photos/a.png", texture(50))
    run = train(load_recipe("srn", TINY | {"init": "run"}), "tuned", "photos")
    assert (run.trained_on, len(run.pictures)) == ("flat + photos, full synthesis", 13)
    shutil.rmtree("run")
    assert train(load_recipe("srn", TINY | {"init": "run"}), "tuned", "photos").trained_on == run.trained_on
    assert (
        REFUSED in cli("benchmark", "--weights", "tuned", "--root", "flat", "--name", "A", "--out", "out").err
    )


def test_weights_from_elsewhere_had_training_data_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text("import torch\ndef net(): return torch.nn.Conv2d(3, 3, 1)")
    torch.save(torch.nn.Conv2d(3, 3, 1).state_dict(), "theirs.pth")
    changes, root = {"steps": 1, "crop": 16, "init": "theirs.pth"}, write_pairs(tmp_path / "mine")
    assert train(load_recipe("net.py:net", changes), "a", root).trained_on == "unknown pretraining + mine"
    assert (
        train(load_recipe("net.py:net", changes | {"init_trained_on": "GoPro"}), "b", root).trained_on
        == "GoPro + mine"
    )


def test_a_copy_is_not_validated_on(tmp_path):
    root = write_pairs(tmp_path / "data", [("train", 2), ("val", 1)])
    (root / "val/target/000.png").unlink()
    write_image(root / "val/target/000.bmp", read_image(root / "train/target/001.png"))
    with pytest.raises(rsbench.InputError, match="validation pictures were trained on"):
        train(load_recipe("srn", TINY), tmp_path / "run", root)
    assert load_model(tmp_path / "run").network.run.step == 3


def test_every_ranks_pictures_are_recorded(flat, tmp_path):
    options = [word for key, value in TINY.items() for word in ("--set", f"{key}={value}")]
    torchrun("-m", "rsbench", "train", "srn", "--root", flat, "--out", tmp_path / "shared", *options)
    alone, shared = (load_model(tmp_path / name).network.run.pictures for name in ("run", "shared"))
    assert (alone, len(alone)) == (shared, 12)


def test_such_a_result_is_never_ranked_or_submitted(cli, tmp_path):
    made_up_result(50, seen_in_training=["0001_000022"]).save(tmp_path / "r.json")
    assert "trained on 1 of its" in " ".join(
        cli("leaderboard", "show", "r.json", "--format", "csv").out.split()
    )
    assert "trained on 1 of the images" in cli("leaderboard", "submit", "r.json", "--name", "A").err
