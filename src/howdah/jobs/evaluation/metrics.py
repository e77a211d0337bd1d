"""Ranking metrics, and their intervals. docs/evaluating.md gives each formula."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.core.ids import UNKNOWN_INDEX, IdMap
from howdah.core.options import ListOptions
from howdah.core.sparse import Array
from howdah.jobs.evaluation.ground_truth import GroundTruth
from howdah.models.events import index_events
from howdah.models.model import FittedModel
from howdah.models.ranking.ranker import RankedLists, Ranker, RankingBatch
from howdah.models.ranking.rules import compile_rules

METRIC_TITLES = {
    "ndcg": "nDCG",
    "recall": "Recall",
    "precision": "Precision",
    "map": "MAP",
    "hit_rate": "Hit rate",
    "mrr": "MRR",
}
# nDCG and recall are also measured on these subsets of the targets.
SEGMENT_TITLES = {
    "new_items": "new items",
    "repeated_items": "repeated items",
    "known_users": "known users",
    "unseen_users": "unseen users",
}
_Z_95 = 1.96


class Metrics(NamedTuple):
    by_user: pl.DataFrame  # user, history_length, and each metric; null outside a segment
    exposure: pl.DataFrame  # item, and the count of lists that hold it

    def get_values(self, name: str) -> Array:
        return self.by_user[name].to_numpy()


def measure_model(model: FittedModel, truth: GroundTruth, options: ListOptions) -> Metrics:
    parts = [next(model.histories.iterate())]
    if truth.start_rows is not None:
        parts.append(index_events(model.parameters, truth.start_rows)[0])
    stored, *fresh = (p.rows.select_known_rows(p.users.get_indices(truth.users)) for p in parts)
    return measure_ranker(model.ranker.value, RankingBatch(stored, tuple(fresh)), truth, options)


def measure_ranker(
    ranker: Ranker, batch: RankingBatch, truth: GroundTruth, options: ListOptions
) -> Metrics:
    """`batch` has a row for each user of `truth`."""
    parameters = ranker.parameters
    rules = compile_rules(parameters, options)
    batch = batch._replace(excluded_items=rules.select_exclusions(truth.users))

    def get_items(rows: slice, lists: RankedLists) -> tuple[slice, Array]:
        return rows, np.where(lists.mask, lists.items.astype(np.int64), UNKNOWN_INDEX)

    blocks = ranker.map_lists(batch, rules, get_items)
    return _measure_blocks(blocks, parameters.items, truth, options.n)


def measure_stored_lists(lists: pl.DataFrame, truth: GroundTruth, n: int) -> Metrics:
    """`lists` has user, item and rank. An item counts only at its first rank in a list."""
    lists = lists.filter(pl.col("rank") <= n).unique(["user", "item"], keep="first")
    rows = IdMap(truth.users).get_indices(lists["user"])
    lists, rows = lists.filter(rows != UNKNOWN_INDEX), rows[rows != UNKNOWN_INDEX]
    items, ranks = IdMap(lists["item"].unique()), lists["rank"].to_numpy()
    cells = np.full((len(truth.users), ranks.max(initial=0)), UNKNOWN_INDEX)
    cells[rows, ranks - 1] = items.get_indices(lists["item"])
    return _measure_blocks([(slice(0, len(cells)), cells)], items, truth, n)


def _measure_blocks(
    blocks: Iterable[tuple[slice, Array]], items: IdMap, truth: GroundTruth, n: int
) -> Metrics:
    """A block has a list in each row, as indices into `items` or UNKNOWN_INDEX."""
    truth_items = np.append(truth.items.get_indices(items.texts), UNKNOWN_INDEX)
    exposure = np.zeros(len(items), np.int64)
    hit_ranks = np.zeros(len(truth.keys), np.int64)  # of each target; 0 if it is not listed
    for rows, cells in blocks:
        list_rows, columns = np.nonzero((cells != UNKNOWN_INDEX) & truth.has_list[rows, None])
        listed = cells[list_rows, columns]
        exposure += np.bincount(listed, minlength=len(items))
        keys = (list_rows + rows.start) << 32 | truth_items[listed]
        targets = np.minimum(truth.keys.searchsorted(keys), len(truth.keys) - 1)
        is_hit = truth.keys[targets] == keys
        hit_ranks[targets[is_hit]] = columns[is_hit] + 1
    counts = pl.DataFrame({"item": items.texts, "count": exposure}).filter(pl.col("count") > 0)
    return Metrics(_compute_metrics(hit_ranks, truth, n), counts)


def _compute_metrics(hit_ranks: Array, truth: GroundTruth, n: int) -> pl.DataFrame:
    row_count, rows, is_hit = len(truth.users), truth.keys >> 32, hit_ranks > 0
    gains = np.append(0, 1 / np.log2(np.arange(n) + 2))  # by rank

    def measure_targets(mask: Array) -> dict[str, Array]:
        counts = np.bincount(rows[mask], minlength=row_count)
        dcg = np.bincount(rows[mask], gains[hit_ranks[mask]], row_count)
        with np.errstate(invalid="ignore"):  # NaN for a user without such targets
            return {
                "ndcg": dcg / gains.cumsum()[np.minimum(counts, n)],
                "recall": np.bincount(rows[mask], is_hit[mask], row_count) / counts,
            }

    hits = np.sort(rows[is_hit] << 32 | hit_ranks[is_hit])
    hit_rows, ranks = hits >> 32, hits & 0xFFFFFFFF
    ordinals = np.arange(1, len(hits) + 1) - hit_rows.searchsorted(hit_rows)
    hit_counts = np.bincount(hit_rows, minlength=row_count)
    columns = measure_targets(np.ones(len(rows), np.bool_)) | {
        "precision": hit_counts / n,
        "map": np.bincount(hit_rows, ordinals / ranks, row_count)
        / np.minimum(np.bincount(rows), n),
        "hit_rate": (hit_counts > 0) * 1.0,
        "mrr": np.bincount(hit_rows, (ordinals == 1) / ranks, row_count) * 1.0,
    }
    is_unseen = truth.is_unseen[rows]
    masks = ~truth.is_repeat, truth.is_repeat, ~is_unseen, is_unseen
    for segment, mask in zip(SEGMENT_TITLES, masks, strict=True):
        columns |= {f"{name}_{segment}": values for name, values in measure_targets(mask).items()}
    lengths = np.bincount(truth.histories["row"].to_numpy(), minlength=row_count)
    return pl.DataFrame({"user": truth.users, "history_length": lengths, **columns}).fill_nan(None)


def pool_metrics(folds: Sequence[Metrics]) -> Metrics:
    """Average each user's folds, which are not independent, so that an interval has one unit."""
    if len(folds) == 1:
        return folds[0]
    by_user, exposure = (pl.concat(frames) for frames in zip(*folds, strict=True))
    by_user = by_user.group_by("user", maintain_order=True).mean()
    by_user = by_user.with_columns(pl.col("history_length").cast(pl.Int64))
    return Metrics(by_user, exposure.group_by("item").sum())


def compute_standard_error(values: Array) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 1.0


def compute_interval(values: Array, minimum: float = 0.0) -> tuple[float, float, float]:
    """Return the mean of values in [`minimum`, 1], and the bounds of its 95% interval."""
    mean, margin = float(values.mean()), _Z_95 * compute_standard_error(values)
    return mean, max(mean - margin, minimum), min(mean + margin, 1.0)
