"""A user's folder of pairs is a dataset wherever a name is."""

import datasets
import pandas
import pytest

import rsbench
from rsbench.common.images.files import write_image
from rsbench.loaders import open_dataset
from rsbench.scoring.result import Result
from tests.trees import texture, write_pairs

METADATA = "id,Light,scene\n000,day,a\n001,night,a\n002,day,b\n"


def listing(root, split=None):
    return [
        (s.id, s.scene, dict(s.meta), sorted(s.files)) for s in open_dataset(root=root).split(split).samples
    ]


@pytest.mark.parametrize(
    "pattern",
    [
        "test/{role}/{scene}/1.png",
        "Testing/{scene}/{other}/1.PNG",
        "{role}/test/{scene}/1.png",
        "{other}/{scene}/1_{other}.jpg",
    ],
)
def test_the_usual_layouts(tmp_path, pattern):
    for scene in "ab":
        for role, other in (("input", "blur"), ("target", "GT")):
            write_image(tmp_path / pattern.format(role=role, other=other, scene=scene), texture(0))
    assert [(scene, files) for _, scene, _, files in listing(tmp_path)] == [
        (s, ["input", "target"]) for s in "ab"
    ]


def write_named(root, source, target, seeds=(1, 2)):
    for seed in seeds:
        write_image(root / source.format(seed), texture(seed) // 2)
        write_image(root / target.format(seed), texture(seed))


def ids_by_split(root):
    return {split: [s.id for s in samples] for split, samples in open_dataset(root=root).samples.items()}


@pytest.mark.parametrize(
    ("source", "target", "split"),
    [
        ("train_blur/{}.png", "train_sharp/{}.png", "data"),
        ("train/train_blur/{}.png", "train/train_sharp/{}.png", "train"),
        ("input_crops/{}.png", "target_crops/{}.png", "data"),
        ("blur_gamma/{}.png", "sharp/{}.png", "data"),
        ("low/{}.png", "high/{}.png", "data"),
        ("low_blur/{}.png", "high_sharp_scaled/{}.png", "data"),
        ("{}_blur.png", "{}_sharp.png", "data"),
        ("val/blur-{}.jpg", "val/GT-{}.png", "validation"),
        ("{}/blur.png", "{}/sharp.png", "data"),
        ("blur/{}.png", "sharp/{}.png", "data"),
    ],
)
def test_pairs_are_known_by_other_names_too(tmp_path, source, target, split):
    write_named(tmp_path, source, target)
    samples = open_dataset(root=tmp_path).split("train" if "train" in source else split).samples
    assert [(s.id, s.files) for s in samples] == [
        (key, {"input": tmp_path / source.format(key), "target": tmp_path / target.format(key)})
        for key in "12"
    ]


def test_the_plainer_name_wins(tmp_path):
    write_named(tmp_path, "blur_gamma/{}.png", "sharp/{}.png")
    write_named(tmp_path, "blur/{}.png", "sharp/{}.png")
    assert {s.files["input"].parent.name for s in open_dataset(root=tmp_path).split().samples} == {"blur"}


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "testing_set"),
        ("our485", "eval15"),
        ("GoPro_train", "GoPro_test"),
        ("TrainSet", "testset"),
    ],
)
def test_splits_are_known_by_other_names_too(tmp_path, train, test):
    write_named(tmp_path, f"{train}/low/{{}}.png", f"{train}/high/{{}}.png", [1])
    write_named(tmp_path, f"{test}/low/{{}}.png", f"{test}/high/{{}}.png", [2])
    found = ids_by_split(tmp_path)
    assert (list(found), found["train"][0][-1], found["test"]) == (["train", "test"], "1", ["2"])
    assert list(ids_by_split(tmp_path / test)) == ["test"]


def test_a_set_within_a_test_folder_is_not_trained_on(tmp_path, cli):
    write_named(tmp_path / "test/SET", "input/{}.png", "target/{}.png")
    assert "has no train split" in cli("train", "srn", "--root", "test/SET", "--out", "run").err


