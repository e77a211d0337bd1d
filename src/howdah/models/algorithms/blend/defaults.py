"""The signals that a log supports, and the weights towards which calibration pulls them.

A point holds the signal weights, `popular`, log `base`, the temperature, and a coefficient for each
feature.
"""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.sequences import TARGET_KIND
from howdah.compute.kernels.signals import ALL, FAST, FAST_COUNT, KIND, SLOW, SLOW_COUNT
from howdah.core.options import ListMode
from howdah.core.sparse import Array
from howdah.models.signals import (
    BORROWED_COLUMNS,
    BORROWED_ROWS,
    BROWSING,
    CONTENT,
    MATRIX_COUNT,
    NEW_CONTENT,
    REPEAT,
    RIDGE,
    TRANSITION,
    TWO_HOP,
    SignalWeights,
)

# Each pair is for the horizons `period` and `next`.
type _Signals = dict[tuple[int, int], tuple[float, float]]

_ORDERED_SIGNALS: _Signals = {
    (ALL, RIDGE): (1.5, 0.2),
    (SLOW, RIDGE): (0.3, 0.2),
    (FAST, RIDGE): (0.1, 0.2),
    (FAST, TRANSITION): (0.5, 0.8),
    (SLOW, TWO_HOP): (0.3, 0.1),
    (FAST, TWO_HOP): (0.3, 0.2),
}
_UNORDERED_SIGNALS: _Signals = {(ALL, RIDGE): (0.5, 0.5)}
_REPEAT_SIGNALS: _Signals = {(SLOW_COUNT, REPEAT): (1.0, 1.0), (FAST_COUNT, REPEAT): (0.5, 1.0)}
_TARGET_RIDGE, _OTHER_RIDGE, _BROWSING = (0.5, 0.5), (0.0, 0.0), (2.0, 2.0)
_TEXT_SIGNALS = {CONTENT: (0.1, 0.1), BORROWED_ROWS: (0.5, 0.5)}
# Held-out rows have no new item, so they cannot show that one in a history needs its text.
_MIN_WEIGHTS = {BORROWED_ROWS: 0.2}
_REPLACED_MATRICES = RIDGE, TRANSITION, TWO_HOP  # what BORROWED_COLUMNS stands in for
_MIN_BORROWED_WEIGHT = 0.05
_NEW_CONTENT_SHARE = 0.15  # of the weight of CONTENT, as a borrowed column counts the same text
_POPULAR, _LOG_BASE, _TEMPERATURE = (0.1, 0.1), (-2.5, -1.0), (1.0, 2.6)
_MIN_TEMPERATURE = 0.3
FEATURES = {
    "popularity": (0.4, 0.1),
    "target_popularity": (0.0, 0.0),
    "last_steps": (0.0, 0.5),
    "late_position": (0.0, 0.0),
    "short_trend": (0.2, 0.0),
    "medium_trend": (0.4, 0.0),
    "long_trend": (0.0, 0.0),
    "age": (-0.7, 0.0),
}


class Schema(NamedTuple):
    """What a log offers."""

    kind_count: int  # 1 without a target event
    is_ordered: bool
    is_timed: bool
    half_life: float | None  # in seconds; it replaces the decay by steps, and those of the trends
    has_text: bool = False

    @property
    def has_signals(self) -> bool:
        """Whether the lists of unseen items can differ from those of `ridge`."""
        return self.is_ordered or self.kind_count > 1 or self.has_text

    def normalize_mode(self, mode: ListMode) -> ListMode:
        """Without timestamps there is no period, so both horizons share their weights."""
        return mode if self.is_timed else mode._replace(horizon="next")


class Defaults(NamedTuple):
    signals: Array  # a (basis, matrix) row for each
    point: Array
    lower_bounds: Array
    basis_count: int


def get_defaults(schema: Schema, mode: ListMode) -> Defaults:
    signals = dict(_ORDERED_SIGNALS if schema.is_ordered else _UNORDERED_SIGNALS)
    if mode.allows_repeats:
        signals |= _REPEAT_SIGNALS
    if schema.has_text:
        basis = SLOW if schema.is_ordered else ALL
        signals |= {(basis, matrix): weights for matrix, weights in _TEXT_SIGNALS.items()}
    if schema.half_life:  # the weights in ALL have decayed already
        signals = {
            (ALL, matrix): tuple(np.sum([w for (_, m), w in signals.items() if m == matrix], 0))
            for _, matrix in signals
        }
    kind_count = schema.kind_count if schema.kind_count > 1 else 0
    for kind in range(kind_count):
        signals[KIND + kind, RIDGE] = _TARGET_RIDGE if kind == TARGET_KIND else _OTHER_RIDGE
        if kind != TARGET_KIND:
            signals[KIND + kind, BROWSING] = _BROWSING
    pairs = [*signals.values(), _POPULAR, _LOG_BASE, _TEMPERATURE, *FEATURES.values()]
    # A kind's weight corrects that of all items, so it may be negative.
    bounds = [
        -np.inf if basis >= KIND and matrix == RIDGE else _MIN_WEIGHTS.get(matrix, 0)
        for basis, matrix in signals
    ]
    bounds += [0, -np.inf, _MIN_TEMPERATURE] + [-np.inf] * len(FEATURES)
    point = np.array(pairs)[:, int(schema.normalize_mode(mode).horizon == "next")]
    return Defaults(np.array(list(signals)), point, np.array(bounds), KIND + kind_count)


def decode_weights(defaults: Defaults, point: Array, matrix_scales: Array) -> SignalWeights:
    (bases, matrices), count = defaults.signals.T, len(defaults.signals)
    table = np.zeros((defaults.basis_count, MATRIX_COUNT), np.float32)
    table[bases, matrices] = point[:count] * matrix_scales[matrices]
    if CONTENT in matrices:
        is_replaced = np.isin(matrices, _REPLACED_MATRICES)
        sums = np.bincount(bases, point[:count] * is_replaced, defaults.basis_count)
        sums[ALL] = max(sums[ALL], _MIN_BORROWED_WEIGHT)
        table[:, BORROWED_COLUMNS] = sums * matrix_scales[BORROWED_COLUMNS]
        table[:, NEW_CONTENT] = _NEW_CONTENT_SHARE * table[:, CONTENT]
    popular, log_base, temperature = point[count : count + 3].tolist()
    return SignalWeights(table, float(np.exp(log_base)), popular, point[count + 3 :] / temperature)
