"""Settings for a process of our own. The library leaves its host's settings unchanged."""

import ctypes
import gc
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def configure_process(is_streaming: bool) -> None:
    """Call before importing NumPy or Polars. A streaming command retains little memory."""
    gc.set_threshold(200_000)  # importing Numba allocates many objects and no garbage
    os.environ.setdefault(
        "OPENBLAS_THREAD_TIMEOUT", "16"
    )  # its idle threads would spin at start-up
    if sys.platform == "linux":
        _configure_allocators(is_streaming)


def _configure_allocators(is_streaming: bool) -> None:
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)  # musl has none
    # Freed arrays would stay in each thread's arena. A shared one is seldom contended, since NumPy
    # allocates under the GIL and Polars has its own allocator.
    mallopt(_M_ARENA_MAX, 1)
    # Page faults are slow, so a few of the reader's 8 MB blocks are kept for reuse.
    mallopt(_M_MMAP_THRESHOLD, 10 << 20)
    mallopt(_M_TRIM_THRESHOLD, 44 << 20)
    if not is_streaming:
        # Polars would retain freed memory for 1.5 s, while the kernels allocate theirs. Huge pages
        # are faster to fault in again.
        os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:100,muzzy_decay_ms:0,thp:always")
