"""How a model scores items in each mode, before any rule."""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.signals import ALL, KIND
from howdah.compute.top_products import argsort_scores
from howdah.core.options import ListMode
from howdah.core.sparse import NO_VALUES, Array
from howdah.models.parameters import ModelParameters
from howdah.models.signals import CONTENT, MATRIX_COUNT, NEW_CONTENT, RIDGE

_SIMILAR_CONTENT_WEIGHT = 0.05  # of a cosine, in the units of W


class Scoring(NamedTuple):
    """The model's own part of a policy."""

    signal_table: Array | None
    prior: Array  # empty for 1
    base_scores: Array  # empty for 0
    fill_items: Array


def get_scoring(parameters: ModelParameters, mode: ListMode | None) -> Scoring:
    """A `mode` of None is for lists of similar items."""
    if (key := (Scoring, mode)) not in parameters.cache:
        parameters.cache[key] = _compute_scoring(parameters, mode)
    scoring: Scoring = parameters.cache[key]
    return scoring


def _compute_scoring(parameters: ModelParameters, mode: ListMode | None) -> Scoring:
    blend, item_count = parameters.blend, len(parameters.items)
    if blend and mode and (weights := blend.weights.get(mode)):
        prior = weights.compute_prior(blend.features)
        base_scores = weights.compute_base_scores(blend.features)
        return Scoring(weights.table, prior, base_scores, argsort_scores(base_scores * prior))
    if parameters.ranks_by_popularity:
        scores = parameters.popularity.astype(np.float32)
        return Scoring(None, np.ones(item_count, np.float32), scores, argsort_scores(scores))
    fill_items = np.arange(item_count, dtype=np.uint32)
    if len(parameters.fill_weights):
        fill_items = argsort_scores(parameters.fill_weights.astype(np.float32))
    table = None
    if blend and not mode and parameters.catalog and parameters.catalog.text_columns:
        table = np.zeros((KIND, MATRIX_COUNT), np.float32)
        table[ALL, RIDGE] = 1
        table[ALL, [CONTENT, NEW_CONTENT]] = _SIMILAR_CONTENT_WEIGHT
    return Scoring(table, NO_VALUES, NO_VALUES, fill_items)
