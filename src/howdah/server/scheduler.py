"""Time slicing on the event loop, so that a batch delays other requests by one slice at most.

Threads would not do: each one that holds the GIL makes the event loop wait for it.
"""

import asyncio
import time
from collections.abc import Callable, Iterable

_SLICE_SECONDS = 0.0003


class TimeSliceScheduler:
    """Runs one slice in each iteration of the event loop, round-robin over its callers."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def run_function[T](self, function: Callable[[], T]) -> T:
        async with self._lock:
            await asyncio.sleep(0)  # the loop polls its sockets here
            return function()

    async def collect_items[T](self, items: Iterable[T]) -> list[T]:
        """Evaluate a lazy iterable, in as many slices as it needs."""
        iterator, results = iter(items), []

        def run_slice() -> bool:
            deadline = time.perf_counter() + _SLICE_SECONDS
            for item in iterator:
                results.append(item)
                if time.perf_counter() > deadline:
                    return False
            return True

        is_complete = False
        while not is_complete:
            is_complete = await self.run_function(run_slice)
        return results
