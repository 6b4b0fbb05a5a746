from tests.baselines.launch import torchrun

WATCHED_GATHERS = """
import sys, threading, time, weakref
from torch.distributed import distributed_c10d
from rsbench.baselines.ranks import all_ranks

sent, late, has_returned = [], [], False

def freed():
    if has_returned and threading.current_thread() is not threading.main_thread():
        late.append(1)

def watched(outputs, tensor, all_gather=distributed_c10d.all_gather, **options):
    sent.append(weakref.finalize(tensor, freed))
    return all_gather(outputs, tensor, **options)

distributed_c10d.all_gather = watched
# Another thread now gets the GIL only when this one waits.
sys.setswitchinterval(1)
with all_ranks() as ranks:
    for _ in range(200):
        has_returned = False
        assert ranks.gather(ranks.own) == [0, 1]
        has_returned = True
        time.sleep(0.002)
    has_returned = False
assert sent, "No tensor was watched."
assert not late, f"Gloo freed {len(late)} tensors late."
assert sum(tensor.alive for tensor in sent) < 50, "Tensors pile up."
"""


def test_gloo_frees_no_tensor_after_a_gather_has_returned(tmp_path):
    """A process that ends just then is aborted, or hangs."""
    (tmp_path / "gathers.py").write_text(WATCHED_GATHERS)
    torchrun("gathers.py", folder=tmp_path)
