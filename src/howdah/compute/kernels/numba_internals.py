"""A faster compiler pipeline and cache, built on Numba's private API.

compilation.py imports this module only on a tested Numba version.
"""

from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from numba.core import caching, codegen, compiler


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Runs one optimization round, where Numba runs three in order to prune reference counts."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass_manager, pass_builder = self._codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)


class _SubroutineLibrary(_KernelLibrary):
    """Stays unoptimized LLVM IR: each kernel links its own copy, and only those copies run."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        state = self.state
        library_class = _SubroutineLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = library_class(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        return super().compile_extra(function)


# Without Numba's runtime (NRT) there is no reference counting, whose atomic updates make threads
# that share an array contend for its cache line. It also halves the compilation time.
KERNEL_OPTIONS = {"pipeline_class": _Compiler, "no_cfunc_wrapper": True, "_nrt": False}
SUBROUTINE_OPTIONS = KERNEL_OPTIONS | {"no_cpython_wrapper": True}


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache, without the 0.3 s in which it initializes the compiler before a load."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged entry is recompiled
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # after a full disk, the next run recompiles
            super().save_overload(signature, result)


def enable_cache(dispatcher: Any) -> None:
    with suppress(RuntimeError):  # no cache directory is writable, so every run compiles
        dispatcher._cache = _KernelCache(dispatcher.py_func)


def is_uncached(dispatcher: Any) -> bool:
    cache = dispatcher._cache
    return isinstance(cache, _KernelCache) and not Path(cache._cache_file._index_path).exists()
