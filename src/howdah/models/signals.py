"""What `blend` has learned beside its matrices: the weights of its signals, and a prior.

score[j] = (max(0, Σ table[basis, M] (history_basis M)[j]) + base[j]) prior[j]
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from howdah.core.options import ListMode
from howdah.core.sparse import Array

# The stacked item-by-item matrices. The file format fixes the order.
RIDGE, TRANSITION, TWO_HOP, REPEAT, BROWSING = range(5)  # the last two are diagonal
# From catalog text. The first has the columns of the log's items, and the second those of the rest.
CONTENT, NEW_CONTENT, BORROWED_ROWS, BORROWED_COLUMNS = range(5, 9)
POPULARITY_FEATURE = 0
_MIN_LOG_PRIOR = -40


class ReasonKind(IntEnum):
    """What a term of a score stands for. Each name is the `kind` of a reason in HTTP replies."""

    HISTORY = 0
    REPEAT = 1
    BROWSED = 2
    TRENDING = 3
    CONTENT = 4


# The terms of the listed item itself are one reason, which is a repeat if it had a target event.
MATRIX_REASON_KINDS = np.array(
    [ReasonKind.HISTORY] * 3 + [ReasonKind.BROWSED] * 2 + [ReasonKind.CONTENT] * 4
)
MATRIX_COUNT = len(MATRIX_REASON_KINDS)


class SignalWeights(NamedTuple):
    table: Array  # (basis, matrix), float32
    base: float
    popular: float  # the base score adds this times the item's share of the top popularity
    exponents: Array  # prior = exp(features @ exponents)

    def compute_prior(self, features: Array) -> Array:
        """The largest is 1."""
        log_prior = np.einsum("if,f->i", features, self.exponents)
        prior: Array = np.exp(np.maximum(log_prior - log_prior.max(), _MIN_LOG_PRIOR), dtype="f4")
        return prior

    def compute_base_scores(self, features: Array) -> Array:
        return (self.base + self.popular * compute_popularity_shares(features)).astype(np.float32)


class BlendParameters(NamedTuple):
    features: Array  # (item, feature), float32
    weights: Mapping[ListMode, SignalWeights]  # a mode without weights is scored as by `ridge`
    is_timed: bool  # whether the prior follows trends


def compute_popularity_shares(features: Array) -> Array:
    log_popularity = features[:, POPULARITY_FEATURE]
    shares: Array = np.exp(log_popularity - log_popularity.max())
    return shares
