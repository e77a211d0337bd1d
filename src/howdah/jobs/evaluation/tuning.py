"""Choosing hyperparameters on a validation split, by a fixed series of moves from given ones."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import polars as pl

from howdah.core.errors import DataError
from howdah.core.messages import Message, OptionRef, format_count
from howdah.core.options import ListMode, ListOptions, ModelOptions, SplitName
from howdah.core.progress import logger, track_stage, use_progress_listener
from howdah.core.sparse import Array
from howdah.data.interactions import Interactions
from howdah.data.protocols import Engine
from howdah.jobs.evaluation.folds import (
    Fold,
    SplitPlan,
    choose_fold_count,
    choose_split_name,
    generate_folds,
)
from howdah.jobs.evaluation.ground_truth import Task
from howdah.jobs.evaluation.metrics import compute_standard_error, measure_model, pool_metrics
from howdah.models.algorithms import ALGORITHMS
from howdah.models.algorithms.base import FitCache, TuningMove
from howdah.models.model import train_model

_MAX_USERS = 30_000
_MIN_USERS_FOR_TIME_SPLIT = 200
_DEFAULT_MODE = ListOptions().mode
# In standard errors of the paired difference: the gain that one move needs, and all moves together.
# The best of ten trials that differ only by chance passes the second about one time in twenty.
_MOVE_THRESHOLD, _TOTAL_THRESHOLD = 0.5, 2.5


def tune_options(
    engine: Engine,
    log: Interactions,
    initial: ModelOptions,
    fixed_names: Collection[str] = (),
    mode: ListMode = _DEFAULT_MODE,
    *,
    split_name: SplitName | None = None,
    liked_from: float | None = None,
    seed: int = 0,
    n: int = ListOptions.n,
) -> ModelOptions:
    """Return the options that score best on rows held out of `log`. `fixed_names` do not change."""
    task = Task.from_options(initial, mode, liked_from, seed).for_validation(_MAX_USERS)
    try:
        folds, small_folds = _split_for_validation(engine, log, split_name, task)
    except DataError as error:
        logger.warning(Message("Cannot tune, so the options stay as they are. ", error.message))
        return initial
    if initial.dislike_below is not None:
        fixed_names = [*fixed_names, "binary"]
    list_options, train = task.create_list_options(n), folds[-1].split.train
    trials, best = _Trials(folds, list_options), initial
    moves = list(ALGORITHMS[initial.model].generate_tuning_moves(train, train.times is not None))
    with track_stage("Tuning", len(moves)) as report_progress, use_progress_listener(None):
        for move in moves:
            best = _apply_move(trials, best, move, fixed_names)
            report_progress(1)
    before, after = trials.compute_ndcg(initial), trials.compute_ndcg(best)
    summary = (
        f"Tried {format_count(trials.count, 'setting')} on {format_count(len(before), 'user')}"
    )
    is_better = _is_improvement(after, before, _TOTAL_THRESHOLD)
    if is_better and small_folds:  # a gain on a random split may be a loss on later rows
        check = _Trials(small_folds, list_options)
        is_better = bool(check.compute_ndcg(best).mean() >= check.compute_ndcg(initial).mean())
    if not is_better:
        logger.warning(f"{summary}: none is clearly better, so no option is needed.")
        return initial
    logger.warning(
        Message(
            t"{summary}: nDCG@{n} rose from {before.mean():.4f} to {after.mean():.4f}. Next time, "
            t"instead of {OptionRef('tune', True)}, pass: {best.list_changes()}"
        )
    )
    return best


def _split_for_validation(
    engine: Engine, log: Interactions, name: SplitName | None, task: Task
) -> tuple[list[Fold], list[Fold]]:
    """Return the folds to tune on, and any time folds that have too few users for that."""
    name = name or choose_split_name(log)
    if name != "time":
        return list(generate_folds(engine, log, SplitPlan(name), task)), []
    folds: list[Fold] = []
    for fold_count in sorted({1, choose_fold_count(log)}):
        with suppress(DataError):
            folds = list(generate_folds(engine, log, SplitPlan("time", fold_count), task))
        if (
            folds
            and pl.concat(f.truth.users for f in folds).n_unique() >= _MIN_USERS_FOR_TIME_SPLIT
        ):
            return folds, []
    plan = SplitPlan("last" if task.needs_times else "random")
    return list(generate_folds(engine, log, plan, task)), folds


def _apply_move(
    trials: _Trials, initial: ModelOptions, move: TuningMove, fixed_names: Collection[str]
) -> ModelOptions:
    best = initial
    for path in move:
        for changes in path:
            candidate = replace(best, **{k: v for k, v in changes.items() if k not in fixed_names})
            scores = trials.compute_ndcg(candidate), trials.compute_ndcg(best)
            if not _is_improvement(*scores, _MOVE_THRESHOLD):
                break
            best = candidate
        if best != initial:
            break
    return best


def _is_improvement(after: Array, before: Array, threshold: float) -> bool:
    return bool((after - before).mean() > threshold * compute_standard_error(after - before))


class _Trials:
    def __init__(self, folds: list[Fold], list_options: ListOptions) -> None:
        self._folds, self._list_options = [(fold, FitCache()) for fold in folds], list_options
        self._scores: dict[ModelOptions, Array] = {}

    @property
    def count(self) -> int:
        return len(self._scores)

    def compute_ndcg(self, options: ModelOptions) -> Array:
        if options not in self._scores:
            modes, metrics = [self._list_options.mode], []
            for fold, cache in self._folds:
                model = train_model(fold.log, options, cache=cache, modes=modes)
                metrics.append(measure_model(model, fold.truth, self._list_options))
            self._scores[options] = pool_metrics(metrics).get_values("ndcg")
        return self._scores[options]
