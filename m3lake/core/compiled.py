"""The compile options of every Numba kernel, and a disk cache that is safe to share.

Kernels are serial and release the GIL: Numba's `parallel=True` can abort a process that calls it from
several threads. A constant that a kernel reads must live in a module that imports this one, because
those modules make up the cache's key.
"""

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return _cached(_dispatcher(function), function)


def lean_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, so it need not count references to its arrays."""
    return _cached(_dispatcher(function, _nrt=False), function)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. It allocates nothing."""
    return cast(Function, _dispatcher(function, _nrt=False, no_cpython_wrapper=True))


def _dispatcher(function: Callable[..., Any], **options: bool) -> Any:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    resolve = dispatcher.get_call_template
    # Numba would compile it once more for each constant that a caller passes.
    dispatcher.get_call_template = lambda types, named: resolve(tuple(map(numba.types.unliteral, types)), named)
    return dispatcher


def _cached(dispatcher: Any, function: Function) -> Function:
    # With nowhere to write, each process compiles for itself.
    with suppress(OSError):
        dispatcher._cache = _SharedCache(function)
    return cast(Function, dispatcher)


@cache
def _cache_folder() -> Path:
    """A folder for each state of the kernels' sources: Numba alone misses an edit to a callee's file."""
    digest = hashlib.sha256(repr((numba.__version__, numba.config.BOUNDSCHECK)).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if b"m3lake.core.compiled" in source:
            digest.update(source)
    home = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    folder = Path(home, "m3lake", digest.hexdigest()[:16])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "lock").touch()
    return folder


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """By module and not by path, so that every installation of the same sources shares one cache."""

    def __init__(self, function: Callable[..., Any], source: str) -> None:
        super().__init__(function, source)
        self._cache_path = str(_cache_folder() / function.__module__)

    @classmethod
    def from_function(cls, function: Callable[..., Any], source: str) -> "_Locator":
        return cls(function, source)


class _Located(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _SharedCache(caching.FunctionCache):  # type: ignore[misc]
    """Unlocked, two processes can store different signatures under one file name."""

    _impl_class = _Located

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with (_cache_folder() / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        with suppress(OSError), self._locked():
            return super().load_overload(signature, target_context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError), self._locked():
            super().save_overload(signature, compiled)
