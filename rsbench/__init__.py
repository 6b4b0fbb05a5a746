"""Datasets, blur synthesis, baselines, scoring and leaderboards for deblurring and bokeh."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rsbench.errors import InputError

if TYPE_CHECKING:
    from rsbench.scoring.evaluation import evaluate
    from rsbench.workflows.loading import load_dataset

__version__ = "0.1.0"
__all__ = ["InputError", "__version__", "evaluate", "load_dataset"]

# Imported on first use, so that `import rsbench` and `--help` stay instant.
_LAZY_MODULES = {"evaluate": "rsbench.scoring.evaluation", "load_dataset": "rsbench.workflows.loading"}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return getattr(import_module(_LAZY_MODULES[name]), name)
    raise AttributeError(f"module 'rsbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
