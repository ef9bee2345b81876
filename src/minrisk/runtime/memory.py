"""Two operations on addresses that Numba has no name for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function, int32_t, voidptr_t
from numba.extending import intrinsic


def _pointer(_context: Any, address: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], voidptr_t)

    return types.voidptr(types.uintp), generate


def _prefetch(_context: Any, address: Any) -> Any:
    """A hint to bring a line into the cache. Any address is safe: the hint never faults."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        signature = ir.FunctionType(ir.VoidType(), [voidptr_t, int32_t, int32_t, int32_t])
        function = get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for_reading, into_second_level, of_data = int32_t(0), int32_t(2), int32_t(1)
        builder.call(
            function, [builder.inttoptr(arguments[0], voidptr_t), for_reading, into_second_level, of_data]
        )
        return context.get_dummy_value()

    return types.void(types.uintp), generate


pointer: Any = intrinsic(_pointer)
prefetch: Any = intrinsic(_prefetch)
