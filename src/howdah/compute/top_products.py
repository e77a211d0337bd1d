"""The largest entries in each row of a sparse product, on all threads."""

import numpy as np

from howdah.compute.cost_model import estimate_product_cost
from howdah.compute.kernels.lists import RankingPolicy, RankingScratch
from howdah.compute.kernels.ranking import RankingInputs, rank_items
from howdah.core.parallel import run_ranges
from howdah.core.sparse import NO_ROWS, Array, SparseMatrix

_ENTRY_COST = 40  # of selecting and sorting, in updates
_NO_RULES = RankingPolicy()


def argsort_scores(scores: Array) -> Array:
    """Order non-negative float32 scores as the kernels do: descending, then by index."""
    keys = (~scores.view(np.uint32)).astype(np.uint64) << 32 | np.arange(len(scores), dtype="u4")
    order: Array = np.sort(keys).astype(np.uint32)
    return order


def multiply_top(
    left: SparseMatrix,
    right: SparseMatrix,
    column_count: int,
    k: int,
    excluded: SparseMatrix = NO_ROWS,
    policy: RankingPolicy = _NO_RULES,
) -> SparseMatrix:
    """Return the `k` largest positive entries of each row of `left @ right`, largest first.

    Rows are padded to `k` entries with zeros. No row has a column of its row in `excluded`.
    """
    shape = left.row_count, k
    counts = np.zeros(left.row_count, np.int64)
    columns, scores = np.zeros(shape, np.uint32), np.zeros(shape, np.float32)

    def rank_range(start: int, stop: int, scratch: RankingScratch) -> None:
        rows = slice(start, stop)
        inputs = RankingInputs(left.select_rows(rows), excluded_items=excluded.select_rows(rows))
        rank_items(inputs, right, policy, None, scratch, counts[rows], columns[rows], scores[rows])

    costs = estimate_product_cost(left, right).costs + _ENTRY_COST * k
    run_ranges(None, costs, rank_range, lambda: RankingScratch.create(column_count))
    return SparseMatrix.from_padded(counts, columns, scores)
