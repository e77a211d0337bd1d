"""The decorators that compile and cache kernels.

On a tested Numba version they use its internals, for faster compilation, start-up and execution.
On any other, or with HOWDAH_NUMBA_INTERNALS=0, they use only its documented API.
"""

import os
import zlib
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, cast

import numba
from numba.core import event  # documented as the "Event API"

from howdah.core.progress import logger

# Add a version once the tests pass with numba_internals.py and simd_llvm.py on it.
TESTED_NUMBA_VERSIONS = ("0.68",)
USES_NUMBA_INTERNALS = (
    ".".join(numba.__version__.split(".")[:2]) in TESTED_NUMBA_VERSIONS
    and os.environ.get("HOWDAH_NUMBA_INTERNALS") != "0"
)

if USES_NUMBA_INTERNALS:
    from howdah.compute.kernels import numba_internals

_SOURCE_PATHS = sorted(Path(__file__).parent.glob("*.py"))
_SOURCE_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, _SOURCE_PATHS)))
_CACHE_SUFFIX = f"_{_SOURCE_CHECKSUM:08x}" + ("" if USES_NUMBA_INTERNALS else "_public")

_jit = partial(numba.njit, nogil=True, error_model="numpy")
_jit_subroutine = partial(
    _jit, **(numba_internals.SUBROUTINE_OPTIONS if USES_NUMBA_INTERNALS else {})
)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls, on its first call, and cache the code on disk."""
    # Numba's cache misses edits to a subroutine in another file, but is keyed by this name.
    function.__qualname__ += _CACHE_SUFFIX
    if not USES_NUMBA_INTERNALS:
        return cast(F, _compile_with_public_cache(function))
    dispatcher = _jit(**numba_internals.KERNEL_OPTIONS)(function)
    numba_internals.enable_cache(dispatcher)
    return cast(F, dispatcher)


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, _jit_subroutine()(function))


def reassociating_subroutine[F: Callable[..., Any]](function: F) -> F:
    """Compile a subroutine that may add floats in any order, so that its sums are vectorized."""
    return cast(F, _jit_subroutine(fastmath={"reassoc", "contract"})(function))


def is_uncached(kernel: Callable[..., Any]) -> bool:
    """Whether `kernel` has a writable cache directory, and no entry in it yet.

    Always false without Numba's internals, because its public API cannot tell.
    """
    return USES_NUMBA_INTERNALS and numba_internals.is_uncached(kernel)


def _compile_with_public_cache(function: Callable[..., Any]) -> Callable[..., Any]:
    uncached: Callable[..., Any] = _jit()(function)
    try:
        dispatcher = _jit(cache=True)(function)
    except RuntimeError:  # no cache directory is writable
        return uncached

    @wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        nonlocal dispatcher
        try:
            return dispatcher(*arguments)
        except OSError, EOFError, UnpicklingError:
            # Kernels do no I/O, so the disk is full or the cache is damaged, and nothing has run.
            dispatcher = uncached
            return uncached(*arguments)

    return call_kernel


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Logs one message when the first kernel starts to compile."""

    has_logged = False

    def on_start(self, compile_event: Any) -> None:
        module_name = compile_event.data["dispatcher"].py_func.__module__
        if not self.has_logged and module_name.startswith("howdah."):
            self.has_logged = True
            logger.info("Compiling for this processor. That takes a few seconds, once.")

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())
