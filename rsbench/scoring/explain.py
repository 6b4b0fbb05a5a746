"""`evaluate --explain`: why is this number not the paper's?"""

from pathlib import Path

from tabulate import tabulate

from rsbench.images import read_image
from rsbench.loaders import Sample
from rsbench.parallel import parallel_map
from rsbench.scoring.mistakes import Symptoms, find_symptoms, name_mistakes
from rsbench.scoring.pairs import score_pair
from rsbench.scoring.protocols import GAUSSIAN, PROTOCOLS
from rsbench.scoring.result import PairScores, Result, mean_scores
from rsbench.scoring.stored import StoredFile, close_archives, list_stored
from rsbench.scoring.summary_text import format_score
from rsbench.scoring.targets import open_targets

SAMPLE_SIZE = 12


def explain(result: Result) -> str:
    """Score a sample of a result's files under every protocol, and look for the usual mistakes."""
    sources = result.sources
    truth = open_targets(result.dataset, result.split, sources.root, sources.targets)
    count = min(SAMPLE_SIZE, len(result.images))
    chosen = [result.images[index * len(result.images) // count] for index in range(count)]
    try:
        stored = {file.name: file for file in list_stored(Path(sources.preds or ""))[0]}
        pairs = [(stored[image.prediction or ""], truth.samples[image.id]) for image in chosen]
        scores, symptoms = zip(*parallel_map(_examine, pairs), strict=True)
    finally:
        close_archives()
    means = {name: mean_scores([one[name] for one in scores]) for name in PROTOCOLS}
    rows = [
        [
            f"{name} (used)" if name == result.protocol else name,
            format_score("psnr", means[name].psnr),
            format_score("ssim", means[name].ssim),
            protocol.description,
        ]
        for name, protocol in PROTOCOLS.items()
    ]
    mistakes = name_mistakes(symptoms)
    lines = [f"Likely mistake: {mistake}" for mistake in mistakes] or [
        "None of the usual mistakes was found."
    ]
    if all(one.is_input is None for one in symptoms):
        lines.append(
            "The inputs are not at hand, so it was not checked whether the predictions merely repeat them."
        )
    table = tabulate(rows, ["protocol", "PSNR", "SSIM", ""], disable_numparse=True)
    return "\n".join([f"{count} of the images under every protocol:", "", table, "", *lines])


def _examine(pair: tuple[StoredFile, Sample]) -> tuple[dict[str, PairScores], Symptoms]:
    file, sample = pair
    prediction, target = file.decode(), read_image(sample.files["target"])
    metrics = ("psnr", "ssim") if min(target.shape[:2]) >= GAUSSIAN.min_side else ("psnr",)
    scores = {name: score_pair(prediction, target, protocol, metrics) for name, protocol in PROTOCOLS.items()}
    source = read_image(sample.files["input"]) if "input" in sample.files else None
    return scores, find_symptoms(prediction, target, source)
