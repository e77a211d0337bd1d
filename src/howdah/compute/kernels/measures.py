"""The formulas that convert a pair's total to its score. The knn algorithm lists them."""

import math
from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.bits import bitcast_to_int
from howdah.compute.kernels.compilation import subroutine
from howdah.core.sparse import Array

PRODUCT, TANIMOTO, CITY_BLOCK, EUCLIDEAN, LOG_LIKELIHOOD = range(5)
DISTANCES = CITY_BLOCK, EUCLIDEAN


class Measure(NamedTuple):
    """A symmetric formula over a pair's total and one statistic of each item."""

    formula: int
    scale: float  # multiplies the totals, under PRODUCT
    min_score: np.float32  # pairs that score less are not neighbors
    x_log_x: Array  # for x from 0 to the user count, under LOG_LIKELIHOOD


@subroutine
def apply_measure(
    measure: Measure,
    totals: Array,
    target_statistic: float,
    statistics: Array,
    empty_total: float,
    out: Array,
) -> None:
    """Write the score of each total to `out`. Each formula has its own loop, to be vectorized."""
    if measure.formula == PRODUCT:
        factor = target_statistic * measure.scale
        for index in range(len(totals)):
            out[index] = totals[index] * (factor * statistics[index])
    elif measure.formula == TANIMOTO:
        for index in range(len(totals)):
            out[index] = totals[index] / (target_statistic + statistics[index] - totals[index])
    elif measure.formula == LOG_LIKELIHOOD:
        x_log_x = measure.x_log_x
        user_count, target_count = np.uint64(len(x_log_x) - 1), np.uint64(target_statistic)
        margins = x_log_x[user_count] - x_log_x[target_count] - x_log_x[user_count - target_count]
        last_total, last_statistic, score = empty_total, 0.0, 0.0
        for index in range(len(totals)):
            if totals[index] != last_total or statistics[index] != last_statistic:
                last_total, last_statistic, score = totals[index], statistics[index], 0.0
                shared_count = np.uint64(last_total)
                other_count = np.uint64(np.int64(last_statistic))
                if shared_count and shared_count * user_count != target_count * other_count:
                    cells = (
                        x_log_x[shared_count]
                        + x_log_x[target_count - shared_count]
                        + x_log_x[other_count - shared_count]
                    )
                    cells += x_log_x[user_count - target_count - other_count + shared_count]
                    score = 2 * (
                        cells + margins - x_log_x[other_count] - x_log_x[user_count - other_count]
                    )
            out[index] = score
    else:
        is_euclidean = measure.formula == EUCLIDEAN
        for index in range(len(totals)):
            distance = target_statistic + statistics[index] - 2.0 * totals[index]
            distance = math.sqrt(abs(distance)) if is_euclidean else distance
            has_terms = bitcast_to_int(totals[index]) != bitcast_to_int(empty_total)
            out[index] = 1 / (1 + distance) if has_terms else 0.0
