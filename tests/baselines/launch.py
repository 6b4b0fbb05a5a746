"""Two processes on the CPU, as `torchrun` starts them."""

import os
import socket
import subprocess
import sys

import pytest


def torchrun(*words, folder=None):
    if os.name == "nt":
        pytest.skip("several ranks are tested only on Linux and macOS")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    environment = os.environ | {
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    done = subprocess.run(
        [sys.executable, *launch, *map(str, words)],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done
