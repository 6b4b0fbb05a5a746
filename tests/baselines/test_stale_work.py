"""Kept work is used again only while the user's code still does the same."""

import random

import numpy as np
import pytest
import torch

from rsbench.baselines import predict
from rsbench.common.images.files import read_image, write_image
from rsbench.scoring import Result
from tests.trees import texture, write_pairs

NET = """
from torch import nn
import parts

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 4, 1), parts.activation(), parts.drop(), nn.Conv2d(4, 3, 1))

    def forward(self, image):
        return parts.finish(image + 0.01 * self.layers(image))

def loss(output, target):
    return parts.penalty(output - target).mean()
"""
PARTS = """
from torch import nn
activation = nn.ReLU
def drop(): return nn.Dropout(0.1)
def finish(image): return image
def penalty(error): return error.abs()
"""
TRAIN = ["train", "net.py:Net", "--root", "data", "--out", "run", "--steps", 2, "--set", "crop=16"]
TRAIN += ["--set", "loss=net.py:loss"]
BENCHMARK = [
    "benchmark",
    "--model",
    "net.py:Net",
    "--weights",
    "run",
    "--root",
    "data",
    "--name",
    "A",
    "--out",
]


@pytest.fixture(autouse=True)
def edit(tmp_path, cli):
    write_pairs(tmp_path / "data", size=(48, 200))
    (tmp_path / "net.py").write_text(NET)
    (tmp_path / "parts.py").write_text(PARTS)
    assert cli(*TRAIN).status == 0
    return lambda old, new: (tmp_path / "parts.py").write_text(PARTS.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [("ReLU", "GELU", "network no"), ("0.1", "0.5", "training mode"), ("abs()", "square()", "loss no")],
)
def test_a_run_does_not_finish_or_resume_with_other_code(cli, edit, old, new, changed):
    edit("from torch", "# A remark changes nothing.\nfrom torch")
    assert "has finished" in cli(*TRAIN).out
    edit(old, new)
    assert changed in cli(*TRAIN).err


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("ReLU", "GELU"),
        ("return image", "return image / 2"),
        ("return image", "return image / 2 if image.shape[3] == 200 else image"),
    ],
)
def test_predictions_are_not_kept_over_an_edit_to_an_imported_file(cli, edit, old, new):
    assert [cli(*BENCHMARK, "out").status for _ in range(2)] == [0, 0]
    edit(old, new)
    assert "new folder" in cli(*BENCHMARK, "out").err
    assert cli(*BENCHMARK, "fresh").status == 0
    assert Result.load("fresh/data.json").summary != Result.load("out/data.json").summary


def test_a_network_with_a_generator_of_its_own_still_resumes(cli, edit):
    edit("return image", "import random; return image + random.SystemRandom().random()")
    assert [cli(*TRAIN, "--out", "other").status for _ in range(2)] == [0, 0]


class Noisy(torch.nn.Module):
    def forward(self, image):
        return image + 0.1 * (torch.rand_like(image) + random.random() - np.random.rand())  # noqa: NPY002


def test_random_numbers_follow_from_the_seed_and_the_picture(tmp_path):
    def run(out, inputs="data/test/input", **options):
        predict(Noisy(), out, inputs=inputs, **options)
        return read_image(tmp_path / out / "001.png").tobytes()

    before = random.getstate()
    first = run("a")
    (tmp_path / "a/001.png").unlink()
    assert first == run("a") == run("alone", "data/test/input/001.png") != run("b", seed=1)
    assert random.getstate() == before


def test_synthesis_is_not_kept_over_an_edit_to_its_interpolator(cli, edit, tmp_path):
    for index in range(3):
        write_image(tmp_path / f"frames/{index}.png", np.roll(texture(0), index, 1))
    (tmp_path / "flow.py").write_text("import parts\ndef middle(a, b): return parts.finish((a + b) / 2)")
    command = ["synth", "frames", "frames", "--window", 3, "--interpolator", "flow.py:middle", "--out", "out"]
    assert [cli(*command).status for _ in range(2)] == [0, 0]
    edit("return image", "return image / 2")
    assert "now comes out differently" in cli(*command).err
