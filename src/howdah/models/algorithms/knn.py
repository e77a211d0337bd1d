"""Item kNN: W[j,i] is the similarity of j and i, for the k items i nearest to each j.

With a and b the items' user counts, c the shared count, and r an item's column of values:

    cooccurrence    c
    tanimoto        c / (a + b - c)
    cityblock       1 / (1 + a + b - 2c)
    loglikelihood   1 - 1 / (1 + G), G being the G-statistic of the 2 by 2 table
    cosine          r·r' / (|r| |r'|)
    pearson         the cosine, after each item's mean is subtracted from its values
    euclidean       1 / (1 + |r - r'|)

Only pairs with a shared user and a similarity above 0 count.
"""

from collections.abc import Iterator
from operator import add
from typing import NamedTuple

import numpy as np

from howdah.compute.kernels import measures
from howdah.compute.kernels.selection import MIN_SCORE
from howdah.compute.neighbor_search import Similarity
from howdah.compute.sparse_ops import count_keys, sum_by_key, take_values
from howdah.core.messages import format_count
from howdah.core.options import ModelOptions, SimilarityName
from howdah.core.progress import logger
from howdah.core.sparse import NO_VALUES, Array, SparseMatrix
from howdah.data.interactions import Interactions
from howdah.data.log_loader import PartitionedLog
from howdah.data.protocols import Dataset
from howdah.models.algorithms.base import (
    FitContext,
    FitResult,
    TuningMove,
    generate_binary_moves,
    generate_half_life_moves,
)
from howdah.models.algorithms.partitioned_search import (
    GraphBlock,
    NeighborSearch,
    SearchInput,
    search_partitions,
)
from howdah.models.algorithms.training_data import build_training_matrix, prepare_training_data
from howdah.models.parameters import RowBlock

_FORMULAS = {
    "cooccurrence": measures.PRODUCT,
    "tanimoto": measures.TANIMOTO,
    "cityblock": measures.CITY_BLOCK,
    "loglikelihood": measures.LOG_LIKELIHOOD,
    "cosine": measures.PRODUCT,
    "pearson": measures.PRODUCT,
    "euclidean": measures.EUCLIDEAN,
}
_VALUE_MEASURES = ("cosine", "pearson", "euclidean")
MAX_HISTORY_LENGTH = 20_000  # a history's cost is quadratic; its most popular items are kept


class Knn:
    ranks_by_popularity = False

    def fit(self, log: PartitionedLog, options: ModelOptions, context: FitContext) -> FitResult:
        is_weighted = log.has_values and not options.binary
        data = prepare_training_data(log, options, "value")
        matrices = data.histories.map(
            lambda part: build_training_matrix(part, is_weighted=is_weighted)
        )
        measure = KnnMeasure(options.similarity, log.user_count, is_weighted)
        weights = compute_similarities(log, matrices, measure, options.neighbors)
        return FitResult(data, weights)

    def generate_tuning_moves(self, log: Interactions, is_time_split: bool) -> Iterator[TuningMove]:
        yield from generate_binary_moves(log)
        yield from generate_half_life_moves(log, is_time_split)
        for similarity in ("tanimoto", "loglikelihood", "cooccurrence"):
            yield [[{"similarity": similarity}]]
        yield [[{"neighbors": 40}, {"neighbors": 15}], [{"neighbors": 300}]]


class KnnMeasure(NamedTuple):
    name: SimilarityName
    user_count: int  # in all partitions
    has_values: bool
    exact: bool = False  # whether the similarities are float64

    @property
    def uses_values(self) -> bool:
        return self.has_values and self.name in _VALUE_MEASURES


def compute_similarities(
    log: PartitionedLog, matrices: Dataset[SparseMatrix], measure: KnnMeasure, k: int
) -> Dataset[RowBlock]:
    """Return W for user-item `matrices` that hold no zeros."""
    item_count = len(log.items)
    if item_count > MAX_HISTORY_LENGTH:
        matrices = _truncate_histories(matrices)
    moments = log.engine.broadcast(
        matrices.aggregate(lambda matrix: _compute_moments(matrix, item_count), add)
    )
    if measure.name == "pearson":
        _warn_of_equal_values(moments.value)
    inputs = matrices.map(lambda matrix: _prepare_input(matrix, measure, moments.value))
    search = NeighborSearch(
        lambda user_weights: _create_similarity(measure, moments.value, user_weights),
        k,
        exact=measure.exact,
    )
    return search_partitions(log, inputs, search).map(lambda block: _finish_block(block, measure))


