"""Vector operations and prefetching: LLVM instructions on a tested Numba version, else loops."""

from howdah.compute.kernels.compilation import USES_NUMBA_INTERNALS

if USES_NUMBA_INTERNALS:
    from howdah.compute.kernels import simd_llvm as _backend
else:
    from howdah.compute.kernels import simd_loops as _backend  # type: ignore[no-redef]

prefetch = _backend.prefetch
copy_block = _backend.copy_block
compare_lanes = _backend.compare_lanes
update_lane_maxima = _backend.update_lane_maxima
