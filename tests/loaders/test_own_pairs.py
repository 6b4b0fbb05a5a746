"""A user's folder of pairs is a dataset wherever a name is."""

import datasets
import pytest

import rsbench
from rsbench.common.images.files import write_image
from rsbench.loaders import open_dataset
from rsbench.scoring.result import Result
from tests.trees import texture, write_pairs

METADATA = "id,Light,scene\n000,day,a\n001,night,a\n002,day,b\n"


def listing(root, split="test"):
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


@pytest.mark.parametrize(
    "command", ["evaluate --preds preds", "train srn --out run", "predict --weights w --out out"]
)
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
