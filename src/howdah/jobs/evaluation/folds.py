"""Choosing how a log is split, and building its folds one at a time."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from howdah.core.errors import DataError, UsageError
from howdah.core.messages import OptionRef, quote_text
from howdah.core.options import ModelOptions, SplitName
from howdah.core.sparse import Array
from howdah.data.interactions import Interactions
from howdah.data.log_loader import PartitionedLog
from howdah.data.protocols import Engine
from howdah.data.splits import (
    Split,
    choose_split_times,
    split_by_item,
    split_by_last_step,
    split_by_time,
    split_by_user,
)
from howdah.data.times import find_time_range
from howdah.io.timestamps import infer_numeric_time_format, parse_timestamps
from howdah.jobs.evaluation.ground_truth import (
    EmptyTruthError,
    GroundTruth,
    Task,
    build_ground_truth,
    mark_target_events,
)
from howdah.models.weighting import Weighting, fit_weighting

DEFAULT_FOLD_COUNT = 4
_MAX_ROWS_TIMES_FOLDS = 4_000_000


class SplitPlan(NamedTuple):
    name: SplitName | Literal["test"]
    fold_count: int = 1
    date: str | None = None  # of a time split with one fold
    test: Interactions | None = None

    @property
    def ignores_times(self) -> bool:
        return self.name in ("random", "new-items")


class Fold(NamedTuple):
    log: PartitionedLog  # the training part
    split: Split
    weighting: Weighting  # which decides what a dislike is, whatever the model
    truth: GroundTruth
    start_time: float | None


def choose_split_name(log: Interactions) -> SplitName:
    times = log.rows.times
    if times is None or not np.fmin.reduce(times) < np.fmax.reduce(times):
        return "random"
    return "last-step" if log.metadata.has_positions else "time"


def choose_fold_count(log: Interactions) -> int:
    return min(max(_MAX_ROWS_TIMES_FOLDS // len(log.rows), 1), DEFAULT_FOLD_COUNT)


def generate_folds(
    engine: Engine, log: Interactions, plan: SplitPlan, task: Task
) -> Iterator[Fold]:
    """Skip a fold that has nothing to predict, unless all are such."""
    errors, is_empty = [], True
    for parts, start_time in _generate_splits(engine, log, plan, task):
        # With the times, a model would rank for the coming days, and no test row is there.
        drops_times = plan.ignores_times and not task.needs_times
        train_log = parts.train.drop_times() if drops_times else parts.train
        split = Split(train_log, parts.test.drop_times() if plan.ignores_times else parts.test)
        train = PartitionedLog.from_interactions(engine, split.train)
        weighting = fit_weighting(train, task.options, "percentile")
        if split.test.has_values and not train.has_values:
            test = PartitionedLog.from_interactions(engine, split.test)
            weighting = _fit_test_weighting(test, weighting)
        try:
            truth = build_ground_truth(split, weighting, task)
        except EmptyTruthError as error:
            errors.append(error)
            continue
        is_empty = False
        yield Fold(train, split, weighting, truth, start_time)
    if is_empty:
        raise errors[-1]


def _fit_test_weighting(test: PartitionedLog, weighting: Weighting) -> Weighting:
    fitted = fit_weighting(test, ModelOptions(), "percentile")
    return replace(fitted, event_kinds=weighting.event_kinds)


def _generate_splits(
    engine: Engine, log: Interactions, plan: SplitPlan, task: Task
) -> Iterator[tuple[Split, float | None]]:
    match plan.name:
        case "time":
            log.metadata.require_timestamps(log.times is not None, "A time split")
            assert log.rows.times is not None
            time_range = find_time_range(PartitionedLog.from_interactions(engine, log))
            times = time_range.clear_stray_times(log.rows.times)
            starts = choose_split_times(times, plan.fold_count)
            if plan.date is not None:
                starts = [_parse_split_time(plan.date, times, log.metadata.options.date_order)]
            yield from zip(split_by_time(log, times, starts), starts, strict=True)
        case "test":
            assert plan.test is not None
            yield Split(log, plan.test), None
        case "last-step":
            is_target = mark_target_events(log, task)
            yield split_by_last_step(log, task.seed, task.max_users, is_target), None
        case "new-items":
            yield split_by_item(log, task.seed), None
        case name:
            selection = task.seed, task.max_users, mark_target_events(log, task)
            yield (
                split_by_user(log, name, *selection, allows_repeats=task.mode.allows_repeats),
                None,
            )


def _parse_split_time(date: str, times: Array, date_order: str | None) -> float:
    option, cells = OptionRef("split_at"), [date.strip()]
    day_first, month_first = (
        seconds[0]
        for seconds in parse_timestamps(pl.Series(cells), infer_numeric_time_format(cells))
    )
    readings = {day_first, month_first} - {None}
    if len(readings) > 1 and date_order:
        readings = {month_first if date_order == "mdy" else day_first}
    if len(readings) != 1:
        problem = "could be day first or month first" if readings else "is not a date"
        raise UsageError(
            t"{option} {quote_text(date)} {problem}. Write it as in 2024-03-31.", value=date
        )
    first, last, time = np.nanmin(times), np.nanmax(times), float(readings.pop())
    if not first < time <= last:
        raise DataError(
            t"{option} {quote_text(date)} leaves no {'test' if time > last else 'training'} rows. "
            t"The log runs from {format_time(first)} to {format_time(last)}.",
            value=date,
        )
    return time


def format_time(seconds: float) -> str:
    """In UTC, and in a format that `split_at` reads."""
    try:
        time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    except OverflowError:
        return f"{seconds:.0f}"
    return time.isoformat(" ").removesuffix("+00:00").removesuffix(" 00:00:00")
