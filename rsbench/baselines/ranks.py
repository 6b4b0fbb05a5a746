"""Sharing work among the processes that `torchrun` or `accelerate launch` starts."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from typing import Any

import torch
from torch import distributed

from rsbench.baselines.hardware import best_device

# One rank may wait while another scores a whole test set.
_PATIENCE = timedelta(hours=6)
_meetings = count()
_last_barrier: list[object] = []


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    own: int = 0
    count: int = 1

    @property
    def is_first(self) -> bool:
        return self.own == 0

    def gather(self, value: Any = None) -> list[Any]:
        """Every rank's value. It also makes each wait for the others."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
            if distributed.get_backend() != "nccl":
                _take_tensors_from_gloo()
        return values


def _take_tensors_from_gloo() -> None:
    """Gloo's threads may free a call's tensors after it has returned, and need the GIL to do so.

    That aborts a process that is exiting, and on an older PyTorch hangs one that is freeing its group.
    A barrier holds every call that they have not yet freed, so while it is kept they free none.
    """
    barrier: Any = distributed.barrier(async_op=True)
    barrier.wait()
    _last_barrier[:] = [barrier]


def rank_and_count() -> tuple[int, int]:
    """Of the program's own process group, or else as its launcher says."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


@contextmanager
def all_ranks() -> Iterator[Ranks]:
    """In the program's own process group, or in one that lasts only for the block."""
    (own, total), device = rank_and_count(), best_device()
    with ExitStack() as stack:
        if total > 1 and device.type == "cuda":
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
            stack.enter_context(torch.cuda.device(device))
        if total > 1 and not distributed.is_initialized():
            # The launcher's store outlives a group, so each has keys of its own.
            store = next(distributed.rendezvous("env://", timeout=_PATIENCE))[0]
            prefix = f"rsbench/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{next(_meetings)}"
            backend = "nccl" if device.type == "cuda" else "gloo"
            distributed.init_process_group(
                backend,
                store=distributed.PrefixStore(prefix, store),
                rank=own,
                world_size=total,
                timeout=_PATIENCE,
            )
            stack.callback(distributed.destroy_process_group)
        yield (ranks := Ranks(device, own, total))
        ranks.gather()
