import hashlib
from functools import partial
from http.server import SimpleHTTPRequestHandler

import huggingface_hub
import lpips
import numpy as np
import pytest
import safetensors.torch
import torch

import rsbench
from rsbench.common.images.files import read_image, write_image
from rsbench.scoring.metrics import backbone_weights
from rsbench.scoring.metrics.choosing import choose_metrics
from rsbench.scoring.metrics.record import Options
from tests.servers import serving
from tests.trees import blurred, texture

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torchvision")
TARGET = texture(0, 70, 90)


def seeded_peer(net, path, seed=0):
    """The `lpips` package on an untrained backbone, which is saved under torchvision's names."""
    torch.manual_seed(seed)
    peer = lpips.LPIPS(net=net, pnet_rand=True, verbose=False)
    torch.save(
        {f"features.{key.split('.', 1)[1]}": value for key, value in peer.net.state_dict().items()}, path
    )
    return peer


@pytest.fixture
def score(tmp_path):
    write_image(tmp_path / "targets/a.png", TARGET)
    return partial(rsbench.evaluate, targets=tmp_path / "targets", metrics="lpips", progress=False)


@pytest.mark.parametrize("net", ["alex", "vgg"])
def test_lpips_matches_the_package_for_every_input_form(tmp_path, score, net):
    peer = seeded_peer(net, tmp_path / "backbone.pth")
    images = [torch.from_numpy(image).permute(2, 0, 1)[None] / 255 for image in (blurred(TARGET), TARGET)]
    expected = peer(*images, normalize=True).item()
    for prediction in (blurred(TARGET), blurred(TARGET) / 255, images[0]):
        result = score({"a": prediction}, lpips_net=net, lpips_weights=tmp_path / "backbone.pth")
        assert result.summary["all"].lpips == pytest.approx(expected, rel=1e-4)
    assert f"lpips:{net}.v0.1" in result.signature
    assert "imagenet" not in result.signature


def test_real_vgg_weights_give_the_known_distances(shared, tmp_path):
    try:
        huggingface_hub.hf_hub_download(backbone_weights.VGG_REPOSITORY, "model.safetensors")
    except OSError:
        pytest.skip("the VGG-16 weights cannot be downloaded")
    folder = shared / "samples/lpips"
    for name in ("p0", "p1"):
        write_image(tmp_path / f"{name}.png", read_image(folder / "ex_ref.png"))
    predictions = {name: read_image(folder / f"ex_{name}.png") for name in ("p0", "p1")}
    result = rsbench.evaluate(predictions, targets=tmp_path, lpips_net="vgg", progress=False)
    assert [image.lpips for image in result.images] == pytest.approx([0.5686, 0.4217], abs=1e-4)
    assert result.signature.endswith("lpips-weights:imagenet")


def test_changed_weights_are_scored_again(tmp_path, score):
    write_image(tmp_path / "preds/a.png", blurred(TARGET))
    distances = set()
    for seed in range(2):
        seeded_peer("alex", tmp_path / "backbone.pth", seed)
        distances.add(score(tmp_path / "preds", lpips_weights=tmp_path / "backbone.pth").images[0].lpips)
    assert len(distances) == 2


def test_alexnet_is_downloaded_checked_and_kept(tmp_path, score, monkeypatch, private_home):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    predictions = {"a": blurred(TARGET)}
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as address:
        monkeypatch.setattr(backbone_weights, "ALEXNET_URL", f"{address}/alexnet.pth")
        with pytest.raises(rsbench.InputError, match=r"404.*lpips_weights=FILE.*metrics='psnr,ssim'"):
            score(predictions)
        seeded_peer("alex", tmp_path / "alexnet.pth")
        with pytest.raises(rsbench.InputError, match="invalid hash"):
            score(predictions)
        assert not list((private_home / "weights").iterdir())
        digest = hashlib.sha256((tmp_path / "alexnet.pth").read_bytes()).hexdigest()
        monkeypatch.setitem(backbone_weights._IMAGENET_DIGESTS, "alex", (digest,))
        first = score(predictions)
    assert score(predictions).summary == first.summary


def test_unusable_weight_files_are_refused(tmp_path, score):
    safetensors.torch.save_file({"features.0.weight": torch.zeros(1)}, tmp_path / "other.safetensors")
    torch.save({"model": np.random.default_rng}, tmp_path / "pickled.pth")
    (tmp_path / "text.pth").write_text("not weights")
    causes = {
        "other.safetensors": "does not hold the alex backbone",
        "pickled.pth": "pickled Python objects",
        "text.pth": "damaged",
        "absent.pth": "not a file",
    }
    for name, cause in causes.items():
        with pytest.raises(rsbench.InputError, match=f"{name}.*{cause}"):
            score({"a": TARGET}, lpips_weights=tmp_path / name)


def test_making_a_learned_metric_leaves_cuda_alone(tmp_path, monkeypatch):
    torch.save(lpips.LPIPS(net="alex", pnet_rand=True, verbose=False).state_dict(), tmp_path / "alex.pth")
    for name in ("is_available", "current_device"):
        monkeypatch.setattr(torch.cuda, name, pytest.fail)
    (metric,) = choose_metrics("lpips", Options((), "alex", tmp_path / "alex.pth"))
    assert metric.signature.startswith("lpips:alex")
