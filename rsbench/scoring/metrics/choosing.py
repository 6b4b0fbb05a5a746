"""From `--metrics` to records: ours by name, the user's own functions, and pyiqa's."""

import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Any

from rsbench.common.library_settings import full_float32
from rsbench.common.user_code import blaming, is_code, load_code, one_at_a_time, source_digest
from rsbench.errors import InputError, choose
from rsbench.scoring.metrics import METRICS
from rsbench.scoring.metrics.record import Compared, Metric, Options
from rsbench.scoring.result import RESERVED_NAMES

Choice = str | Callable[..., Any] | Sequence[str | Callable[..., Any]]

_PYIQA = "pyiqa:"
_OWN_BYTES_PER_PIXEL = 100


def choose_metrics(choice: Choice, options: Options) -> tuple[Metric, ...]:
    """Ours in their usual order, and then the others as they were given."""
    wishes = [choice] if isinstance(choice, str) or callable(choice) else choice
    items = dict.fromkeys(
        item for wish in wishes for item in (_split(wish) if isinstance(wish, str) else [wish])
    )
    ours, others = set(), {}
    for item in items:
        if isinstance(item, str) and ":" not in item:
            ours.add(choose("metric", item, METRICS))
            continue
        metric = (
            _from_pyiqa(item) if isinstance(item, str) and item.lower().startswith(_PYIQA) else _own(item)
        )
        if metric.name in others or metric.name.lower() in {*METRICS, *RESERVED_NAMES}:
            raise InputError(
                f"The name {metric.name!r} is taken, so a metric of yours cannot have it. Rename it."
            )
        others[metric.name] = metric
    if not items:
        raise InputError(f"`metrics` is empty. Choose from: {', '.join(METRICS)}.")
    options = options._replace(metrics=ours)
    chosen = [metric for name, metric in METRICS.items() if name in ours]
    return (*(m.prepare(m, options) if m.prepare else m for m in chosen), *others.values())


def _split(text: str) -> list[str]:
    """Spaces separate names too, but a path may hold them."""
    parts = (part.strip() for part in text.split(","))
    return [word for part in parts for word in ([part] if ".py:" in part else part.split())]


@dataclass(frozen=True)
class _OnTensors:
    """Calls a function with (1, 3, height, width) float32 tensors in 0..1."""

    function: Callable[..., Any]
    takes_target: bool

    def __call__(self, pair: Compared) -> float:
        import torch

        arrays = (
            (pair.prediction, pair.target) if self.takes_target and pair.has_target else (pair.unaligned,)
        )
        with one_at_a_time, full_float32, torch.no_grad():
            value = self.function(*(torch.from_numpy(a)[None].div(pair.peak).clamp_(0, 1) for a in arrays))
        value = value.squeeze() if hasattr(value, "squeeze") else value
        if not hasattr(value, "__float__") or len(getattr(value, "shape", ())) > 0:
            shape = f" of shape {tuple(value.shape)}" if hasattr(value, "shape") else ""
            raise TypeError(f"it returned a {type(value).__name__}{shape}, not one number")
        return float(value)


def _own(item: str | Callable[..., Any]) -> Metric:
    # Loaded before the workers start, so that they keep it to one thread each.
    import torch  # noqa: F401

    if not callable(item) and not is_code(item):
        raise InputError(f"{item!r} is not a metric. Give a name, a function, or path/to/file.py:function.")
    code = load_code(item, "metric") if isinstance(item, str) else None
    function: Any = code.target if code else item
    if inspect.isclass(function):
        raise InputError(f"The metric {function.__name__} is a class. Name a function, or an instance.")
    inner: Any = function.func if isinstance(function, partial) else function
    name = re.split("[:.]", code.address)[-1] if code else getattr(inner, "__name__", type(inner).__name__)
    name = name.strip("<>")[:100]
    fits = [_takes(function, count) for count in (1, 2)]
    if not any(fits):
        raise InputError(f"The metric {name} must take (prediction, target), or (prediction) alone.")
    declared = getattr(function, "higher_is_better", getattr(inner, "higher_is_better", None))
    return Metric(
        name=name,
        label=name,
        function=_OnTensors(code or function, takes_target=fits[1]),
        higher_is_better=declared is None or bool(declared),
        signature=f"{name}:{code.file_digest if code else source_digest(function)}",
        needs_target=not fits[0],
        bytes_per_pixel=_OWN_BYTES_PER_PIXEL,
        # A function in memory may depend on anything that the program holds.
        code_digest=code.digest if code else None,
    )


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        signature = inspect.signature(getattr(function, "forward", function))
    except ValueError:
        return count == 2
    with suppress(TypeError):
        return signature.bind(*range(count)) is not None
    return False


def _from_pyiqa(item: str) -> Metric:
    name = item[len(_PYIQA) :].lower()
    model = _pyiqa_model(name, "cpu")
    needs_target = model.metric_mode == "FR"
    return Metric(
        name=_PYIQA + name,
        label=f"{name.upper()} (pyiqa)",
        function=_OnTensors(partial(_run_pyiqa, name), needs_target),
        higher_is_better=not model.lower_better,
        signature=f"pyiqa-{name}:{version('pyiqa')}",
        needs_target=needs_target,
        bytes_per_pixel=_OWN_BYTES_PER_PIXEL,
    )


def _run_pyiqa(name: str, *images: Any) -> Any:
    from rsbench.common.images.tensors import current_device

    return _pyiqa_model(name, current_device())(*images)


@lru_cache(maxsize=16)
def _pyiqa_model(name: str, device: str) -> Any:
    try:
        import pyiqa
    except ImportError as error:
        raise InputError(
            f"{_PYIQA}{name} needs pyiqa, whose licence is non-commercial ({error}). Run: pip install pyiqa"
        ) from None
    import torch

    # It seeds PyTorch's generator for itself.
    with blaming(f"Making {_PYIQA}{name}"), torch.random.fork_rng(devices=()):
        return pyiqa.create_metric(choose("pyiqa metric", name, pyiqa.list_models()), device=device)
