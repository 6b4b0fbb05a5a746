"""Running a network as fast as the device allows."""

import ctypes
import os
import platform
import time
from collections.abc import Callable

import torch
from torch import Tensor

from rsbench.baselines.networks.base import Context
from rsbench.common.resources import available_memory
from rsbench.errors import Output, counted

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_HEADROOM = 6


def best_device() -> torch.device:
    return torch.device(
        "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    )


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type != "cpu":
        return f"{device.type} ({platform.machine()})"
    from llvmlite.binding import get_host_cpu_name

    return f"cpu ({platform.machine()} {get_host_cpu_name()}, {counted(torch.get_num_threads(), 'thread')})"


def wait_for(device: torch.device) -> None:
    if device.type != "cpu":
        torch.get_device_module(device).synchronize()


def timed(device: torch.device, work: Callable[[], Output]) -> tuple[Output, float]:
    """With the seconds it took, not counting what the device had queued before."""
    wait_for(device)
    start = time.perf_counter()
    output = work()
    wait_for(device)
    return output, time.perf_counter() - start


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 would be slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    from llvmlite.binding import get_host_cpu_features

    is_capped = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper().startswith(("AVX2", "SSE"))
    return device.type == "cpu" and not is_capped and bool(get_host_cpu_features().get("avx512bf16"))


def keep_freed_memory(peak_bytes: int) -> None:
    """Have glibc reuse each layer's freed tensors, instead of mapping and zeroing new pages for the next.

    It lasts for the life of the process. The gaps that it leaves can double the peak, so it is done only
    where memory is plentiful.
    """
    if platform.libc_ver()[0] == "glibc" and _HEADROOM * peak_bytes < available_memory():
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, -1)
        mallopt(_M_MMAP_MAX, 0)


def run_network(network: torch.nn.Module, image: Tensor, context: Context, bfloat16: bool) -> list[Tensor]:
    with torch.autocast("cpu" if image.is_meta else image.device.type, torch.bfloat16, enabled=bfloat16):
        return [output.float() for output in network(image, context)]
