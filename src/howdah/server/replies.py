"""Conversion of ranked item indices to the structs of a reply."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from howdah.core.sparse import Array
from howdah.models import queries
from howdah.models.parameters import ModelParameters
from howdah.models.ranking.ranker import RankedLists
from howdah.models.ranking.reasons import MAX_REASONS, describe_reasons
from howdah.models.ranking.rules import CompiledRules
from howdah.models.signals import ReasonKind
from howdah.server import schemas

_KIND_NAMES = np.array([kind.name.lower() for kind in ReasonKind], object)
# A value of 10 ** 6 or more is rounded to an integer.
_DECADES = np.array([float(f"1e{exponent}") for exponent in range(-45, 7)])
_DECIMAL_SCALES = np.array([float(10**exponent) for exponent in range(52, -1, -1)])


class ReplyBuilder:
    def __init__(self, parameters: ModelParameters) -> None:
        self._parameters, self.item_fields = parameters, _build_item_fields(parameters)

    def build_listing(
        self, result: queries.SingleList, unknown_items: list[str]
    ) -> schemas.Listing:
        """The reply names `unknown_items`, and then the history's."""
        lists = result.lists
        listed = map(
            schemas.Listed,
            *self.item_fields.take(lists.items[0], 1).tolist(),
            round_float32(lists.scores[0]),
            range(lists.first_rank, lists.first_rank + lists.counts.item()),  # without the padding
            self._list_reasons(lists),
            lists.is_fill[0].tolist(),
            strict=False,
        )
        return schemas.Listing(
            list(listed), result.is_unknown_user, [*unknown_items, *result.unknown_items]
        )

    def _list_reasons(self, lists: RankedLists) -> Iterable[list[schemas.Reason]]:
        if lists.reasons is None:
            return repeat([])
        kinds, items, texts = describe_reasons(self._parameters, lists.reasons, 0)
        ids, titles, categories = self.item_fields.take(items, 1).tolist()
        for index, text in texts.items():
            titles[index] = text
        terms = round_float32(lists.reasons.contributions[0].ravel())
        names = _KIND_NAMES.take(kinds).tolist()
        padded = list(map(schemas.Reason, ids, titles, categories, names, terms, strict=True))
        counts = np.count_nonzero(lists.reasons.contributions[0], axis=1).tolist()
        return [padded[MAX_REASONS * i : MAX_REASONS * i + count] for i, count in enumerate(counts)]


def _build_item_fields(parameters: ModelParameters) -> Array:
    """Return an object array with a row for each field of `schemas.Item`, and a column per item."""
    ids, catalog = parameters.items.texts.to_list(), parameters.catalog
    titles = catalog.titles.to_list() if catalog else ids
    categories = map(catalog.get_category_names, range(len(ids))) if catalog else repeat([])
    return np.stack([np.fromiter(values, object, len(ids)) for values in (ids, titles, categories)])


def list_unknown_items(rules: CompiledRules) -> list[str]:
    return [item for items in rules.unknown_items.values() for item in items]


def round_float32(values: Array) -> list[float]:
    """Round to 7 significant digits, since widening to float64 would add meaningless ones."""
    scales = _DECIMAL_SCALES.take(_DECADES.searchsorted(np.abs(values), "right"))
    rounded: list[float] = (np.rint(values * scales) / scales).tolist()
    return rounded
