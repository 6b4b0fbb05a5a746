"""rsbench leaves a program's global settings as it found them, and stays within its limits."""

import graphlib
import logging
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import pytest
import torch

import rsbench
from rsbench.baselines import Restorer, load_recipe, predict, train
from tests.trees import texture, write_pairs


def settings():
    with ThreadPoolExecutor(1) as pool:
        new_threads = pool.submit(torch.get_num_threads).result()
    flags = torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32, torch.is_grad_enabled()
    counts = cv2.getNumThreads(), torch.get_num_threads(), new_threads, logging.getLogger("imagecodecs").level
    return (
        flags,
        counts,
        torch.get_rng_state().tolist(),
        sys.path[:],
        dict(os.environ).keys() - {"TORCHINDUCTOR_CACHE_DIR"},
    )


@pytest.fixture
def three_threads():
    before = cv2.getNumThreads(), torch.get_num_threads()
    cv2.setNumThreads(3), torch.set_num_threads(3)
    yield
    cv2.setNumThreads(before[0]), torch.set_num_threads(before[1])


def test_training_and_predicting_change_nothing(tmp_path, three_threads):
    accelerate, data = (
        pytest.importorskip("accelerate"),
        write_pairs(tmp_path / "data", [("train", 4), ("val", 2)]),
    )
    with torch.no_grad():
        before = settings()
        train(load_recipe("srn", {"steps": 2, "crop": 16, "network.width": 2}), tmp_path / "run", data)
        predict(tmp_path / "run", tmp_path / "preds", root=data)
        assert settings() == before
    assert accelerate.Accelerator(mixed_precision="bf16", cpu=True).mixed_precision == "bf16"


def test_overlapping_evaluations_give_the_threads_back(tmp_path, three_threads):
    write_pairs(tmp_path)
    before, started, may_end = settings(), *([threading.Event() for _ in range(2)] for _ in range(2))

    def predictions(own):
        yield "000", texture(0)
        started[own].set()
        may_end[own].wait()

    with ThreadPoolExecutor(2) as pool:
        runs = []
        for own in range(2):
            runs.append(pool.submit(rsbench.evaluate, predictions(own), root=tmp_path, allow_partial=True))
            assert started[own].wait(60)
        for own in range(2):
            may_end[own].set()
            runs[own].result()
    assert settings() == before


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="needs PyTorch 2.9")
@pytest.mark.parametrize("chosen", ["tf32", "ieee"])
def test_float32_means_float32_whatever_the_program_chose(request, chosen):
    request.addfinalizer(lambda: setattr(torch.backends.cudnn.conv, "fp32_precision", "tf32"))
    torch.backends.cudnn.conv.fp32_precision = chosen
    seen, network = set(), torch.nn.Identity()
    network.register_forward_hook(lambda *_: seen.add(torch.backends.cudnn.conv.fp32_precision))
    (restorer := Restorer(network)).network.get_ready(torch.device("cpu"))
    seen.clear()
    restorer(texture(0))
    assert (seen, torch.backends.cudnn.conv.fp32_precision, network.training) == ({"ieee"}, chosen, True)


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")
def test_a_cap_on_the_address_space_counts():
    program = (
        "import resource; from rsbench.common.resources import available_memory;"
        "resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)); print(available_memory())"
    )
    assert 0 < int(subprocess.check_output([sys.executable, "-c", program])) < 10**9


def test_work_that_cannot_fit_is_refused_at_once(cli, tmp_path, monkeypatch):
    write_pairs(tmp_path / "data", [("test", 101)])
    assert (
        "the limit is 1,000,000"
        in cli("synth", "images", "data/test/target", "--out", "out", "--copies", 10_000).err
    )
    monkeypatch.setattr("rsbench.common.resources.available_memory", lambda: 50_000)
    for command in (
        "synth images data/test/target/000.png --out out",
        "evaluate --preds data/test/input --root data",
    ):
        assert "GB of memory" in cli(*command.split()).err
    assert not (tmp_path / "out").exists()


def test_no_import_runs_in_a_circle():
    graph = pytest.importorskip("grimp").build_graph(
        "rsbench", cache_dir=None, exclude_type_checking_imports=True
    )
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 150
