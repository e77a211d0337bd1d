"""The operations of simd.py as plain loops, for any Numba version. simd_llvm.py documents them."""

from typing import Any

import numpy as np
from numba import extending, types

from howdah.compute.kernels.compilation import subroutine
from howdah.compute.kernels.sizes import COPY_BLOCK_BYTES, LANES
from howdah.core.sparse import Array


@subroutine
def prefetch(array: Array, index: int) -> None:
    """Do nothing: a prefetch affects only speed."""


@subroutine
def copy_block(out: Array, out_start: int, source: Array, start: int) -> None:
    for offset in range(COPY_BLOCK_BYTES):
        out[np.uint64(out_start + offset)] = source[np.uint64(start + offset)]


def _get_threshold(threshold: Array | float, index: int) -> float:
    raise NotImplementedError("Only compiled code can call _get_threshold.")


@extending.overload(_get_threshold)  # type: ignore[untyped-decorator]
def _specialize_get_threshold(threshold, index) -> Any:  # type: ignore[no-untyped-def]
    if isinstance(threshold, types.Array):
        return lambda threshold, index: threshold[index]
    return lambda threshold, index: threshold


@subroutine
def compare_lanes(array: Array, threshold: Array | float, start: int, stop: int) -> int:
    mask = 0
    for lane in range(min(LANES, stop - start)):
        index = np.uint64(start + lane)
        mask |= np.int64(array[index] >= _get_threshold(threshold, index)) << lane
    return mask


@subroutine
def update_lane_maxima(maxima: Array, maxima_start: int, array: Array, start: int) -> None:
    for lane in range(LANES):
        old, new = maxima[np.uint64(maxima_start + lane)], array[np.uint64(start + lane)]
        maxima[np.uint64(maxima_start + lane)] = old if old > new else new
