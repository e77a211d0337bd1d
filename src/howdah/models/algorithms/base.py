"""What every algorithm provides."""

from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from howdah.core.options import ListMode, ModelOptions
from howdah.data.catalog import Catalog
from howdah.data.interactions import Interactions
from howdah.data.log_loader import PartitionedLog
from howdah.data.protocols import Dataset
from howdah.models.algorithms.training_data import TrainingData
from howdah.models.parameters import RowBlock
from howdah.models.signals import BlendParameters

type OptionChanges = dict[str, Any]
# Alternative paths. A path's changes are applied in turn while each improves the validation score.
type TuningMove = list[list[OptionChanges]]


class FitResult(NamedTuple):
    data: TrainingData
    weights: Dataset[RowBlock]
    blend: BlendParameters | None = None


class FitCache:
    """Keeps the latest results of each stage, so that tuning repeats only what a change affects."""

    def __init__(self, *, enabled: bool = True) -> None:
        self._enabled = enabled
        self._stages: dict[str, dict[Hashable, object]] = {}

    def get_or_compute[T](
        self, stage: str, key: Hashable, compute: Callable[[], T], capacity: int = 1
    ) -> T:
        if not self._enabled:
            return compute()
        results = self._stages.setdefault(stage, {})
        if key not in results and len(results) == capacity:
            del results[next(iter(results))]  # before computing, to bound the peak memory
        results[key] = results.pop(key) if key in results else compute()
        return cast(T, results[key])

    def get_child(self, name: str) -> FitCache:
        """Return a separate cache, for a fit to other rows."""
        return self.get_or_compute(name, None, lambda: FitCache(enabled=self._enabled))


class FitContext(NamedTuple):
    catalog: Catalog | None
    modes: Collection[ListMode]  # those that the model will be asked for
    cache: FitCache

    def count_items(self, log: PartitionedLog) -> int:
        """The log's items are followed by those that are only in the catalog."""
        return len(self.catalog.item_ids if self.catalog else log.items)


class Algorithm(Protocol):
    ranks_by_popularity: bool

    def fit(self, log: PartitionedLog, options: ModelOptions, context: FitContext) -> FitResult: ...

    def generate_tuning_moves(self, log: Interactions, is_time_split: bool) -> Iterator[TuningMove]:
        """Yield the moves that the tuner tries, in order."""


def generate_binary_moves(log: Interactions) -> Iterator[TuningMove]:
    if log.has_values and not (log.by_user.values < 0).any():
        yield [[{"binary": True}]]


def generate_half_life_moves(log: Interactions, is_time_split: bool) -> Iterator[TuningMove]:
    if is_time_split and log.times is not None and not log.metadata.has_positions:
        days = np.ptp(np.nanquantile(log.times, [0.01, 0.99])) / 86400
        half_lives = (float(f"{days / divisor:.2g}") for divisor in (4, 16, 64) if days > 1)
        yield [[{"half_life": f"{half_life:g}d"} for half_life in half_lives]]
