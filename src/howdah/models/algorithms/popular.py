"""The baseline: no item weights, and the same ranking for every user."""

from collections.abc import Iterator

from howdah.core.options import ModelOptions
from howdah.core.sparse import SparseMatrix
from howdah.data.interactions import Interactions
from howdah.data.log_loader import PartitionedLog
from howdah.models.algorithms.base import (
    FitContext,
    FitResult,
    TuningMove,
    generate_half_life_moves,
)
from howdah.models.algorithms.training_data import prepare_training_data
from howdah.models.parameters import RowBlock


class Popular:
    ranks_by_popularity = True

    def fit(self, log: PartitionedLog, options: ModelOptions, context: FitContext) -> FitResult:
        weights = log.engine.distribute([RowBlock(0, SparseMatrix.create_empty(len(log.items)))])
        return FitResult(prepare_training_data(log, options, "binary"), weights)

    def generate_tuning_moves(self, log: Interactions, is_time_split: bool) -> Iterator[TuningMove]:
        return generate_half_life_moves(log, is_time_split)
