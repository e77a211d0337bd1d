"""From a user's sequence to their row of the stacked product.

A basis is one weighting of the user's items. A signal is a basis times an item-by-item matrix.
Matrix m occupies the stacked rows from `m * item count` on.
"""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.compilation import kernel, subroutine
from howdah.compute.kernels.sequences import Sequences
from howdah.core.sparse import Array, SparseMatrix

# The bases. The two counts are not normalized. Basis KIND + k has the items with event kind k.
ALL, SLOW, FAST, SLOW_COUNT, FAST_COUNT, KIND = range(6)
SLOW_DECAY, SLOW_STEPS = 0.9, 38
FAST_DECAY, FAST_STEPS = 0.6, 8


class SignalScratch(NamedTuple):
    """One thread's buffers. A slot is an index into the user's distinct items, newest first."""

    slots: Array  # of each item; -1 between rows
    items: Array  # of each slot
    bases: Array  # (basis, slot)
    slot_counts: Array  # of each basis; its later slots are undefined
    weights: Array  # of each slot

    @classmethod
    def create(cls, item_count: int, basis_count: int) -> SignalScratch:
        return cls(
            slots=np.full(item_count, -1, np.int32),
            items=np.empty(item_count, np.uint32),
            bases=np.empty((basis_count, item_count), np.float32),
            slot_counts=np.zeros(basis_count, np.int64),
            weights=np.empty(item_count, np.float32),
        )


@subroutine
def _compute_bases(sequences: Sequences, row: int, scratch: SignalScratch) -> None:
    (matrix, times, kinds), (slots, items, bases, slot_counts, _) = sequences, scratch
    count = slow_count = fast_count = age = 0
    slow = fast = 1.0
    for entry in range(matrix.stops[row] - 1, matrix.starts[row] - 1, -1):
        if count and times[entry] != times[entry + 1]:
            age += 1
            slow, fast = (
                slow * SLOW_DECAY * (age < SLOW_STEPS),
                fast * FAST_DECAY * (age < FAST_STEPS),
            )
        item, weight = matrix.columns[entry], matrix.values[entry]
        if slots[item] < 0:
            slots[item], items[count], bases[ALL, count] = count, item, weight
            bases[SLOW_COUNT, count] = bases[FAST_COUNT, count] = 0
            for basis in range(KIND, len(bases)):
                bases[basis, count] = 0
            count += 1
        if slow:
            bases[SLOW_COUNT, slots[item]] += slow * weight
            bases[FAST_COUNT, slots[item]] += fast * weight
            slow_count, fast_count = count, count if fast else fast_count
        if KIND + kinds[entry] < len(bases):
            bases[KIND + kinds[entry], slots[item]] = bases[ALL, slots[item]]
    for slot in range(count):
        slots[items[slot]] = -1
    for basis in range(len(bases)):
        slot_counts[basis] = count
    slot_counts[SLOW] = slot_counts[SLOW_COUNT] = slow_count
    slot_counts[FAST] = slot_counts[FAST_COUNT] = fast_count
    for basis in range(len(bases)):
        if basis not in (SLOW_COUNT, FAST_COUNT):
            source = SLOW_COUNT if basis == SLOW else FAST_COUNT if basis == FAST else basis
            squares = 1e-30
            for slot in range(slot_counts[basis]):
                squares += bases[source, slot] * bases[source, slot]
            scale = np.float32(1 / np.sqrt(squares))
            for slot in range(slot_counts[basis]):
                bases[basis, slot] = bases[source, slot] * scale


@kernel
def stack_histories(
    sequences: Sequences, table: Array, scratch: SignalScratch, out: SparseMatrix
) -> int:
    """Write each user's stacked row, and return the entry count.

    `table[basis, matrix]` is the weight of a signal.
    """
    entry, weights = 0, scratch.weights
    for row in range(len(out.starts)):
        _compute_bases(sequences, row, scratch)
        out.starts[row] = entry
        for matrix in range(table.shape[1]):
            count = 0
            for basis in range(len(table)):
                if table[basis, matrix]:
                    for slot in range(count, scratch.slot_counts[basis]):
                        weights[slot] = 0
                    count = max(count, scratch.slot_counts[basis])
                    for slot in range(scratch.slot_counts[basis]):
                        weights[slot] += table[basis, matrix] * scratch.bases[basis, slot]
            for slot in range(count):
                if weights[slot]:
                    out.columns[entry] = matrix * len(scratch.slots) + scratch.items[slot]
                    out.values[entry] = weights[slot]
                    entry += 1
        out.stops[row] = entry
    return entry


@kernel
def gather_signals(
    sequences: Sequences,
    matrices: SparseMatrix,
    signals: Array,
    candidates: Array,
    scratch: SignalScratch,
    out: Array,
) -> None:
    """Write `out[user, signal, candidate]`. `signals` has a (basis, matrix) row for each signal."""
    totals = scratch.weights
    for item in range(len(totals)):
        totals[item] = 0
    for row in range(len(candidates)):
        _compute_bases(sequences, row, scratch)
        for signal in range(len(signals)):
            basis, first_source = signals[signal, 0], signals[signal, 1] * len(totals)
            for index in range(candidates.shape[1]):
                totals[candidates[row, index]] = 0
            for slot in range(scratch.slot_counts[basis]):
                source, weight = first_source + scratch.items[slot], scratch.bases[basis, slot]
                start, stop = matrices.starts[source], matrices.stops[source]
                for entry in range(np.uint64(start), np.uint64(stop if weight else start)):
                    totals[matrices.columns[entry]] += weight * matrices.values[entry]
            for index in range(candidates.shape[1]):
                out[row, signal, index] = totals[candidates[row, index]]
