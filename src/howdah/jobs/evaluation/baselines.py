"""The lists that a model must beat. Rules apply to them, and no hyperparameter does."""

from dataclasses import replace

import numpy as np
import polars as pl

from howdah.core.errors import DataError
from howdah.core.ids import UNKNOWN_INDEX
from howdah.core.options import ListOptions, ModelOptions, parse_duration_seconds
from howdah.core.sparse import Array, SparseMatrix
from howdah.data.times import find_time_range
from howdah.jobs.evaluation.folds import Fold, SplitPlan, generate_folds
from howdah.jobs.evaluation.ground_truth import Task, mark_liked_entries, mark_target_events
from howdah.jobs.evaluation.metrics import Metrics, measure_ranker
from howdah.models.histories import HistoryRows
from howdah.models.model import FittedModel, train_model
from howdah.models.ranking.constraints import Constraints, get_standing_constraints
from howdah.models.ranking.ranker import Ranker, RankingBatch

POPULAR, TRENDING, FREQUENT = "popular", "trending", "frequent"
_SPAN_DIVISORS = (1, 3, 9, 27, 81, 243, 729)  # a half-life is the log's span over one of these
_VALIDATION_USERS = 5_000
_TIE_BREAKER = 1e-6  # of the user count, so that no item of the log scores 0


class Baselines:
    def __init__(self, popular: FittedModel, fold: Fold, task: Task) -> None:
        self._ranker, self._fold, self._task = popular.ranker.value, fold, task
        items = self._ranker.parameters.items.get_indices(fold.truth.items.texts)
        histories = fold.truth.histories
        histories = histories.with_columns(item=items[histories["item"].to_numpy()])
        self._histories = histories.filter(pl.col("item") != UNKNOWN_INDEX).sort("row", "item")

    def count_users(self) -> Array:
        """Return the scores of `popular`: each item's users, of the target events if any."""
        log = self._fold.split.train
        if self._task.options.target_event is None:
            return log.user_counts.astype(float)
        return self._sum_rows(self._select_first_rows(mark_target_events(log, self._task)), None)

    def compute_trends(self, half_lives: list[str]) -> list[Array]:
        """Return the scores of `trending`: the rows that would be targets, decayed by their age."""
        log, task = self._fold.split.train, self._task
        is_liked = log.spread_to_rows(mark_liked_entries(log, self._fold.weighting, task))
        mask = is_liked & mark_target_events(log, task)
        times = log.rows.times
        if not task.mode.allows_repeats and log.times is not None:
            mask, times = self._select_first_rows(mask), log.spread_to_rows(log.times)
        assert times is not None
        time_range = find_time_range(self._fold.log)
        ages = np.fmin(time_range.last - time_range.clear_stray_times(times[mask]), np.inf)
        seconds = (parse_duration_seconds(half_life, "half_life") for half_life in half_lives)
        return [self._sum_rows(mask, np.exp2(-ages / half_life)) for half_life in seconds]

    def _select_first_rows(self, mask: Array) -> Array:
        """Keep one marked row of each user and item."""
        log = self._fold.split.train
        rows = np.flatnonzero(mask)
        entries = log.spread_to_rows(np.arange(len(log)))[rows]
        is_first = np.zeros(len(mask), np.bool_)
        is_first[rows[np.diff(entries, prepend=-1) > 0]] = True
        return is_first

    def _sum_rows(self, mask: Array, weights: Array | None) -> Array:
        log = self._fold.split.train
        sums = np.bincount(log.rows.by_user.columns[mask], weights, len(log.items))
        scores: Array = sums + _TIE_BREAKER * log.user_counts / log.user_counts[0]
        return scores

    def measure_scores(
        self, scores: Array, options: ListOptions, *, own_items_first: bool = False
    ) -> Metrics:
        """With `own_items_first`, a list starts with the user's items, by count and recency."""
        parameters, histories, truth = self._ranker.parameters, self._histories, self._fold.truth
        item_count, weights = len(parameters.items), self._ranker.weights
        rows, items, counts, times = (
            histories[name].to_numpy() for name in ("row", "item", "count", "last_time")
        )
        values = np.zeros(len(rows), np.float32)
        if own_items_first:
            weights = SparseMatrix.from_single_entries(np.arange(item_count))
            ranks = np.arange(len(rows)) - rows.searchsorted(rows)
            values[np.lexsort((-items, times, counts, rows))] = 2 * scores.max() * (ranks + 1)
            values *= counts > 0
        lengths = np.bincount(rows, minlength=len(truth.users))
        matrix = SparseMatrix.from_lengths(lengths, items.astype(np.uint32), values)
        states = histories["state"].to_numpy(writable=True)
        popularity = np.append(scores, parameters.popularity[len(scores) :])
        ranker = Ranker(replace(parameters, popularity=popularity), weights)
        # `novelty` must go by the user counts, as it does for a model, and not by `scores`.
        ranker.parameters.cache[Constraints] = get_standing_constraints(parameters)
        batch = RankingBatch(HistoryRows(matrix, states=states))
        return measure_ranker(ranker, batch, truth, options)


def choose_half_life(fold: Fold, plan: SplitPlan, task: Task, n: int) -> str | None:
    """Return the best for `trending` on a split of the training rows, or None without times."""
    log = fold.split.train
    if plan.ignores_times or log.times is None or log.metadata.has_positions:
        return None
    first, last = find_time_range(fold.log)
    if not 0 < last - first < np.inf:
        return None
    days = ((last - first) / 86400 / divisor for divisor in _SPAN_DIVISORS)
    half_lives = [f"{np.format_float_positional(d, 2, fractional=False, trim='-')}d" for d in days]
    inner_plan = SplitPlan("time" if plan.name == "test" else plan.name)
    inner_task = task.for_validation(_VALIDATION_USERS)
    try:
        (inner,) = generate_folds(fold.log.engine, log, inner_plan, inner_task)
    except DataError:
        return half_lives[len(half_lives) // 2]
    popular = train_model(inner.log, ModelOptions(model="popular"))
    baselines, options = Baselines(popular, inner, inner_task), inner_task.create_list_options(n)
    means = [
        baselines.measure_scores(scores, options).get_values("ndcg").mean()
        for scores in baselines.compute_trends(half_lives)
    ]
    return half_lives[np.argmax(means)]
