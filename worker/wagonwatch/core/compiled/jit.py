"""Numba compilation, cached across runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import caching

from wagonwatch.core.compiled.source_hash import source_hash

F = TypeVar("F", bound=Callable[..., Any])


class _Locator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Keys on content, not on paths and times, and reads a folder that it cannot write."""

    def get_cache_path(self) -> str:
        root = numba.config.CACHE_DIR or platformdirs.user_cache_path("wagonwatch") / "kernels"
        return str(Path(root, self.get_source_stamp()[:16]))

    def get_source_stamp(self) -> str:
        # Numba watches only a function's own file, but kernels call functions and read constants of others.
        return source_hash(Path(self._py_file))

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> "_Locator":
        return cls(py_func, py_file)


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            return  # A read-only file system costs a compilation, not the run.


def kernel(**options: Any) -> Callable[[F], F]:
    """Compile a function that Python calls, and keep the machine code."""

    def compile_(function: F) -> F:
        dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
        if not numba.config.DISABLE_JIT:
            dispatcher._cache = _Cache(function)
        return cast(F, dispatcher)

    return compile_


def helper(**options: Any) -> Callable[[F], F]:
    """Compile a function that only kernels call. Without Python wrappers it compiles faster."""
    compile_ = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)
    return cast(Callable[[F], F], compile_)
