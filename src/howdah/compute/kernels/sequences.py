"""Passes over users' rows in the order of time. Rows with equal times form one step."""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.compilation import kernel, subroutine
from howdah.core.sparse import Array, SparseMatrix

TARGET_KIND = 0
# The columns of the item statistics. Partitions merge by sums, and by the maximum of the last.
USERS, TARGET_ROWS, LAST_STEPS, LATE_POSITION, REPEATS, TRENDS = range(6)
MAX_AGE = TRENDS + 3
_LAST_STEP_DECAY, _LAST_STEP_COUNT = 0.7, 20
_SECONDS_PER_DAY = 86400
_FIXED_POINT_SCALE = float(1 << 20)
_INSERTION_RUN_LENGTH = 8


class Sequences(NamedTuple):
    """A row for each user, sorted by time and then by item. An item may recur."""

    matrix: SparseMatrix  # its values are the weights of the items in the user's history
    times: Array  # of each entry; -inf where absent
    kinds: Array  # of each entry's event

    def select_rows(self, rows: Array | slice) -> Sequences:
        return Sequences(self.matrix.select_rows(rows), self.times, self.kinds)

    def gather_entries(self, lengths: Array, entries: Array) -> Sequences:
        matrix = self.matrix.gather_entries(lengths, entries)
        return Sequences(matrix, self.times[entries], self.kinds[entries])

    def to_contiguous(self) -> Sequences:
        if self.matrix.is_contiguous:
            return self
        return self.gather_entries(self.matrix.lengths, self.matrix.get_entry_indices())

    def filter_entries(self, mask: Array) -> Sequences:
        return self if mask.all() else self.gather_entries(self.matrix.count_entries(mask), mask)


@kernel
def argsort_times(rows: SparseMatrix, times: Array, buffer: Array, out_order: Array) -> None:
    """Write the stable order of each row's entries by time. `buffer` holds the longest row."""
    for row in range(len(rows.starts)):
        start, length = rows.starts[row], rows.stops[row] - rows.starts[row]
        source, target = out_order[start : start + length], buffer[:length]
        for index in range(length):
            slot, time = index, times[start + index]
            while slot % _INSERTION_RUN_LENGTH and times[source[slot - 1]] > time:
                source[slot] = source[slot - 1]
                slot -= 1
            source[slot] = start + index
        width = _INSERTION_RUN_LENGTH
        while width < length:
            for low in range(0, length, 2 * width):
                middle, high = min(low + width, length), min(low + 2 * width, length)
                left, right = low, middle
                while left < middle and right < high:
                    is_right = times[source[right]] < times[source[left]]
                    target[left + right - middle] = source[right if is_right else left]
                    left, right = left + 1 - is_right, right + is_right
                rest = left if left < middle else right
                for index in range(left + right - middle, high):
                    target[index] = source[rest]
                    rest += 1
            source, target, width = target, source, 2 * width
        for index in range(length):
            out_order[start + index] = source[index]


@kernel
def mark_common_entries(
    matrix: SparseMatrix, other: SparseMatrix, is_present: Array, out_mask: Array
) -> None:
    """Mark the entries of `matrix` that the same row of `other` has. `is_present` is zeroed."""
    for row in range(len(matrix.starts)):
        for entry in range(other.starts[row], other.stops[row]):
            is_present[other.columns[entry]] = True
        for entry in range(matrix.starts[row], matrix.stops[row]):
            out_mask[entry] = is_present[matrix.columns[entry]]
        for entry in range(other.starts[row], other.stops[row]):
            is_present[other.columns[entry]] = False


@subroutine
def _round_to_fixed_point(value: float) -> float:
    """Sums of the results are exact, so they do not depend on threads or partitions."""
    return np.rint(value * _FIXED_POINT_SCALE) / _FIXED_POINT_SCALE


@kernel
def add_item_statistics(
    sequences: Sequences, time_edges: Array, bin_weights: Array, is_present: Array, out: Array
) -> None:
    """Add each entry to its item's row of `out`. `is_present` is zeroed scratch.

    `time_edges` cuts the log into bins with equal row counts, and `bin_weights` has each bin's
    weight in each trend. A user's s rows of one day weigh 1/√s each.
    """
    matrix, times, kinds = sequences
    for row in range(len(matrix.starts)):
        start, stop, step_count = matrix.starts[row], matrix.stops[row], 0
        for entry in range(start, stop):
            step_count += entry == start or times[entry] != times[entry - 1]
        step, day_stop, time_bin, share, recency, position = -1, start, 0, 1.0, 0.0, 0.0
        for entry in range(start, stop):
            if entry == start or times[entry] != times[entry - 1]:
                step += 1
                position = _round_to_fixed_point((step + 0.5) / step_count)
                if step_count - step <= _LAST_STEP_COUNT:
                    recency = _round_to_fixed_point(_LAST_STEP_DECAY ** (step_count - 1 - step))
                high = len(time_edges)
                while time_bin < high and time_edges[time_bin] <= times[entry]:
                    middle = (time_bin + high) >> 1
                    is_later = time_edges[middle] <= times[entry]
                    time_bin, high = (middle + 1, high) if is_later else (time_bin, middle)
            item = matrix.columns[entry]
            totals = out[item]
            totals[REPEATS if is_present[item] else USERS] += 1
            is_present[item] = True
            totals[TARGET_ROWS] += kinds[entry] == TARGET_KIND
            totals[LAST_STEPS] += recency
            totals[LATE_POSITION] += position
            if len(time_edges) and times[entry] > -np.inf:
                if entry >= day_stop:
                    midnight = (np.floor(times[entry] / _SECONDS_PER_DAY) + 1) * _SECONDS_PER_DAY
                    day_stop = entry + 1
                    while day_stop < stop and times[day_stop] < midnight:
                        day_stop += 1
                    share = 1 / np.sqrt(day_stop - entry)
                for trend in range(MAX_AGE - TRENDS):
                    weight = share * bin_weights[time_bin, trend]
                    totals[TRENDS + trend] += _round_to_fixed_point(weight)
                totals[MAX_AGE] = max(totals[MAX_AGE], 1 - time_bin / len(time_edges))
        for entry in range(start, stop):
            is_present[matrix.columns[entry]] = False


@kernel
def summarize_repeats(
    sequences: Sequences,
    counts: Array,
    items: Array,
    slots: Array,
    out_step_counts: Array,
    out_last_times: Array,
) -> None:
    """For each listed item, write its number of steps with a target event, and the last time.

    `slots` is scratch, filled with -1. `out_step_counts` is zeroed.
    """
    matrix, times, kinds = sequences
    for row in range(len(counts)):
        for rank in range(counts[row]):
            slots[items[row, rank]] = rank
        for entry in range(matrix.starts[row], matrix.stops[row]):
            slot = slots[matrix.columns[entry]]
            if slot >= 0 and kinds[entry] == TARGET_KIND:
                is_new_step = times[entry] != out_last_times[row, slot] or times[entry] == -np.inf
                out_step_counts[row, slot] += is_new_step
                out_last_times[row, slot] = times[entry]
        for rank in range(counts[row]):
            slots[items[row, rank]] = -1