def test_an_unsplit_folder_holds_out_a_share_by_scene(tmp_path, cli):
    root = write_pairs(tmp_path / "flat", [("", 20)], scenes=10)
    for held_out in (
        lambda: rsbench.CropDataset(root=root, split="val"),
        lambda: rsbench.load_dataset(root, split="test"),
    ):
        with pytest.raises(rsbench.InputError, match="_share = "):
            held_out()
    assert (
        "must leave some"
        in cli("data", "add", "mine", root, "--test-share", 0.6, "--validation-share", 0.5).err
    )
    assert cli("data", "add", "mine", root, "--test-share", 0.2).status == 0
    added = {s.scene for s in open_dataset("mine").split("test").samples}
    (root / "rsbench.toml").write_text("test_share = 0.2\nvalidation_share = 0.1")
    scenes = {split: {key.split("/")[0] for key in ids} for split, ids in ids_by_split(root).items()}
    assert {split: len(found) for split, found in scenes.items()} == {"train": 7, "validation": 1, "test": 2}
    assert len(set.union(*scenes.values())) == 10
    assert added == scenes["test"]
    assert {c["id"].split("/")[0] for c in rsbench.CropDataset(root=root, split="val", crop=32)} == scenes[
        "validation"
    ]


@pytest.mark.parametrize("streaming", [False, True])
def test_rows_keep_all_their_bits(tmp_path, streaming):
    levels = texture(0).astype("uint16") * 16 + 3
    for role in ("input", "target"):
        write_image(tmp_path / role / "a.png", levels)
    (tmp_path / "rsbench.toml").write_text("bits = 12")
    for rows in (
        rsbench.load_dataset(tmp_path, split="train", streaming=streaming),
        *rsbench.load_dataset(tmp_path, streaming=streaming).values(),
    ):
        assert abs(next(iter(rows))["sharp"] - levels / 4095).max() < 1e-5
        assert abs(next(iter(rows.with_format("torch")))["blur"].numpy() - levels / 4095).max() < 1e-5


def test_metadata_as_pandas_writes_it(tmp_path):
    write_pairs(tmp_path, [("test", 3)])
    (path := tmp_path / "metadata.csv").write_text(METADATA)
    expected = listing(tmp_path)
    for _ in range(2):
        pandas.read_csv(path).to_csv(path)
        assert listing(tmp_path) == expected


def test_sub_folders_are_scenes_under_targets_too(tmp_path):
    write_pairs(tmp_path, [("test", 12)], scenes=4)
    for where in ({"root": tmp_path}, {"dataset": str(tmp_path)}, {"targets": tmp_path / "test/target"}):
        assert len({image.scene for image in rsbench.evaluate(tmp_path / "test/input", **where).images}) == 4


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + METADATA.replace("\n", "\r\n"),
        "sep=;\n" + METADATA.replace(",", ";"),
        "My shots\n\n" + METADATA.replace(",", "\t").replace("id", "ID") + "\t\t\n",
        METADATA.replace("\n00", "\n"),
        METADATA.replace("\n0", "\ntest\\input\\0").replace(",day", ".png, day "),
        METADATA.replace("\n", ",\n"),
    ],
)
def test_metadata_as_spreadsheets_save_it(tmp_path, text):
    (write_pairs(tmp_path, [("test", 3)]) / "Metadata.CSV").write_bytes(text.encode())
    assert [row[1:3] for row in listing(tmp_path)] == [
        ("a", {"Light": "day"}),
        ("a", {"Light": "night"}),
        ("b", {"Light": "day"}),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,light", "no heading that names id"),
        ("id,x\n009,a", "line 2: no image"),
        ("id,x\n000,a", "could be train/000 or test/000"),
        ("id,x\n003,1,5", "line 2: a value has no heading"),
        ("id,x\n003,a\n3,b", "listed twice"),
    ],
)
def test_metadata_that_would_be_misread_is_refused(tmp_path, text, cause):
    (write_pairs(tmp_path) / "metadata.csv").write_text(text)
    with pytest.raises(rsbench.InputError, match=cause):
        open_dataset(root=tmp_path)


