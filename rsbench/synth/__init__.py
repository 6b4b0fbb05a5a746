"""Blur, camera and bokeh synthesis. `Synthesizer` is the transform for a training loop."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rsbench.synth.variants import VARIANTS, Variant, get_variant

if TYPE_CHECKING:
    from rsbench.synth.bokeh import render_bokeh
    from rsbench.synth.synthesizer import Pair, Synthesizer

__all__ = ["VARIANTS", "Pair", "Synthesizer", "Variant", "get_variant", "render_bokeh"]

# These load PyTorch, which listing variants does not need.
_LAZY_MODULES = {"Pair": "synthesizer", "Synthesizer": "synthesizer", "render_bokeh": "bokeh"}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
