"""`evaluate --explain`: why is this number not the paper's?"""

from tabulate import tabulate

from rsbench.images import read_image
from rsbench.loaders import Sample
from rsbench.parallel import parallel_map
from rsbench.scoring.mistakes import Symptoms, find_symptoms, name_mistakes
from rsbench.scoring.pairs import score_pair
from rsbench.scoring.protocols import GAUSSIAN, PROTOCOLS
from rsbench.scoring.result import PairScores, Result
from rsbench.scoring.scored_files import scored_predictions, scored_targets
from rsbench.scoring.stored import StoredFile, closing_archives
from rsbench.scoring.summaries import mean_scores
from rsbench.scoring.summary_text import format_score
from rsbench.spacing import evenly_spaced

SAMPLE_SIZE = 12


def explain(result: Result) -> str:
    """Score a sample of a result's files under every protocol, and look for the usual mistakes."""
    chosen, truth = evenly_spaced(result.images, SAMPLE_SIZE), scored_targets(result)
    with closing_archives():
        files = scored_predictions(result, "the result")
        pairs = [(files[image.id], truth.samples[image.id]) for image in chosen]
        scores, symptoms = zip(*parallel_map(_examine, pairs), strict=True)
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
    lines = [f"Likely mistake: {mistake}" for mistake in name_mistakes(symptoms)]
    if not lines:
        lines.append("None of the usual mistakes was found.")
    if all(one.is_input is None for one in symptoms):
        lines.append(
            "The inputs are not at hand, so it was not checked whether the predictions merely repeat them."
        )
    table = tabulate(rows, ["protocol", "PSNR", "SSIM", ""], disable_numparse=True)
    return "\n".join([f"{len(chosen)} of the images under every protocol:", "", table, "", *lines])


def _examine(pair: tuple[StoredFile, Sample]) -> tuple[dict[str, PairScores], Symptoms]:
    file, sample = pair
    prediction, target = file.decode(), read_image(sample.files["target"])
    metrics = ("psnr", "ssim") if min(target.shape[:2]) >= GAUSSIAN.min_side else ("psnr",)
    scores = {name: score_pair(prediction, target, protocol, metrics) for name, protocol in PROTOCOLS.items()}
    source = read_image(sample.files["input"]) if "input" in sample.files else None
    return scores, find_symptoms(prediction, target, source)
