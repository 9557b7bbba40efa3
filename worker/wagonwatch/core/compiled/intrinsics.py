"""Memory access that Numba does not offer."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def address(_typing: Any, array: Any, offset: Any) -> Any:
    """Views made from an address are not reference-counted, which would cost more than their use."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.gep(builder.bitcast(data, cgutils.voidptr_t), [arguments[1]])

    return types.voidptr(array, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def move_bytes(_typing: Any, _target: Any, _source: Any, _size: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        cgutils.raw_memmove(builder, *arguments, 1)
        return context.get_dummy_value()

    return types.void(types.voidptr, types.voidptr, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_line(_typing: Any, _address: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        int32 = cgutils.int32_t
        signature = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        prefetch = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(prefetch, [arguments[0], int32(0), int32(2), int32(1)])  # To read, into L2, as data.
        return context.get_dummy_value()

    return types.void(types.voidptr), generate
