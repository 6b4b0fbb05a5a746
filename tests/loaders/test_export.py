import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import datasets
import numpy as np
import pytest
from PIL import Image

import rsbench
from rsbench.common.images.files import decode_image, encode_image, write_image
from rsbench.loaders import DATASETS, open_dataset
from rsbench.loaders.huggingface import shards
from rsbench.loaders.huggingface.card import published_card
from rsbench.loaders.huggingface.tables import make_tables
from tests.trees import EXAMPLE_IDS, make_tree, official_ids, official_paths, texture, write_frames

IDS = official_ids("rsblur", "test", 3)


@pytest.fixture
def data(tmp_path):
    make_tree(tmp_path / "data", "rsblur", IDS)
    for sample_id in IDS[:2]:
        write_frames(tmp_path / "data", sample_id)
    return tmp_path / "data"


def load(folder, *arguments, **options):
    return datasets.load_dataset(str(folder), *arguments, cache_dir=str(folder.parent / "arrow"), **options)


def test_all_of_rsblur_loads_in_a_process_without_rsbench(tmp_path, cli):
    ids = [
        sample_id for split in ("train", "validation", "test") for sample_id in official_ids("rsblur", split)
    ]
    for index, sample_id in enumerate(ids):
        for level, role in enumerate(("input", "target")):
            os.makedirs((path := tmp_path / "data" / official_paths("rsblur", sample_id)[role]).parent)
            path.write_bytes(encode_image(np.array([[[index // 256, index % 256, level]]], np.uint8)))
    write_frames(tmp_path / "data", IDS[0])
    assert cli("data", "export", "rsblur", "--root", "data").status == 0
    assert sum(path.stat().st_size for path in (tmp_path / "rsblur").rglob("*")) < 20e6
    program = """
import json, sys, datasets
pairs = datasets.load_dataset("rsblur")
(row,) = datasets.load_dataset("rsblur", "sequences", split="test", streaming=True)
pixels = [[r["id"], r["blur"].getpixel((0, 0)), r["sharp"].getpixel((0, 0))] for r in pairs["test"]]
saturated = sum(pairs["test"]["saturated"])
print(json.dumps([pairs.num_rows, saturated, len(row["frames"]), "rsbench" in sys.modules, pixels]))
"""
    environment = os.environ | {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1"}
    *facts, pixels = json.loads(subprocess.check_output([sys.executable, "-c", program], env=environment))
    assert facts == [{"train": 8878, "validation": 1120, "test": 3360}, 1626, 9, False]
    assert pixels == [[key, [*divmod(i, 256), 0], [*divmod(i, 256), 1]] for i, key in enumerate(ids)][-3360:]


@pytest.mark.parametrize("name", DATASETS)
def test_every_dataset_loads_with_its_declared_types(tmp_path, name):
    make_tree(tmp_path, name, [EXAMPLE_IDS[name]])
    (rows,) = rsbench.load_dataset(name, root=tmp_path).values()
    assert rows[0]["id"] == EXAMPLE_IDS[name]
    assert all(rows[0][column].size == (64, 48) for column in DATASETS[name].configs[0].images)
    assert all(rows[0][column.name] is not None for column in DATASETS[name].columns)
    schema = shards.arrow_schema(make_tables(open_dataset(name, tmp_path))[0])
    assert schema.equals(rows.features.arrow_schema)
    assert json.loads(schema.metadata[b"huggingface"])["info"]["features"] == rows.features.to_dict()


def test_typed_metadata(tmp_path):
    make_tree(tmp_path, "betd", ["real_5"], roles=["input"])
    row = rsbench.load_dataset("betd", split="test", root=tmp_path)[0]
    assert "target" not in row
    expected = {"source_brand": "Sony", "target_f_number": 1.4, "source_focal_length_mm": 50}
    assert row.items() >= (expected | {"disparity": 30, "real": True}).items()
    make_tree(tmp_path, "gopro-u", [EXAMPLE_IDS["gopro-u"]])
    row = rsbench.load_dataset("gopro-u", split="train", root=tmp_path)[0]
    assert [row[key] for key in ("clip", "frame", "kernel_id", "kernel_size")] == [
        "GOPR0372_07_00",
        47,
        3754,
        25,
    ]


def test_metadata_needs_no_images(cli, tmp_path):
    assert sum(rsbench.load_dataset("rsblur", "metadata", split="test")["saturated"]) == 1626
    with pytest.raises(rsbench.InputError, match="rsbench data download rsblur"):
        rsbench.load_dataset("rsblur")
    assert "no images" in cli("data", "export", "rsblur").out
    assert load(tmp_path / "rsblur").num_rows == {"train": 8878, "validation": 1120, "test": 3360}


def test_a_partial_copy_says_how_much_is_there(data, caplog):
    assert len(list(rsbench.load_dataset("rsblur", split="test", streaming=True, root=data))) == 3
    assert "test 3 of 3,360" in caplog.text
    assert len(rsbench.load_dataset("rsblur", split="test[:2]", root=data)) == 2
    with pytest.raises(rsbench.InputError, match="looked for RSBlur's own layout"):
        rsbench.load_dataset("rsblur", split="train", root=data)


def test_additional_is_only_synthetic(tmp_path):
    make_tree(tmp_path, "rsblur", official_ids("rsblur", "additional", 1), "additional")
    make_tree(tmp_path, "rsblur", IDS[:1])
    assert list(rsbench.load_dataset("rsblur", root=tmp_path)) == ["test"]
    assert list(rsbench.load_dataset("rsblur", "synthetic", root=tmp_path)) == ["test", "additional"]
    assert not open_dataset("rsblur", tmp_path).split("additional").having("input")


def test_frames_come_in_numeric_order_and_must_be_nine(data):
    row = rsbench.load_dataset("rsblur", "sequences", split="test", root=data / "RSBlur")[0]
    np.testing.assert_array_equal(np.stack(row["frames"]), [texture(index) for index in range(9)])
    write_frames(data, IDS[2], 8)
    with pytest.raises(rsbench.InputError, match="any has 8 images"):
        rsbench.load_dataset("rsblur", "sequences", root=data)


@pytest.mark.parametrize("options", [[], ["--embed"]])
def test_a_new_export_never_serves_stale_rows(data, cli, tmp_path, options):
    def brightness():
        assert cli("data", "export", "rsblur", "--root", data, *options).status == 0
        rows = load(tmp_path / "rsblur", split="test")
        return list(rows.map(lambda row: {"mean": np.asarray(row["blur"]).mean()})["mean"])

    assert len(brightness()) == 3
    write_image(data / official_paths("rsblur", IDS[0])["input"], np.zeros((48, 64, 3), np.uint8))
    assert brightness()[0] == 0
    (data / official_paths("rsblur", IDS[2])["input"]).unlink()
    assert len(brightness()) == 2
    assert len({path.name.split("-")[2] for path in (tmp_path / "rsblur/pairs").iterdir()}) == 1


def test_an_embedded_export_stands_alone_with_the_original_bytes(data, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 30_000)
    monkeypatch.setattr(shards, "ROW_GROUP_BYTES", 1)
    deep = np.full((48, 64, 3), 1000, np.uint16)
    write_image(data / official_paths("rsblur", IDS[0])["target"], deep)
    command = ["data", "export", "rsblur", "--root", data, "--embed"]
    assert cli(*command).status == 0
    first, second = sorted((tmp_path / "rsblur/sequences").iterdir())
    written = first.stat().st_mtime_ns
    second.unlink()
    assert cli(*command).status == 0
    assert first.stat().st_mtime_ns == written, "a finished shard is not written again"
    assert "would remove" in cli(*command[:-1]).err
    shutil.rmtree(data)
    moved = shutil.move(tmp_path / "rsblur", tmp_path / "moved")
    rows = list(load(Path(moved), "sequences", split="test", streaming=True).decode(False))
    assert [len(row["frames"]) for row in rows] == [9, 9]
    np.testing.assert_array_equal(decode_image(rows[0]["sharp"]["bytes"], "sharp"), deep)
    assert not list(Path(moved).rglob("*.py"))


def test_an_export_keeps_out_of_other_folders(data, cli, tmp_path):
    before = sorted(data.rglob("*"))
    for out, cause in {data / "RSBlur": "did not make it", data / "RSBlur/new": "only reads"}.items():
        assert cause in cli("data", "export", "rsblur", "--root", data, "--out", out).err
    assert sorted(data.rglob("*")) == before
    assert cli("data", "export", "ebb", "--out", "other").status == 0
    assert "export of ebb" in cli("data", "export", "rsblur", "--root", data, "--out", "other").err


@pytest.mark.parametrize("name", DATASETS)
def test_the_published_cards_are_current(name):
    card = (Path(__file__).parents[2] / "loaders" / name / "README.md").read_text(encoding="utf-8")
    assert card == published_card(DATASETS[name]), "run: python -m rsbench.loaders.huggingface.card loaders"


def test_a_stream_decodes_each_image_once(tmp_path, monkeypatch):
    make_tree(tmp_path, "rsblur", official_ids("rsblur", "train", 2), "train")
    rows = rsbench.load_dataset("rsblur", split="train", streaming=True, root=tmp_path)
    monkeypatch.setattr(Image, "open", opening := Mock(wraps=Image.open))
    assert ["saturated" in row for row in rows] == [False, False]
    assert opening.call_count == 4
