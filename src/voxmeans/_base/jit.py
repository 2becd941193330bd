"""The only place with Numba options."""

import hashlib
import pickle
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding as llvm
from numba.core import codegen, event

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_COMPILING = threading.RLock()


@contextmanager
def _compiling() -> Iterator[None]:
    """Vector lanes exist only as machine code, so NUMBA_DISABLE_JIT cannot apply to ours."""
    config: Any = numba.config
    with _COMPILING:
        before, config.DISABLE_JIT = config.DISABLE_JIT, 0
        try:
            yield
        finally:
            config.DISABLE_JIT = before


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function for kernels to call. It can neither make nor return an array.

    That spares it Numba's reference counts, whose locked instructions stall an inner loop.
    """
    options: dict[str, Any] = _OPTIONS | {
        "forceinline": True,
        "no_cpython_wrapper": True,
        "_nrt": False,
    }
    with _compiling():
        return numba.njit(function, fastmath={"contract"}, **options)


def _source_files() -> list[Path]:
    return sorted(Path(__file__).parents[1].rglob("*.py"))


@cache
def _origin() -> bytes:
    """All that machine code depends on. It goes into the cache's names, so none is ever stale."""
    config: Any = numba.config
    processor = llvm.get_process_triple(), config.CPU_NAME or llvm.get_host_cpu_name()
    features = config.CPU_FEATURES or codegen.get_host_cpu_features()
    versions = numba.__version__, llvmlite.__version__, np.__version__
    digest = hashlib.sha256(repr((processor, features, versions, config.BOUNDSCHECK)).encode())
    for path in _source_files():
        digest.update(path.read_bytes())
    return digest.digest()


def _kind(value: Any) -> object:
    """What decides a value's type in Numba, found faster than by `numba.typeof`."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return (*map(type, value),) if isinstance(value, tuple) else type(value)


def _skip_compiler_on_hits(compiled: Any) -> None:
    """A cache hit first imports all that Numba can compile, which is a third of a short run.

    Machine code needs only the runtime. This reaches into Numba's private names, so wherever one
    has changed, its ordinary loading takes over.
    """
    with suppress(ImportError, AttributeError):
        from numba.core.runtime import rtsys

        load = compiled._cache.load_overload

        def load_lightly(signature: Any, context: Any) -> Any:
            with suppress(AttributeError, TypeError):
                light = context.subtarget(refresh=partial(rtsys.initialize, context))
                return load(signature, light)
            return load(signature, context)

        compiled._cache.load_overload = load_lightly


class Kernel:
    """A function that is compiled on first use, runs without the GIL and is cached on disk.

    Numba's cache writes are unlocked, and two processes can swap the signatures of one function.
    So each signature is compiled as a function of its own, with its own cache files.
    """

    def __init__(self, function: Callable[..., Any], fastmath: set[str]) -> None:
        self._function = function
        self._fastmath = fastmath
        self._compiled: dict[tuple[object, ...], Callable[..., Any]] = {}
        self.__doc__, self.__module__ = function.__doc__, function.__module__

    def __reduce__(self) -> str:
        """By name, so that a worker compiles its own, once."""
        return self._function.__name__

    def __call__(self, *args: Any) -> Any:
        key = tuple(map(_kind, args))
        if key not in self._compiled:
            with _compiling():
                self._compiled[key] = self._compile(tuple(numba.typeof(a) for a in args))
        return self._compiled[key](*args)

    def _compile(self, signature: tuple[Any, ...]) -> Callable[..., Any]:
        if signature in self._compiled:
            return self._compiled[signature]
        source = self._function
        twin = types.FunctionType(source.__code__, source.__globals__)
        stamp = hashlib.sha256(_origin() + repr(signature).encode()).hexdigest()
        twin.__qualname__ = f"{source.__name__}_{stamp[:16]}"
        compiled: Any = numba.njit(twin, fastmath=self._fastmath, **_OPTIONS)
        with suppress(RuntimeError):  # no folder is writable
            compiled.enable_caching()
            _skip_compiler_on_hits(compiled)
        try:
            compiled.compile(signature)
        except (EOFError, pickle.UnpicklingError):  # a cache file was cut short
            compiled.recompile()
            compiled.compile(signature)
        except OSError:  # a full disk costs only the cache
            if not compiled.signatures:
                raise
        compiled.disable_compile()
        self._compiled[signature] = compiled
        return compiled


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile a function whose result for one element must not depend on its place in a block."""
    return Kernel(function, {"contract"})


def summing_kernel(function: Callable[..., Any]) -> Kernel:
    """Compile a function whose float sums may be reordered, which lets them vectorise."""
    return Kernel(function, {"contract", "reassoc", "nsz"})


class _CompileListener(event.Listener):
    def __init__(self, notify: Callable[[], None]) -> None:
        self._notify = notify

    def on_start(self, _: object) -> None:
        self._notify()

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def on_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` whenever a kernel is not in the cache and has to be compiled."""
    with event.install_listener("numba:compile", _CompileListener(notify)):
        yield
