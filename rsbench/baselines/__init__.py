"""The baseline networks, their trainer and their predictor."""

from typing import TYPE_CHECKING

from rsbench.lazy import lazy_exports

if TYPE_CHECKING:
    from rsbench.baselines.architectures import MODELS
    from rsbench.baselines.checkpoints import load_model
    from rsbench.baselines.inference import Restorer
    from rsbench.baselines.predictor import predict
    from rsbench.baselines.recipe import Recipe, load_recipe
    from rsbench.baselines.trainer import train

__all__ = ["MODELS", "Recipe", "Restorer", "load_model", "load_recipe", "predict", "train"]

__getattr__ = lazy_exports(
    __name__,
    MODELS="architectures",
    Recipe="recipe",
    Restorer="inference",
    load_model="checkpoints",
    load_recipe="recipe",
    predict="predictor",
    train="trainer",
)
