"""Compiler policy. Importing this loads Numba, so small problems never do."""

import os
import platform
import zlib
from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.core import config, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import overload_method, register_jitable

# Full fastmath would compile NaN checks away; these two flags are enough to vectorise sums.
OPTIONS: Any = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# x86 without AVX-512 has 16 vector registers; other targets have 32. Numba's cache is per set of features.
_FEATURES = getattr(config, "CPU_FEATURES", None) or get_host_cpu_features()
HAS_FEW_REGISTERS = "+avx512f" not in _FEATURES and platform.machine().lower() in ("x86_64", "amd64")
LANES = 8 if "+avx512f" in _FEATURES else 4 if "+avx" in _FEATURES else 2  # Of float64, in one of them.

# Numba's cache misses an edit to a callee in another file, so cache names carry a checksum of them all.
_SOURCES = [
    path
    for layer in ("runtime", "data", "objective", "solvers")
    for path in sorted((Path(__file__).parents[1] / layer).rglob("*.py"))
]
_CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """A serial function that releases the GIL. Its callers own the threads."""
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    try:
        compiled = njit(function, cache=True, nogil=True, **OPTIONS, **options)
    except RuntimeError:  # No writable cache folder: compile in memory rather than fail on import.
        return njit(function, nogil=True, **OPTIONS, **options)
    # Two processes that compile at once both take the next free file number, and one's code could then be
    # loaded for the other's types. With the process in the name, the worst outcome is a second compilation.
    files = getattr(getattr(compiled, "_cache", None), "_cache_file", None)
    if files is not None and hasattr(files, "_data_name"):
        numbered = files._data_name
        files._data_name = lambda number: f"{os.getpid()}-{numbered(number)}"
    return compiled


def callee(function: Callable[..., Any], **options: Any) -> Any:
    """A function that only kernels call, and that is cached as part of them."""
    return njit(function, **(OPTIONS | _NO_WRAPPERS | options))


def in_place(function: Callable[..., Any]) -> Any:
    """A callee that allocates nothing. Its views need no reference counts, so it compiles and runs faster."""
    return callee(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A callee that becomes part of its caller's loop. It is not reassociated, so rounding tricks hold."""
    return callee(function, fastmath={"contract"}, forceinline=True)


def summand(function: Callable[..., Any]) -> Any:
    """A callee that becomes part of its caller's sum, which may be reordered."""
    return callee(function, forceinline=True)


def twofold(function: Callable[..., Any]) -> Any:
    """A function that stays plain Python, and that kernels may call too."""
    return register_jitable(**OPTIONS)(function)


def with_compiled_methods(kind: Any) -> Any:
    """Lets kernels call the methods of a NamedTuple."""
    options: Any = {"jit_options": OPTIONS}

    def register(method: Any) -> None:
        @overload_method(types.NamedTuple, method.__name__, **options)
        @wraps(method)
        def choose(self: Any, *_: Any) -> Any:
            return method if self.instance_class is kind else None

    for name, method in vars(kind).items():
        if isfunction(method) and not name.startswith("_"):
            register(method)
    return kind


@callee
def scratch(size: int, value: float) -> np.ndarray:
    """A filled buffer that starts on a cache line and has room around it.

    A vectorised loop turns scalar, and rounds differently, if it writes close to an array that it reads.
    """
    padded = np.empty(size + 128)
    padded[:] = value
    first = 64 - np.intp(padded.ctypes.data % np.uintp(64)) // 8
    return padded[first : first + size]


def unsigned(indices: np.ndarray) -> np.ndarray:
    """Unsigned indices spare Numba's check for negative ones."""
    return frozen(indices).view(f"u{indices.itemsize}")


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only, contiguous view. Writable and read-only inputs would each compile again."""
    is_ready = type(array) is np.ndarray and array.flags.c_contiguous and array.flags.aligned
    view = (array if is_ready else np.require(array, requirements=["C", "A"])).view()
    view.flags.writeable = False
    return view
