"""Threads over row ranges. Kernels and Polars release the GIL, so plain threads use every core."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl

from howdah.core.cgroups import get_cpu_count
from howdah.core.progress import track_stage
from howdah.core.sparse import Array, SparseMatrix

# A range of this many updates takes some tens of milliseconds, which bounds the delay of Ctrl-C.
RANGE_COST = 20_000_000
_thread_count: ContextVar[int | None] = ContextVar("thread_count", default=None)

# Polars binds NumPy on first use, and fails if two threads make that first use together.
pl.Series(np.empty(0))


def get_thread_count() -> int:
    return _thread_count.get() or get_cpu_count()


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run the block on `count` threads. None keeps the current count."""
    with _thread_count.set(count or _thread_count.get()):
        yield


def map_ordered[T, R](
    function: Callable[[T], R], inputs: Iterable[T], extra_thread: bool = False
) -> Iterator[R]:
    """Like `map`, on all threads, reading only a few inputs ahead of the consumer.

    A `function` that blocks on Polars' threads needs an `extra_thread` to keep every core busy.
    """
    thread_count, is_complete = get_thread_count(), False
    pool = ThreadPoolExecutor(thread_count + (extra_thread and thread_count > 1))
    try:
        yield from pool.map(function, inputs, buffersize=2 * thread_count)
        is_complete = True
    finally:
        pool.shutdown(wait=is_complete, cancel_futures=True)  # Ctrl-C need not wait for a compiler


def map_ranges[R](
    label: str | None, costs: Array, function: Callable[[int, int], R], cost_factor: float = 1
) -> Iterator[R]:
    """Yield `function(start, stop)` for ranges that cover all rows, or for one empty range.

    A range costs up to `cost_factor` times RANGE_COST, and less towards the end, so that the
    threads finish together.
    """
    cumulative = np.concatenate(([0], np.cumsum(costs, dtype=np.int64)))
    share_count = 3 * get_thread_count()

    def generate_ranges() -> Iterator[tuple[int, int]]:
        start = stop = 0
        while stop < len(costs):
            share = int(cumulative[-1] - cumulative[start]) // share_count
            end = cumulative[start] + min(
                int(cost_factor * RANGE_COST), max(RANGE_COST // 20, share)
            )
            stop = max(start + 1, int(cumulative.searchsorted(end, "right")) - 1)
            yield start, stop
            start = stop
        if not stop:
            yield 0, 0

    def run_range(bounds: tuple[int, int]) -> tuple[int, R]:
        return int(cumulative[bounds[1]] - cumulative[bounds[0]]), function(*bounds)

    with track_stage(label, int(cumulative[-1])) as report_progress:
        for cost, result in map_ordered(run_range, generate_ranges()):
            report_progress(cost)
            yield result


def run_ranges[S](
    label: str | None,
    costs: Array,
    function: Callable[[int, int, S], object],
    create_scratch: Callable[[], S],
) -> None:
    """Call `function(start, stop, scratch)` over all rows, with one scratch for each thread."""
    thread_state = threading.local()

    def run_range(start: int, stop: int) -> None:
        if not hasattr(thread_state, "scratch"):
            thread_state.scratch = create_scratch()
        function(start, stop, thread_state.scratch)

    deque(map_ranges(label, costs, run_range), maxlen=0)


def concatenate_parts(parts: list[Any], lengths: list[int], dtype: type) -> Array:
    """Concatenate arrays and repeated scalars. Each is released from `parts` once it is copied."""
    result: Array = np.empty(sum(lengths), dtype)
    offsets = [0, *accumulate(lengths)]

    def move_part(index: int) -> None:
        result[offsets[index] : offsets[index + 1]], parts[index] = parts[index], None

    deque(map_ordered(move_part, range(len(parts))), maxlen=0)
    return result


def map_slices[R](function: Callable[[slice], R], length: int, step: int = 1 << 19) -> list[R]:
    """Call `function` on slices small enough that its temporaries stay in the cache."""
    if length <= step:
        return [function(slice(0, length))]
    slices = (slice(start, start + step) for start in range(0, length, step))
    return list(map_ordered(function, slices))


def map_row_slices[R](
    function: Callable[[slice], R], matrix: SparseMatrix, entry_count: int = 1 << 18
) -> list[R]:
    """Call `function` on slices of rows that hold `entry_count` entries on average."""
    step = 1 + matrix.row_count * entry_count // max(int(matrix.lengths.sum()), 1)
    return map_slices(function, matrix.row_count, step)
