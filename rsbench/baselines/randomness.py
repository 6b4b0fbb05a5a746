"""The global generators that a user's network may draw from: PyTorch's, NumPy's and Python's."""

# ruff: noqa: NPY002

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch

from rsbench.common.files import digest_of
from rsbench.common.images.identity import pixel_digest
from rsbench.common.images.levels import Pixels
from rsbench.common.user_code import one_at_a_time


def seed_for(seed: int, image: Pixels) -> int:
    """So that a picture comes out the same whatever its name, its turn and its rank."""
    return int(digest_of(seed, pixel_digest(image))[:15], 16)


def seed_all(seed: int, device: torch.device) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def own_randomness(device: torch.device) -> Iterator[None]:
    """Afterwards the caller's random numbers carry on from where they were."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        if device.type in ("cuda", "mps"):
            module = torch.get_device_module(device)
            stack.callback(module.set_rng_state, module.get_rng_state(device), device)
        yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    with one_at_a_time, own_randomness(device):
        seed_all(seed, device)
        yield
