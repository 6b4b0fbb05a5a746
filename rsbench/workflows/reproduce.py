"""`rsbench reproduce`: a recipe through training, prediction and scoring."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tabulate import tabulate

from rsbench.baselines.prediction.inputs import find_inputs
from rsbench.baselines.prediction.predictor import check_output, predict
from rsbench.baselines.ranks import Ranks
from rsbench.baselines.training.losses import WITH_VGG
from rsbench.baselines.training.recipe import RUNTIME_KEYS, Recipe, Test, load_recipe
from rsbench.baselines.training.trainer import Trainer
from rsbench.baselines.training.training_set import refuse_overlap
from rsbench.common.files import StrPath, absolute
from rsbench.errors import InputError
from rsbench.loaders import get_dataset
from rsbench.loaders.finding.discovery import own_folders
from rsbench.loaders.finding.generated import is_generated
from rsbench.scoring.evaluation import Evaluation, ScoringSettings
from rsbench.scoring.metrics import METRICS
from rsbench.scoring.result import Result, Scores, check_result_path
from rsbench.scoring.summaries import caveats, describe_data
from rsbench.scoring.targets import open_targets


def reproduce(
    recipe_file: StrPath,
    out: StrPath,
    root: StrPath | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    ranks: Ranks,
    scoring: ScoringSettings,
    tune_allocator: bool = False,
) -> str:
    """Return the measured scores beside the published ones. Every stage resumes."""
    recipe, folder = load_recipe(recipe_file, changes), absolute(out)
    if not recipe.tests:
        raise InputError(
            f"{recipe_file} names no published score. Give a file from baselines/, or add [[tests]]."
        )
    if recipe.loss == WITH_VGG and not recipe.init:
        raise InputError(f"{recipe_file} fine-tunes. Train on BETD first, and pass `init=THAT_RUN_DIR`.")
    trainer = Trainer(recipe, folder / "run", root, ranks, scoring.workers)
    # Days of training must not end at a test set that turns out to be missing.
    plans = []
    for test in recipe.tests:
        test_root, predictions = _root_for(test, recipe, root), folder / f"predictions-{test.dataset}"
        check_result_path(folder / f"{test.dataset}.json")
        truth = open_targets(test.dataset, test.split, test_root)
        split = truth.split if truth.dataset and truth.dataset.name != test.dataset else test.split
        if truth.shortfall and not scoring.allow_partial:
            raise InputError(f"{truth.shortfall}\nTo score what is there, pass `allow_partial=True`.")
        check_output(predictions, find_inputs(None, test.dataset, split, test_root))
        evaluation = Evaluation(truth, replace(scoring, protocol=test.protocol))
        refuse_overlap(trainer.data, truth.samples.values(), f"{test.dataset} {truth.split}")
        plans.append((test, split, test_root, predictions, evaluation))
    run = trainer.run()
    departures = _departures(load_recipe(recipe_file), recipe)
    departures += [] if trainer.has_whole_dataset else [f"trained on {run.trained_on}"]
    sections = []
    for test, split, test_root, predictions, evaluation in plans:
        predict(
            folder / "run",
            predictions,
            dataset=test.dataset,
            split=split,
            root=test_root,
            workers=scoring.workers,
            tune_allocator=tune_allocator,
            ranks=ranks,
        )
        if ranks.is_first:
            (result := evaluation.run(predictions)).save(folder / f"{test.dataset}.json")
            sections.append(_side_by_side(test, result, departures))
    return "\n\n".join(sections)


def _root_for(test: Test, recipe: Recipe, root: StrPath | None) -> Path | None:
    """`--root` is the training set's. It serves another test set only if that lies in it or beside it."""
    if root is None or test.dataset == recipe.dataset or is_generated(absolute(root)):
        return None if root is None else absolute(root)
    places = (absolute(root), absolute(root).parent)
    return next((place for place in places if own_folders(get_dataset(test.dataset), place)), None)


def _departures(written: Recipe, used: Recipe) -> list[str]:
    neutral = {*RUNTIME_KEYS, "seed", "precision", "init", "vgg_weights"}
    changed = [key for key, value in written if key not in neutral and value != getattr(used, key)]
    return [f"changed {', '.join(changed)}"] if changed else []


def _side_by_side(test: Test, result: Result, departures: Sequence[str]) -> str:
    rows = [
        [
            subset,
            METRICS[name].label,
            METRICS[name].format(result.summary.get(subset, Scores()).get(name)),
            METRICS[name].format(reported),
        ]
        for subset, scores in test.published.items()
        for name, reported in scores.by_metric.items()
        if name in METRICS
    ]
    table = tabulate(rows, ["subset", "metric", "measured", "published"], disable_numparse=True)
    if result.dataset != test.dataset or result.split != "test":
        departures = [*departures, f"scored on {describe_data(result)}, which the published figures were not"]
    notes = [f"Not a reproduction: {'; '.join(departures)}."] if departures else []
    heading = f"{describe_data(result)}, protocol {result.protocol}. Published: as reported in {test.source}."
    return "\n".join([heading, "", table, "", *caveats(result), *notes]).rstrip()
