"""`rsbench benchmark`: one method over several datasets, from weights to a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any

from rsbench.baselines.cost import count, size_text, time_passes
from rsbench.baselines.hardware import keep_freed_memory
from rsbench.baselines.prediction.inference import Restorer
from rsbench.baselines.prediction.inputs import find_inputs
from rsbench.baselines.prediction.predictor import Predictor
from rsbench.baselines.ranks import Ranks
from rsbench.baselines.weights.loading import load_model
from rsbench.common.files import StrPath, absolute, shell_command
from rsbench.common.ownership import check_folder
from rsbench.errors import InputError, attempt
from rsbench.leaderboard.boards.entries import load_results
from rsbench.leaderboard.paper.table import results_table
from rsbench.leaderboard.tables import render
from rsbench.loaders.locations import dataset_name
from rsbench.loaders.prediction_settings import SETTINGS_NAME
from rsbench.loaders.records import DATASETS
from rsbench.scoring.evaluation import build_result, check_method_details, kept_scores, score_all
from rsbench.scoring.predictions.intake import Intake, take_files
from rsbench.scoring.predictions.stored import StoredFile
from rsbench.scoring.result import Bits, Result, check_result_path
from rsbench.scoring.scorer import Pairing, Scored, Scorer, make_scorer
from rsbench.scoring.summaries import STAND_IN_NOTE, caveats, describe_data
from rsbench.scoring.targets import Targets, open_targets


def benchmark(
    weights: StrPath,
    datasets: Sequence[str],
    name: str,
    out: StrPath,
    ranks: Ranks,
    *,
    trained_on: str | None = None,
    model: str | None = None,
    network: Mapping[str, Any] | None = None,
    root: StrPath | None = None,
    split: str | None = None,
    protocol: str | None = None,
    metrics: str | None = None,
    tile: int | None = None,
    self_ensemble: bool = False,
    bfloat16: bool = False,
    local_pooling: bool = True,
    bits: int | None = None,
    allow_partial: bool = False,
) -> list[Path]:
    """Predict into `out/DATASET/`, and score into `out/DATASET.json`.

    Only the first rank gets the result files.
    """
    check_method_details(name, trained_on)
    # Hours of work must not end at a test set that turns out to be missing.
    plans = {}
    for dataset in datasets:
        own_root = root if dataset_name(dataset) in DATASETS else None
        truth = open_targets(dataset, split, own_root)
        inputs = find_inputs(None, dataset, split, own_root, bits)
        unpaired = truth.samples.keys() ^ {sample.id for sample in inputs.samples}
        if (truth.shortfall or unpaired) and not allow_partial:
            cause = truth.shortfall or f"{min(unpaired)} of {dataset} lacks its input or its target."
            raise InputError(f"{cause}\nTo score what is there, pass --allow-partial.")
        folder = absolute(out) / (truth.dataset.name if truth.dataset else "")
        if folder in plans:
            raise InputError(
                f"Two of --datasets are called {folder.name}. Give one another name, with `rsbench data add`."
            )
        check_folder(folder, (folder / SETTINGS_NAME).exists(), inputs.folders)
        check_result_path(_result_path(folder))
        plans[folder] = truth, inputs, make_scorer(truth, protocol, metrics)
    if not plans:
        raise InputError("--datasets is empty. Name some, with commas between them.")

    results, models, costs = [], {}, {}
    for folder, (truth, inputs, scorer) in plans.items():
        if inputs.has_lenses not in models:
            models[inputs.has_lenses] = load_model(
                weights, model, network, local_pooling=local_pooling, lenses=inputs.has_lenses
            )
        loaded = models[inputs.has_lenses]
        keep_freed_memory(inputs.pixels * loaded.network.bytes_per_pixel)
        restorer = Restorer(loaded.network.place(ranks.device), tile, self_ensemble, bfloat16)
        if ranks.is_first and inputs.has_lenses not in costs:
            costs[inputs.has_lenses] = count(loaded.network, ranks.device)
        score = partial(
            _score_saved,
            replace(scorer, bits=Bits(predictions=inputs.bits, targets=inputs.bits)),
            truth,
            folder,
        )
        predictor = Predictor(loaded, restorer, inputs, folder, ranks, {})
        fresh = predictor.run(then=score)
        if ranks.is_first:
            intake = take_files(folder, truth, scorer, allow_partial, (), bits or inputs.bits)
            journal = kept_scores(intake, truth)
            if journal:
                journal.entries |= {scored.id: scored for scored in fresh if scored}
            images = score_all(intake, journal, None, None, progress=False)
            result, path = build_result(images, intake, truth, name, trained_on), _result_path(folder)
            timing = _timing(predictor, result, path) or _timed_apart(restorer, ranks, intake)
            result.model_copy(update={"cost": costs[inputs.has_lenses].model_copy(update=timing)}).save(path)
            results.append(path)
    return results


def benchmark_text(files: Sequence[Path]) -> str:
    results = [result for _, result in load_results(files)]
    table = results_table(files, methods=())
    notes = [
        f"{describe_data(one)}: {note}" for one in results for note in caveats(one) if note != STAND_IN_NOTE
    ]
    following = shell_command("rsbench", "table", files[0].parent)
    closing = f"The result files are in {files[0].parent}. To set them among published scores: {following}"
    return "\n".join([render([table]), *notes, "", closing])


def _result_path(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.json")


def _timing(predictor: Predictor, result: Result, path: Path) -> dict[str, Any] | None:
    """That of the median image after the first, which warms up. A resumed run keeps the earlier figure."""
    if warm := predictor.passes[1:]:
        seconds, size = median_low(warm)
        return {"seconds": seconds, "timed_size": size_text(size)}
    earlier = attempt(Result.load, path)
    if (
        isinstance(earlier, Result)
        and earlier.cost
        and earlier.prediction_settings == result.prediction_settings
    ):
        return earlier.cost.model_dump(include={"seconds", "timed_size", "device"})
    return None


def _timed_apart(restorer: Restorer, ranks: Ranks, intake: Intake) -> dict[str, Any]:
    size = next(iter(intake.headers)).size
    return {"seconds": time_passes(restorer, ranks.device, size), "timed_size": size_text(size)}


def _score_saved(scorer: Scorer, truth: Targets, folder: Path, sample_id: str) -> Scored | None:
    """While the network runs on. The last pass then finds the score made, or names what is wrong."""
    if sample_id not in truth.samples:
        return None
    outcome = scorer(Pairing(truth.samples[sample_id], StoredFile(folder, f"{sample_id}.png")))
    return outcome if isinstance(outcome, Scored) else None
