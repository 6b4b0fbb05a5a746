"""Weights as people really save them."""

import argparse

import numpy as np
import pytest
import safetensors.torch
import spandrel.architectures.FFTformer
import spandrel.architectures.NAFNet
import spandrel.architectures.Uformer
import torch
import torch.nn.functional as F

from rsbench import InputError
from rsbench.baselines import Restorer, load_model
from rsbench.common.images.files import write_image
from rsbench.common.images.tensors import to_tensor, to_unit
from tests.trees import texture

IMAGE = to_unit(to_tensor(texture(0, 32, 48)))


@pytest.fixture
def nafnet():
    torch.manual_seed(0)
    network = spandrel.architectures.NAFNet.NAFNet(width=8, enc_blk_nums=[1, 1], dec_blk_nums=[1, 1]).eval()
    for name, parameter in network.named_parameters():
        parameter.data += name.endswith(("beta", "gamma"))
    return network


def prefixed(prefix, tensors):
    return {prefix + name: value for name, value in tensors.items()}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: prefixed("_orig_mod.", state),
        lambda state: {"params": prefixed("module._orig_mod.", state)},
        lambda state: {"params": {k: 0 * v for k, v in state.items()}, "params_ema": state},
        lambda state: (
            {
                "model_state_dict": state,
                "epoch": 3,
            }
            | (
                {"best": np.float64(31.2), "args": argparse.Namespace(lr=1)}
                if torch.__version__ >= "2.6"
                else {}
            )
        ),
        lambda state: {"state_dict": prefixed("net_g.", state) | {"loss.vgg.0.weight": torch.zeros(1)}},
        lambda state: (
            prefixed("module.", state)
            | {"n_averaged": torch.tensor(5), "module.intro.total_ops": torch.zeros(1)}
        ),
        lambda state: {"restorer": state, "optimizer": {"state": {0: {"step": torch.tensor(1)}}}},
    ],
)
def test_the_usual_wrappers_are_seen_through(tmp_path, nafnet, wrap):
    torch.save(wrap(nafnet.state_dict()), tmp_path / "net.pth")
    torch.testing.assert_close(
        Restorer(load_model(tmp_path / "net.pth").network)(IMAGE), nafnet(IMAGE[None])[0].clamp(0, 1)
    )


OWN = """
from torch import nn
def plain(): return nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3))
def normed(): return nn.utils.parametrizations.weight_norm(nn.Conv2d(3, 3, 1))
def wrapping(): return nn.ModuleDict({"body": plain()})
"""


@pytest.fixture
def own(tmp_path):
    """Saves some content, and gives the first bias of the network that is loaded from it."""
    (tmp_path / "own.py").write_text(OWN)

    def load(content, key="", name="plain"):
        torch.save(content, tmp_path / "net.pth")
        model = load_model(f"{tmp_path}/net.pth{key}", f"{tmp_path}/own.py:{name}")
        return next(v for k, v in model.network.state_dict().items() if "bias" in k)[
            0
        ].item(), model.weights_key

    return load


def state(level):
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 1), torch.nn.BatchNorm2d(3))
    return {name: torch.full_like(value, level) for name, value in module.state_dict().items()}


@pytest.mark.parametrize("average", ["params_ema", "ema", "state_dict_ema", "model_ema", "netG_EMA", "swa"])
def test_averaged_weights_win_and_the_choice_is_recorded(own, average):
    assert own({"state_dict": state(1), average: state(2)}) == (2, average)
    assert own({"state_dict": state(1), average: state(2)}, "#state_dict") == (1, "state_dict")
    assert own({"state_dict": prefixed("net.", state(1)) | prefixed(f"{average}.module.", state(2))})[0] == 2


def test_any_other_choice_is_the_users(own):
    with pytest.raises(InputError, match=r"student and teacher.*net.pth#student"):
        own({"student": state(1), "teacher": state(2)})
    assert own({"student": state(1), "teacher": state(2)}, "#teacher")[0] == 2
    assert own({"last": state(1), "best": state(1)})[0] == 1
    with pytest.raises(InputError, match="no weights under 'other'"):
        own({"last": state(1)}, "#other")


def test_prefixes_and_discriminators_are_seen_past(own):
    critic = {f"layer{index}.weight": torch.zeros(1) for index in range(40)}
    for content in (
        {"netG": state(1), "netD": critic},
        prefixed("gen.", state(1)) | prefixed("judge.", critic),
    ):
        assert own(content)[0] == 1
    assert own(state(1), name="wrapping")[0] == own(prefixed("net.", state(1)), name="wrapping")[0] == 1


