"""The sets of weights within one file, and the one rule for choosing among them.

Training puts dictionaries and name prefixes around a network's state, and may keep a discriminator and a
moving average beside it. Of the sets that fit the network, the average is taken. Any other choice is the
user's, as `FILE#KEY`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rsbench.common.progress import notify
from rsbench.errors import InputError

_WRAPPERS = re.compile(r"^(module\.)+|(?<![^.])(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
_AVERAGED = re.compile(r"(?<![a-z])(ema|swa|avg|averaged?)(?![a-z])|EMA|Ema(?![a-z])")
_DEEPEST = 5
STRAYS = re.compile(r"(^|\.)(total_ops|total_params|n_averaged)$")
"""What profilers and weight averaging leave in a network's state."""
HELPERS = re.compile(r"(?i)^(\w*(loss|criterion|perceptual|vgg|lpips|discriminator)\w*|net_?d|disc|critic)\.")
"""Networks that training keeps beside the one that it trains."""


@dataclass(frozen=True)
class Part:
    key: str
    """The names that lead to it, with dots between them; empty for the whole file."""
    tensors: Mapping[str, Any]

    @property
    def is_averaged(self) -> bool:
        # ema-pytorch keeps the network that is being trained inside its average.
        return bool(_AVERAGED.search(self.key)) and "online" not in self.key


def parts_of(content: Mapping[Any, Any], path: Path, key: str | None = None) -> list[Part]:
    """The largest first. With a `key`, only that one and those within it."""
    parts = sorted(_parts(content, ()), key=lambda part: -len(part.tensors))
    if key is None:
        return parts or [Part("", {})]
    if not (named := [part for part in parts if f"{part.key}.".startswith(f"{key}.")]):
        keys = ", ".join([part.key for part in parts if part.key][:6]) or "no names"
        raise InputError(f"{path} has no weights under {key!r}. Its largest sets are under {keys}.")
    return named


def preferred(fitting: Sequence[Part]) -> list[Part]:
    """Of sets that fit equally well, the averaged ones if there are any; and no two alike."""
    distinct: list[Part] = []
    for part in [part for part in fitting if part.is_averaged] or fitting:
        if not any(_are_equal(part, other) for other in distinct):
            distinct.append(part)
    return distinct


def choose_part(fitting: Sequence[Part], parts: Sequence[Part], path: Path) -> Part:
    chosen, *rivals = preferred(fitting)
    if rivals:
        keys = " and ".join(part.key or "its top" for part in (chosen, *rivals))
        raise InputError(
            f"{path} holds different weights for this network, under {keys}. Name those to use, as in "
            f"{path.name}#{chosen.key or rivals[0].key}"
        )
    if chosen.is_averaged and (plain := next((p.key for p in fitting if not p.is_averaged), None)):
        notify(f"{path.name}: using the averaged weights, {chosen.key}. For the others: {path.name}#{plain}")
    beside = [p.key for p in parts if p.is_averaged and not p.key.startswith(f"{chosen.key}.".lstrip("."))]
    if beside and not chosen.is_averaged:
        notify(f"{path.name}: using {chosen.key}, as {beside[0]} does not fit the network whole.")
    return chosen


def plain_name(name: str) -> str:
    """Twice, since either of `module.` and `_orig_mod.` may come first."""
    return _WRAPPERS.sub("", _WRAPPERS.sub("", name))


def _parts(content: Mapping[Any, Any], keys: tuple[str, ...]) -> Iterator[Part]:
    named = {name: value for name, value in content.items() if isinstance(name, str)}
    tensors = {
        plain_name(name): value
        for name, value in named.items()
        if (isinstance(value, Tensor | np.ndarray) or name.endswith("_extra_state"))
        and not STRAYS.search(name)
    }
    if tensors:
        yield Part(".".join(keys), tensors)
        yield from _under_prefixes(tensors, keys)
    for name, value in named.items():
        is_weights = "optim" not in name.lower() and not name.endswith("_extra_state")
        if isinstance(value, Mapping) and is_weights and len(keys) < _DEEPEST:
            yield from _parts(value, (*keys, name))


def _under_prefixes(tensors: Mapping[str, Any], keys: tuple[str, ...]) -> Iterator[Part]:
    """Only a prefix that has much of the file is searched further: one layer is not a network."""
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, value in tensors.items():
        prefix, dot, rest = name.partition(".")
        if dot and not prefix.isdecimal():
            groups[prefix][plain_name(rest)] = value
    for prefix, inside in groups.items():
        yield Part(".".join((*keys, prefix)), inside)
        if 4 * len(inside) >= len(tensors) and len(keys) < _DEEPEST:
            yield from _under_prefixes(inside, (*keys, prefix))


def _are_equal(first: Part, second: Part) -> bool:
    return first.tensors.keys() == second.tensors.keys() and all(
        torch.equal(value, second.tensors[name])
        for name, value in first.tensors.items()
        if isinstance(value, Tensor) and isinstance(second.tensors[name], Tensor)
    )
