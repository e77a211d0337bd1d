"""T: how often each item is followed by another, within a few steps."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from howdah.compute.kernels.sequences import Sequences
from howdah.compute.kernels.transitions import (
    MAX_FOLLOWERS,
    MAX_STEP_GAP,
    StepEntries,
    TransitionScratch,
    count_transitions,
    number_steps,
)
from howdah.compute.sparse_ops import group_by_key
from howdah.core.parallel import run_ranges
from howdah.core.sparse import NO_VALUES, Array, SparseMatrix
from howdah.data.protocols import Dataset, Engine
from howdah.models.algorithms import item_matrix
from howdah.models.parameters import RowBlock

_ROW_LENGTH = 100
_SOURCE_DAMPING, _FOLLOWER_DAMPING, _DAMPING_OFFSET = 0.35, 0.2, 5
_ENTRY_COST = 100


def fit_transitions(
    engine: Engine, sequences: Dataset[Sequences], user_counts: Array
) -> Dataset[RowBlock]:
    counts = user_counts + _DAMPING_OFFSET
    scales = engine.broadcast(
        np.array([counts**-_SOURCE_DAMPING, counts**-_FOLLOWER_DAMPING], "f4")
    )
    entries = sequences.map(_number_entries)
    if entries.partition_count == 1:
        return entries.map(lambda part: _count_block(part, slice(0, len(counts)), scales.value))
    # A block's task receives its items' entries, each with those that follow it.
    costs = np.cumsum(user_counts + _ROW_LENGTH)
    block_cost = min(item_matrix.BLOCK_ENTRIES // 2, costs[-1] / engine.parallelism)
    cuts = costs.searchsorted(np.arange(block_cost, costs[-1], block_cost))
    spans = [slice(*bounds) for bounds in pairwise(sorted({0, *cuts.tolist(), len(counts)}))]

    def split_entries(part: StepEntries) -> Iterator[tuple[int, StepEntries]]:
        return ((index, _select_windows(part, span)) for index, span in enumerate(spans))

    return entries.shuffle(split_entries, len(spans)).map_indexed(
        lambda index, parts: _count_block(_concatenate_entries(parts), spans[index], scales.value)
    )


def _number_entries(sequences: Sequences) -> StepEntries:
    items = sequences.matrix.columns
    arrays = (np.empty(len(items), dtype) for dtype in (np.int64, np.uint32, np.float32))
    entries = StepEntries(items, *arrays)
    number_steps(sequences, entries)
    return entries


def _select_windows(entries: StepEntries, items: slice) -> StepEntries:
    is_source = (items.start <= entries.items) & (entries.items < items.stop)
    starts, size = entries.step_stops[is_source].astype(np.int64), len(is_source) + 1
    stops = entries.steps.searchsorted(entries.steps[is_source] + MAX_STEP_GAP, "right")
    stops = np.minimum(stops, starts + MAX_FOLLOWERS)
    depths = np.cumsum(np.bincount(starts, minlength=size) - np.bincount(stops, minlength=size))
    mask = is_source | (depths[:-1] > 0)
    selected = StepEntries(*(array[mask] for array in entries))
    new_stops = np.cumsum(mask, dtype=np.uint32)[selected.step_stops - 1]
    return selected._replace(step_stops=new_stops)


def _concatenate_entries(parts: Iterable[StepEntries]) -> StepEntries:
    shifted, first_step, first_entry = [], 0, 0
    for part in parts:
        steps, step_stops = part.steps + first_step, part.step_stops + np.uint32(first_entry)
        shifted.append(part._replace(steps=steps, step_stops=step_stops))
        first_step = steps.max(initial=first_step) + MAX_STEP_GAP + 1
        first_entry += len(steps)
    return StepEntries(*map(np.concatenate, zip(*shifted, strict=True)))


def _count_block(entries: StepEntries, items: slice, scales: Array) -> RowBlock:
    item_count, indices = scales.shape[1], np.arange(len(entries.items), dtype=np.uint32)
    by_item = group_by_key(entries.items, item_count, indices, NO_VALUES).select_rows(items)
    shape = by_item.row_count, min(_ROW_LENGTH, item_count)
    outputs = np.zeros(shape[0], np.int64), np.zeros(shape, np.uint32), np.zeros(shape, np.float32)

    def count_range(start: int, stop: int, scratch: TransitionScratch) -> None:
        rows = slice(start, stop)
        counts, columns, weights = (array[rows] for array in outputs)
        sources = by_item.select_rows(rows), items.start + start
        count_transitions(*sources, entries, scales, scratch, counts, columns, weights)

    costs = _ENTRY_COST * (by_item.lengths + 1)
    run_ranges(
        "Counting transitions", costs, count_range, lambda: TransitionScratch.create(item_count)
    )
    return RowBlock(items.start, SparseMatrix.from_padded(*outputs).to_contiguous())