def test_what_pytorchs_strict_load_accepts_is_accepted(own):
    assert own({name: value for name, value in state(1).items() if "tracked" not in name})[0] == 1
    old_form = {"bias": torch.ones(3), "weight_g": torch.ones(3, 1, 1, 1), "weight_v": torch.ones(3, 3, 1, 1)}
    assert own(old_form, name="normed")[0] == 1
    with pytest.raises(InputError, match=r"lacks 1\.running_var"):
        own({name: value for name, value in state(1).items() if "var" not in name})


def test_what_is_left_over_is_named(tmp_path, nafnet):
    for name, tensors in (("extra.weight", nafnet.state_dict()), ("mystery.weight", {})):
        torch.save({**tensors, name: torch.zeros(1)}, tmp_path / "net.pth")
        with pytest.raises(InputError, match=name):
            load_model(tmp_path / "net.pth")


def test_a_network_with_5d_parameters_predicts(cli, tmp_path):
    network = spandrel.architectures.FFTformer.FFTformer(dim=8, num_blocks=[1, 1, 1], num_refinement_blocks=1)
    safetensors.torch.save_file(network.state_dict(), tmp_path / "net.safetensors")
    write_image(tmp_path / "a.png", texture(0, 40, 50))
    assert cli("predict", "--weights", "net.safetensors", "--inputs", "a.png", "--out", "out").status == 0


def test_nafnet_pools_windows_of_one_and_a_half_crops(tmp_path, nafnet):
    safetensors.torch.save_file(nafnet.state_dict(), path := tmp_path / "net.safetensors")
    image = to_unit(to_tensor(texture(0, 16, 800))) * torch.linspace(0, 1, 800)
    local, whole = (
        Restorer(load_model(path, local_pooling=choice).network)(image) for choice in (True, False)
    )
    torch.testing.assert_close(whole, nafnet(image[None])[0].clamp(0, 1))

    def windowed(pool, inputs, output):
        height, width = inputs[0].shape[2:]
        means = F.avg_pool2d(inputs[0], (height, window := 384 * width // 800), stride=1)
        return F.pad(means, ((window - 1) // 2, window // 2, 0, 0), "replicate")

    for layer in nafnet.modules():
        if isinstance(layer, torch.nn.AdaptiveAvgPool2d):
            layer.register_forward_hook(windowed)
    torch.testing.assert_close(local, nafnet(image[None])[0].clamp(0, 1), atol=1e-4, rtol=0)
    assert (local - whole).abs().max() > 1e-3


def test_uformer_is_built_for_128_and_padded_to_a_centred_square(tmp_path):
    torch.manual_seed(0)
    network = spandrel.architectures.Uformer.Uformer(
        img_size=128, embed_dim=16, depths=[1, 1, 1, 1, 2, 1, 1, 1, 1]
    ).eval()
    torch.save({"state_dict": prefixed("module.", network.state_dict())}, tmp_path / "net.pth")
    image = to_unit(to_tensor(texture(0, 140, 201)))
    expected = network(F.pad(image[None], (27, 28, 58, 58), "reflect"))[0, :, 58:-58, 27:-28].clamp(0, 1)
    torch.testing.assert_close(Restorer(load_model(tmp_path / "net.pth").network)(image), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_torchscript_is_named_and_never_loaded(tmp_path, monkeypatch):
    torch.jit.trace(torch.nn.Conv2d(3, 3, 1), IMAGE).save(tmp_path / "net.pt")
    for module in (torch, torch.jit):
        monkeypatch.setattr(module, "load", pytest.fail)
    with pytest.raises(InputError, match="TorchScript"):
        load_model(tmp_path / "net.pt")


def test_an_older_pytorch_opens_a_pickle_only_if_it_is_trusted(tmp_path, nafnet, monkeypatch):
    torch.save(nafnet.state_dict(), tmp_path / "net.pth")
    monkeypatch.delenv("RSBENCH_TRUST_WEIGHTS", raising=False)
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.5.1+cu124"))
    with pytest.raises(InputError, match="RSBENCH_TRUST_WEIGHTS=1"):
        load_model(tmp_path / "net.pth")
    monkeypatch.setenv("RSBENCH_TRUST_WEIGHTS", "1")
    assert load_model(tmp_path / "net.pth").name == "NAFNet"


@pytest.mark.parametrize(
    ("name", "place"), [("nafnet", "megvii-research"), ("MIMO_UNet", "chosj95"), ("ebokehnet", "released no")]
)
def test_a_bare_name_says_where_the_authors_weights_are(cli, tmp_path, name, place):
    write_image(tmp_path / "a.png", texture(0))
    assert place in cli("predict", "--weights", name, "--inputs", "a.png", "--out", "out").err
