"""The parts of a fitted model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from howdah.core.ids import IdMap
from howdah.core.options import ModelOptions
from howdah.core.sparse import NO_VALUES, Array, SparseMatrix
from howdah.data.catalog import Catalog
from howdah.data.interactions import LogMetadata
from howdah.models.rule_set import RuleSet
from howdah.models.signals import BlendParameters
from howdah.models.weighting import Weighting


@dataclass(frozen=True)
class ModelParameters:
    """What grows with the item count alone, and so is held whole by every process."""

    options: ModelOptions
    items: IdMap
    popularity: Array  # each item's user count; under `popular`, its score
    ranks_by_popularity: bool = False
    catalog: Catalog | None = None
    # Fill is in descending order of these or, if there are none, in the order of `items`.
    fill_weights: Array = field(default_factory=lambda: NO_VALUES)
    weighting: Weighting = field(default_factory=Weighting)
    metadata: LogMetadata = field(default_factory=LogMetadata)
    blend: BlendParameters | None = None  # None if the lists are those of `ridge`
    standing_rules: tuple[RuleSet, ...] = ()

    @cached_property
    def cache(self) -> dict[Hashable, Any]:
        """Arrays that queries derive from these parameters."""
        return {}

    @cached_property
    def first_new_item(self) -> int:
        """Items from this index on are only in the catalog."""
        is_new = self.popularity == 0
        return int(is_new.argmax()) if is_new[-1] else len(is_new)

    @property
    def labels(self) -> pl.Series:
        """How a reason names each item: by its title if there is a catalog."""
        return self.catalog.titles if self.catalog else self.items.typed


class RowBlock(NamedTuple):
    """Consecutive rows of an item-by-item matrix."""

    first_row: int
    matrix: SparseMatrix


def stack_blocks(blocks: Sequence[RowBlock]) -> SparseMatrix:
    return SparseMatrix.stack_rows([block.matrix for block in blocks])
