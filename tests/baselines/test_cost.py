import json

import pytest
import torch
from ptflops import get_model_complexity_info
from spandrel.architectures.NAFNet import NAFNet

NETWORKS = """
import torch

class Plain(torch.nn.Conv2d):
    pass

class Net(torch.nn.Module):
    def __init__(self, kind="plain"):
        super().__init__()
        self.kind, self.layer = kind, (Plain if kind == "subclass" else torch.nn.Conv2d)(3, 3, 3, padding=1)
        if kind == "mixed":
            nn = torch.nn
            self.rest = nn.Sequential(nn.BatchNorm2d(3), nn.GELU(), nn.GroupNorm(1, 3), nn.PReLU(), nn.SiLU())
            self.across = nn.Sequential(nn.Linear(3, 16), nn.LayerNorm(16), nn.ReLU(), nn.Linear(16, 3))

    def forward(self, image):
        assert image.is_meta or image[0, 0].numel() < 200_000
        image = self.layer(image)
        if self.kind == "attention":
            rows = image.flatten(2)[:, None]
            return torch.nn.functional.scaled_dot_product_attention(rows, rows, rows).view_as(image)
        if self.kind == "mixed":
            image = self.rest(torch.nn.functional.interpolate(image, scale_factor=2))
            image = torch.mul(self.across(image.movedim(1, -1)).softmax(-1), 2).movedim(-1, 1)
            return torch.nn.functional.avg_pool2d(image, 2)
        if self.kind == "fft":
            return torch.fft.ifft2(torch.fft.fft2(image)).real
        return image * float(image.mean()) if self.kind == "values" else image
"""


@pytest.fixture
def cost(cli, tmp_path):
    (tmp_path / "nets.py").write_text(NETWORKS)

    def run(*words):
        outcome = cli("cost", *words, "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return run


def test_the_challenges_baseline(cost, tmp_path):
    network = NAFNet(
        img_channel=3, width=16, enc_blk_nums=[1, 1, 1, 28], middle_blk_num=1, dec_blk_nums=[1] * 4
    )
    torch.save({"params": network.state_dict()}, tmp_path / "baseline.pth")
    found = cost("--weights", "baseline.pth", "--no-time")
    assert (found["parameters"], found["macs"]) == (4_347_827, 146_327_595_616)


@pytest.mark.parametrize(
    ("kind", "note"), [("plain", ""), ("attention", ""), ("fft", "FFTs"), ("values", "scaled up")]
)
def test_counting_needs_no_full_size_pass_and_says_what_it_may_miss(cost, kind, note):
    found = cost("--model", "nets.py:Net", "--set", f"network.kind={kind}", "--no-time")
    assert found["macs"] == (81 + 18 if kind == "attention" else 84) * 1920 * 1200
    assert (note in " ".join(found["notes"]), bool(found["notes"])) == (True, bool(note))


def test_the_count_is_that_of_ptflops_on_real_tensors(cost):
    exec(NETWORKS, scope := {})
    real, _ = get_model_complexity_info(scope["Net"]("mixed"), (3, 64, 96), False, False)
    assert (
        cost("--model", "nets.py:Net", "--set", "network.kind=mixed", "--size", "96x64", "--no-time")["macs"]
        == real
    )


def test_layers_that_ptflops_cannot_see(cost):
    found = cost("--model", "nets.py:Net", "--set", "network.kind=subclass", "--no-time")
    assert (found["macs"], found["macs_256"], found["challenge_macs"]) == (81 * 1920 * 1200, 81 * 256**2, 0)
    assert cost("--model", "ebokehnet-s", "--no-time")["notes"] == []


def test_the_time_names_its_size_and_device(cost, cli):
    found = cost("--model", "nets.py:Net", "--size", "96x64")
    assert (found["seconds"] > 0, found["timed_size"], found["macs"]) == (True, "96x64", 84 * 96 * 64)
    assert found["device"]
    assert "WIDTHxHEIGHT" in cli("cost", "--model", "srn", "--size", "big").err