def _truncate_histories(matrices: Dataset[SparseMatrix]) -> Dataset[SparseMatrix]:
    count = matrices.aggregate(lambda matrix: int((matrix.lengths > MAX_HISTORY_LENGTH).sum()), add)
    if not count:
        return matrices
    logger.warning(
        f"For {format_count(count, 'user')} with more than {MAX_HISTORY_LENGTH:,} items, the "
        f"similarities use only the {MAX_HISTORY_LENGTH:,} most popular."
    )
    return matrices.map(lambda matrix: matrix.truncate_rows(MAX_HISTORY_LENGTH).to_contiguous())


def _compute_variations(moments: Array) -> Array:
    """Return each item's sum of squared deviations from its mean."""
    counts, sums, squares = moments
    variations = squares - sums * sums / np.maximum(counts, 1)
    return np.where(variations > squares * 1e-13, variations, 0)


def _warn_of_equal_values(moments: Array) -> None:
    is_shared = moments[0] > 1
    count = int(np.count_nonzero(_compute_variations(moments)[is_shared] == 0))
    if count > is_shared.sum() / 2:
        logger.warning(
            f"For {format_count(count, 'item')}, all users give the same value or none, so the "
            f"Pearson correlation is undefined and finds no neighbors. Use the cosine similarity."
        )


def _compute_moments(matrix: SparseMatrix, item_count: int) -> Array:
    """Return three rows: the count, sum and sum of squares of each item's values."""
    counts = count_keys(matrix.columns, item_count).astype(np.float64)
    if not len(matrix.values):
        return np.array([counts] * 3)
    sums = (sum_by_key(matrix.columns, item_count, matrix.values, power) for power in (1, 2))
    return np.array([counts, *sums])


def _prepare_input(matrix: SparseMatrix, measure: KnnMeasure, moments: Array) -> SearchInput:
    if not measure.uses_values:
        return SearchInput(matrix.with_values(NO_VALUES), np.ones(matrix.row_count, np.int32))
    if measure.name == "pearson":
        means = moments[1] / np.maximum(moments[0], 1)
        centered = matrix.values - take_values(means, matrix.columns)
        matrix = matrix.with_values(centered if measure.exact else centered.astype(np.float32))
    return SearchInput(matrix, None)


def _create_similarity(
    measure: KnnMeasure, moments: Array, user_weights: Array | None
) -> Similarity:
    (counts, _, squares), name, min_score = moments, measure.name, MIN_SCORE
    if name == "pearson":
        squares = _compute_variations(moments)
    if measure.uses_values and name != "euclidean":  # above the rounding error of a true 0
        min_score = np.float32(1e-6 if name == "pearson" and not measure.exact else 1e-12)
    statistics = {"cooccurrence": np.ones(len(counts)), "euclidean": squares}.get(name, counts)
    if name in ("cosine", "pearson"):
        statistics = np.divide(1, np.sqrt(squares), out=np.zeros(len(counts)), where=squares > 0)
    integers = np.arange(measure.user_count + 1.0 if name == "loglikelihood" else 0)
    x_log_x = integers * np.log(np.maximum(integers, 1))
    formula = measures.Measure(_FORMULAS[name], 1.0, min_score, x_log_x)
    return Similarity(formula, statistics, user_weights)


def _finish_block(block: GraphBlock, measure: KnnMeasure) -> RowBlock:
    """The search ranks by G itself, which still differs where 1 - 1 / (1 + G) rounds to 1."""
    if measure.name == "loglikelihood":
        for start in range(0, len(block.graph.scores), 4096):
            scores = block.graph.scores[start : start + 4096]
            scores[:] = 1 - 1 / (1 + scores.astype(np.float64))
    return RowBlock(block.first_row, block.graph.to_matrix())
