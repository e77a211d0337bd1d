"""A fitted model, on any engine."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from howdah.core.errors import UsageError
from howdah.core.ids import IdMap, IdType
from howdah.core.messages import OptionRef
from howdah.core.options import ListMode, ModelOptions
from howdah.core.sparse import Array, SparseMatrix
from howdah.data.catalog import Catalog
from howdah.data.log_loader import PartitionedLog
from howdah.data.protocols import Broadcast, Dataset, Engine, uses_partitions
from howdah.models.algorithms import ALGORITHMS
from howdah.models.algorithms.base import FitCache, FitContext
from howdah.models.algorithms.blend.matrices import append_empty_rows
from howdah.models.histories import Histories
from howdah.models.parameters import ModelParameters, RowBlock, stack_blocks
from howdah.models.ranking.ranker import Ranker

ALL_MODES = tuple(ListMode(h, repeats) for h in ("period", "next") for repeats in (False, True))
_NO_TIMES = np.empty(0, np.float64)


class Sales(NamedTuple):
    """The counted rows of one partition: no dislikes, returned lines or non-target events."""

    matrix: SparseMatrix  # user by item, contiguous; an item's repeats are adjacent
    times: Array = _NO_TIMES  # of each entry, NaN where absent; empty without timestamps
    last_time: float = 0.0  # of the whole log


@dataclass(frozen=True, repr=False)
class FittedModel:
    """It is immutable, so threads can share it."""

    engine: Engine
    parameters: ModelParameters
    weights: Dataset[RowBlock]
    histories: Dataset[Histories]
    user_count: int
    user_dtype: IdType
    sales: Dataset[Sales] | None = None  # None in format 1, and after a fit for fewer modes
    baskets: Dataset[SparseMatrix] | None = None  # the items of each order, if the log has orders

    @cached_property
    def ranker(self) -> Broadcast[Ranker]:
        return broadcast_ranker(self.engine, self.parameters, self.weights)

    @cached_property
    def local_histories(self) -> Histories | None:
        """All histories, if this process holds them as one partition."""
        return None if uses_partitions(self.engine) else next(self.histories.iterate())

    def with_catalog(self, catalog: Catalog | None) -> FittedModel:
        return replace(self, parameters=replace(self.parameters, catalog=catalog))


def broadcast_ranker(
    engine: Engine, parameters: ModelParameters, weights: Dataset[RowBlock]
) -> Broadcast[Ranker]:
    shared = engine.broadcast(parameters)

    def assemble_ranker(blocks: Sequence[RowBlock]) -> Ranker:
        matrix = stack_blocks(blocks)
        return Ranker(
            shared.value, matrix.with_values(matrix.values.astype(np.float32, copy=False))
        )

    return weights.broadcast(assemble_ranker)


def train_model(
    log: PartitionedLog,
    options: ModelOptions,
    catalog: Catalog | None = None,
    cache: FitCache | None = None,
    modes: Collection[ListMode] = ALL_MODES,
) -> FittedModel:
    """With fewer `modes` the fit is faster, and only those modes may be queried.

    `catalog` has the log's items first. The model also has its other items, which have no rows.
    """
    if catalog and catalog.text_columns and options.model in ("ridge", "knn"):
        raise UsageError(
            t"{OptionRef('model', options.model)} cannot use {OptionRef('catalog_text')}. "
            t"Set {OptionRef('model', 'blend')}."
        )
    algorithm = ALGORITHMS[options.model]
    context = FitContext(catalog, modes, cache or FitCache(enabled=False))
    data, weights, blend = algorithm.fit(log, options, context)
    items, fill_weights = log.items, data.fill_weights
    has_scores = algorithm.ranks_by_popularity and len(fill_weights)
    popularity = fill_weights if has_scores else log.user_counts.astype(float)
    if catalog and (new_count := len(catalog.item_ids) - len(items)):
        items, popularity = IdMap(catalog.item_ids, items.dtype), np.pad(popularity, (0, new_count))
        if len(fill_weights):
            fill_weights = np.pad(fill_weights, (0, new_count))
        if not blend:  # whose matrices have a row for each item already
            weights = append_empty_rows(log.engine, weights, len(log.items), new_count)
    parameters = ModelParameters(
        options,
        items,
        popularity,
        algorithm.ranks_by_popularity,
        catalog,
        fill_weights,
        data.weighting,
        log.metadata,
        blend,
    )
    return FittedModel(
        log.engine, parameters, weights.persist(), data.histories, log.user_count, log.user_dtype
    )