def test_slices_reach_the_summary_the_comparison_and_the_report(tmp_path, cli):
    (write_pairs(tmp_path / "data", [("test", 3)]) / "metadata.csv").write_text(METADATA)
    for name, where in (
        ("a", ["--root", "data"]),
        ("b", ["--dataset", "data"]),
        ("c", ["--targets", "data/test/target"]),
    ):
        assert (
            cli(
                "evaluate", "--preds", "data/test/input", *where, "--by", "light", "--out", f"{name}.json"
            ).status
            == 0
        )
        assert {key: means.n for key, means in Result.load(f"{name}.json").summary.items()} == {
            "all": 3,
            "Light=day": 2,
            "Light=night": 1,
        }
    assert "Light=night" in cli("compare", "a.json", "b.json").out
    assert "no pictures" not in cli("report", "a.json", "--out", "report").err
    assert "By Light" in (tmp_path / "report/index.html").read_text()


def test_a_new_name_works_everywhere_with_an_honest_card(tmp_path, cli):
    write_pairs(tmp_path / "data")
    assert cli("data", "add", "Night", "data", "--licence", "CC0-1.0", "--protocol", "realblur").status == 0
    assert ("CC0-1.0" in cli("data", "list").out, "No faults" in cli("data", "check", "night").out) == (
        True,
        True,
    )
    assert (
        "night test, protocol realblur"
        in cli("evaluate", "--preds", "data/test/input", "--dataset", "night").out
    )
    assert cli("data", "export", "night", "--embed").status == 0
    card = (tmp_path / "night/README.md").read_text()
    assert ("license: cc0-1.0" in card, "own pairs" in card, "synth" in card, str(tmp_path) in card) == (
        True,
        True,
        False,
        False,
    )
    assert datasets.load_dataset("night", cache_dir=tmp_path / "cache").num_rows == {"train": 4, "test": 3}
    assert len(rsbench.load_dataset("night", split="train")) == 4
    (tmp_path / "data/train/target/001.png").unlink()
    assert "001.png" in cli("train", "srn", "--dataset", "night", "--out", "run").err
    assert cli("data", "check", "night").status == 2


def test_own_pairs_never_pass_for_a_published_dataset(tmp_path):
    assert open_dataset(root=write_pairs(tmp_path / "rsblur")).dataset.name == "own-rsblur"


@pytest.mark.parametrize("command", ["evaluate --preds preds", "predict --weights w --out out"])
@pytest.mark.parametrize("dataset", [[], ["--dataset", "rsblur"]])
def test_a_root_that_was_passed_is_described(tmp_path, cli, command, dataset):
    write_image(tmp_path / "data/photos/a.png", texture(0))
    message = cli(*command.split(), "--root", "data", *dataset).err
    assert "looked for" in message
    assert "found 1 image, such as photos/a.png" in message
    assert not any(advice in message for advice in ("pass --root", "download"))


def test_a_number_is_one_group_however_a_spreadsheet_wrote_it(tmp_path):
    write_pairs(tmp_path, [("test", 3)])
    (tmp_path / "metadata.csv").write_text("id,iso,firmware\n000,800,2.0\n001,800.0,2.1\n002,100,2.10\n")
    assert [list(meta.values()) for _, _, meta, _ in listing(tmp_path)] == [
        ["800", "2.0"],
        ["800", "2.1"],
        ["100", "2.10"],
    ]


def test_an_unknown_protocol_is_traced_to_its_file(tmp_path):
    write_pairs(tmp_path, [("test", 1)])
    (tmp_path / "rsbench.toml").write_text('protocol = "aligned"')
    with pytest.raises(rsbench.InputError, match=r"'aligned'.*rsbench\.toml"):
        rsbench.evaluate(tmp_path / "test/input", root=tmp_path)
