"""How each model's paper trains it."""

from collections.abc import Mapping
from typing import Any

# SRN as the RSBlur paper trains it; MIMO-UNet as its authors do on GoPro; EBokehNet from its paper.
_SRN = {"steps": 262_000, "batch_size": 16, "crop": 256, "flips": "both", "quarter_turns": (0, 1, 2)}
_SRN |= {"loss": "mse", "learning_rate": 1e-4, "schedule": "polynomial"}
_MIMO = {"steps": 1_578_000, "batch_size": 4, "crop": 256, "flips": "horizontal"}
_MIMO |= {"loss": "l1-fft", "learning_rate": 1e-4, "schedule": "halving"}
_BOKEH = {"dataset": "betd", "batch_size": 14, "flips": "both", "quarter_turns": (0, 0, 0, 1, 2, 3)}
_BOKEH |= {"loss": "l1", "learning_rate": 1e-3, "final_learning_rate": 5e-5, "schedule": "cosine"}
DEFAULTS: dict[str, Mapping[str, Any]] = {
    "srn": _SRN,
    "srn-lstm": _SRN,
    "mimo-unet": _MIMO,
    "mimo-unet-plus": _MIMO,
    "ebokehnet": _BOKEH | {"epochs": 280, "crop": 512, "warmup_share": 10 / 280},
    "ebokehnet-s": _BOKEH | {"epochs": 220, "crop": 1024, "warmup_share": 10 / 220},
}
# From BETD to EBB!, as in the EBokehNet paper.
EBB_FINE_TUNING = {"epochs": 50, "learning_rate": 5e-4, "warmup_share": 0, "loss": "l1-ssim-vgg"}
