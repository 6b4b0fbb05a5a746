"""Finding the backbone weights for LPIPS and DISTS, before anything costly starts."""

from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from rsbench.common.files import StrPath, absolute, home, sha256_of
from rsbench.common.progress import notify
from rsbench.errors import InputError, choose

ALEXNET_URL = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"
VGG_REPOSITORY = "timm/vgg16.tv_in1k"

# How the SHA-256 of each file of torchvision's ImageNet weights begins.
_IMAGENET_DIGESTS = {"alex": ("7be5be79",), "vgg": ("397923af", "57b026918159a6bf")}


@dataclass(frozen=True)
class BackboneWeights:
    net: str
    path: Path
    origin: str
    """`imagenet` for the standard weights, else the start of the file's SHA-256."""


def find_weights(net: str, path: StrPath | None = None) -> BackboneWeights:
    """The file that the user named, else the standard weights, downloaded on first use."""
    net = choose("LPIPS network", net, _IMAGENET_DIGESTS)
    file = absolute(path) if path is not None else _alexnet() if net == "alex" else _vgg()
    if not file.is_file():
        raise InputError(f"{file} is not a file. Give `lpips_weights` the backbone's .pth or .safetensors.")
    digest = _sha256(file)
    standard = digest.startswith(_IMAGENET_DIGESTS[net])
    if path is None and not standard:
        raise InputError(f"{file} is not the published file. Delete it, and it will be downloaded again.")
    return BackboneWeights(net, file, "imagenet" if standard else digest[:16])


def _alexnet() -> Path:
    import torch.hub

    name = ALEXNET_URL.rpartition("/")[2]
    path = home() / "weights" / name
    for candidate in (path, Path(torch.hub.get_dir(), "checkpoints", name)):
        if candidate.is_file():
            return candidate
    notify(f"Fetching AlexNet's weights for LPIPS (244 MB) into {path.parent}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        torch.hub.download_url_to_file(ALEXNET_URL, str(path), _IMAGENET_DIGESTS["alex"][0], progress=False)
    except (OSError, HTTPException, RuntimeError) as error:
        raise _unavailable(ALEXNET_URL, error) from None
    return path


def _vgg() -> Path:
    import huggingface_hub as hub

    name, cache = "model.safetensors", home() / "weights"
    for folder in (cache, None):
        if isinstance(found := hub.try_to_load_from_cache(VGG_REPOSITORY, name, cache_dir=folder), str):
            return Path(found)
    try:
        return Path(hub.hf_hub_download(VGG_REPOSITORY, name, cache_dir=cache))
    except (OSError, ValueError) as error:
        raise _unavailable(f"https://huggingface.co/{VGG_REPOSITORY}", type(error).__name__) from None


def _unavailable(url: str, cause: object) -> InputError:
    return InputError(
        f"This metric needs the weights at {url}, and fetching them failed: {cause}. Download them on "
        "another machine and pass `lpips_weights=FILE`, or leave it out with `metrics='psnr,ssim'`."
    )


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return sha256_of(file).hexdigest()
