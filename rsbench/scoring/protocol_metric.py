"""`rsbench.ProtocolMetric`: the official numbers as a torchmetrics metric."""

from typing import Any

import torch
from torch import Tensor, distributed
from torchmetrics import Metric
from torchmetrics.utilities.distributed import gather_all_tensors

from rsbench.common.files import digest_of
from rsbench.common.parallel import parallel_map
from rsbench.errors import InputError, counted
from rsbench.scoring.in_memory import as_saved, score_levels, scorer_for
from rsbench.scoring.metrics import METRICS
from rsbench.scoring.metrics.choosing import Choice

# Sums are whole numbers, in several digits of 32 bits. Frameworks cast a module's floats to the precision
# of training, and MPS has no float64; whole numbers stay exact everywhere.
_DIGIT_BITS, _DIGITS, _UNIT = 32, 6, 2**64


class ProtocolMetric(Metric):
    """The mean over images of `rsbench.score`, across ranks too. The scoring itself runs on the CPU."""

    is_differentiable = False
    full_state_update = False
    count: Tensor

    def __init__(
        self,
        protocol: str = "rsblur",
        metrics: Choice = ("psnr", "ssim"),
        *,
        bits: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**{"dist_sync_fn": _gather} | options)
        self._scorer, self._bits = scorer_for(protocol, metrics), bits
        # A MetricCollection merges metrics whose states have the same names and, at first, the same values.
        own = [id(self) for metric in self._scorer.metrics if metric.name not in METRICS]
        self._sums = f"sums_{digest_of(self._scorer.signature, bits, own)}"
        self.add_state(self._sums, torch.zeros(len(self._scorer.metrics), _DIGITS, dtype=torch.int64), "sum")
        self.add_state("count", torch.tensor(0), "sum")

    def update(self, predictions: Any, targets: Any) -> None:
        """Two batches, or two lists of images."""
        if getattr(targets, "ndim", 4) == 3:
            predictions, targets = [predictions], [targets]
        if len(predictions) != len(targets):
            raise InputError(
                f"The batch has {counted(len(predictions), 'prediction')} and "
                f"{counted(len(targets), 'target')}. Give each prediction its target."
            )
        # A copy off the GPU belongs on the caller's thread, which has the caller's stream.
        pairs = (as_saved(*pair, self._bits) for pair in zip(predictions, targets, strict=True))
        for scores in parallel_map(lambda pair: score_levels(self._scorer, *pair), pairs):
            sums = getattr(self, self._sums)
            digits = [_to_digits(metric.capped(scores[metric.name])) for metric in self._scorer.metrics]
            setattr(self, self._sums, sums + sums.new_tensor(digits))
            self.count = self.count + 1

    def set_dtype(self, dst_type: Any) -> "ProtocolMetric":
        return self

    def compute(self) -> dict[str, Tensor]:
        dtype = torch.float32 if torch.backends.mps.is_available() else torch.float64
        totals = map(_from_digits, getattr(self, self._sums).tolist())
        return {
            metric.name: torch.tensor(total, dtype=dtype, device=self.count.device) / self.count
            for metric, total in zip(self._scorer.metrics, totals, strict=True)
        }


def _to_digits(value: float) -> list[int]:
    """The lowest first. The highest has the sign."""
    shifted = [round(value * _UNIT) >> (_DIGIT_BITS * place) for place in range(_DIGITS)]
    return [*(digit % 2**_DIGIT_BITS for digit in shifted[:-1]), shifted[-1]]


def _from_digits(digits: list[int]) -> float:
    return sum(digit << (_DIGIT_BITS * place) for place, digit in enumerate(digits)) / _UNIT


def _gather(state: Tensor, group: Any = None) -> list[Tensor]:
    """NCCL sends only from a GPU, wherever the metric is."""
    backend = str(distributed.get_backend(group))
    sent = (
        state.cpu()
        if "gloo" in backend
        else state.cuda()
        if "nccl" in backend and not state.is_cuda
        else state
    )
    return [part.to(state.device) for part in gather_all_tensors(sent, group)]
