"""One worker's job: from the files of one sample to its scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import xxhash

import rsbench
from rsbench.common.files import digest_of
from rsbench.common.images.files import decode_image, decode_mask, read_bytes
from rsbench.common.images.identity import picture_digests, pixel_digest
from rsbench.common.images.levels import Pixels, quantize
from rsbench.common.journal import JournalEntry
from rsbench.errors import InputError
from rsbench.loaders import Sample
from rsbench.loaders.finding.own_pairs import DESCRIPTION_NAME
from rsbench.scoring.jit import SCORING_DIGEST
from rsbench.scoring.metrics import METRICS
from rsbench.scoring.metrics.choosing import Choice, choose_metrics
from rsbench.scoring.metrics.record import Metric, Options
from rsbench.scoring.pairs import MetricError, score_pair
from rsbench.scoring.predictions.stored import StoredFile
from rsbench.scoring.protocols import PROTOCOLS, WITHOUT_TARGETS, Protocol, get_protocol
from rsbench.scoring.result import Bits, PairScores
from rsbench.scoring.targets import Targets

_JPEG_START = b"\xff\xd8"
_BYTES_PER_PIXEL = 45


class Scored(JournalEntry):
    target_digest: str | None
    scores: PairScores
    pictures: list[str] = []
    """The target's, from `picture_digests`."""


@dataclass(frozen=True)
class Pairing:
    sample: Sample
    prediction: StoredFile | Pixels
    earlier: Scored | None = None


@dataclass(frozen=True)
class Scorer:
    protocol: Protocol
    metrics: tuple[Metric, ...]
    bits: Bits = field(default_factory=Bits)

    @cached_property
    def signature(self) -> str:
        names = ",".join(metric.name for metric in self.metrics)
        bits = [f"{side}-bits:{count}" for side, count in self.bits if count]
        own = (metric.signature for metric in self.metrics if metric.signature)
        return "|".join([self.protocol.signature, f"metrics:{names}", *own, *bits])

    def check_size(self, size: Sequence[int], name: object) -> None:
        for metric in self.metrics:
            if min(size) < (least := metric.min_side or self.protocol.window.min_side):
                raise InputError(
                    f"{name}: {size[1]}x{size[0]}, and for {metric.name} images need {least} pixels a side. "
                    "Use larger images, or other `metrics`."
                )

    def memory_needed(self, pixels: int) -> int:
        return pixels * (_BYTES_PER_PIXEL + max(metric.bytes_per_pixel for metric in self.metrics))

    def __call__(self, job: Pairing) -> Scored | InputError:
        """A bad file is returned, so that one run lists them all. A bad metric stops the run."""
        try:
            return self._score(job)
        except MetricError:
            raise
        except InputError as error:
            return InputError(str(error))

    def _score(self, job: Pairing) -> Scored:
        files, prediction = job.sample.files, job.prediction
        target_data, mask_data = (
            read_bytes(files[role]) if role in files else b"" for role in ("target", "alpha")
        )
        prediction_data = prediction.read() if isinstance(prediction, StoredFile) else b""
        digests = map(xxhash.xxh3_128_hexdigest, (prediction_data, target_data, mask_data))
        code = rsbench.__version__, SCORING_DIGEST, *(metric.code_digest for metric in self.metrics)
        key = digest_of(code, self.signature, *digests)
        if job.earlier and job.earlier.key == key:
            return job.earlier
        target = decode_image(target_data, files["target"], self.bits.targets) if "target" in files else None
        if isinstance(prediction, StoredFile):
            prediction = decode_image(prediction_data, prediction, self.bits.predictions)
        elif prediction.dtype.kind == "f":
            # Published scores are of saved files, so round as saving would.
            prediction = quantize(prediction) if target is None else quantize(prediction, target.dtype.type)
        foreground = decode_mask(mask_data, files["alpha"]) >= 0.5 if mask_data else None
        # The kernels do not check bounds, and a file may have changed since its header was read.
        if any(
            image is not None and image.shape[:2] != prediction.shape[:2] for image in (target, foreground)
        ):
            raise InputError(f"{job.sample.id}: its files differ in size. Score again once they are final.")
        scores = score_pair(prediction, target, self.protocol, self.metrics, foreground, job.sample.id)
        return Scored(
            id=job.sample.id,
            key=key,
            target_digest=_target_digest(target_data, target),
            scores=scores,
            pictures=[] if target is None else picture_digests([target]),
        )


def make_scorer(
    truth: Targets | None, protocol: str | None, metrics: Choice | None, options: Options | None = None
) -> Scorer:
    """The dataset's protocol and metrics unless others are named. An LPIPS option asks for LPIPS."""
    options, dataset = options or Options(), truth and truth.dataset
    if truth is None:
        return Scorer(WITHOUT_TARGETS, _needing_no_target(metrics, options))
    if dataset and not protocol and dataset.protocol not in PROTOCOLS:
        raise InputError(
            f"{dataset.name} is described with the protocol {dataset.protocol!r}, which does not exist. In "
            f"its {DESCRIPTION_NAME}, or with `rsbench data add`, name one of: {', '.join(PROTOCOLS)}."
        )
    recipe = get_protocol(protocol or (dataset.protocol if dataset else "plain"))
    if metrics is None:
        usual = dataset.metrics if dataset else ("psnr", "ssim")
        metrics = (*usual, "lpips") if options.lpips_net or options.lpips_weights else usual
    return Scorer(recipe, choose_metrics(metrics, options))


def _needing_no_target(choice: Choice | None, options: Options) -> tuple[Metric, ...]:
    choice = choice or [name for name, metric in METRICS.items() if not metric.needs_target]
    metrics = choose_metrics(choice, options) if choice else ()
    if (needy := [metric.name for metric in metrics if metric.needs_target]) or not metrics:
        cause = f"{', '.join(needy)} cannot score without targets" if needy else "No metric was named"
        raise InputError(
            f"{cause}. With `no_targets=True`, give `metrics` some that need none: pyiqa:niqe, pyiqa:musiq, "
            "or path/to/file.py:function for a function of the prediction alone."
        )
    return metrics


def _target_digest(data: bytes, pixels: Pixels | None) -> str | None:
    """By pixels, so that a repack agrees with the original; JPEG by bytes, since decoders differ."""
    if pixels is None:
        return None
    return xxhash.xxh3_64_hexdigest(data) if data.startswith(_JPEG_START) else pixel_digest(pixels)
