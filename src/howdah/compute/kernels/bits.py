"""Bit operations on scalars, as single LLVM instructions, through Numba's documented API."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import extending, types

intrinsic = cast(Callable[[Callable[..., Any]], Callable[..., Any]], extending.intrinsic)


@intrinsic
def count_trailing_zeros(typing_context: Any, mask: Any) -> Any:
    """Return the index of the lowest set bit of a nonzero `mask`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_zero_undefined = ir.IntType(1)(1)
        return builder.cttz(arguments[0], is_zero_undefined)

    return types.int64(types.int64), generate_code


@intrinsic
def count_set_bits(typing_context: Any, mask: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate_code


@intrinsic
def bitcast_to_int(typing_context: Any, number: Any) -> Any:
    """Reinterpret 32 or 64 bits as a signed integer. Positive floats keep their order."""
    bit_count = 32 if number in (types.int32, types.uint32, types.float32) else 64

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(bit_count))

    return (types.int32 if bit_count == 32 else types.int64)(number), generate_code


@intrinsic
def bitcast_to_float32(typing_context: Any, bits: Any) -> Any:
    """Reinterpret the low 32 `bits` as a float32."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.trunc(arguments[0], ir.IntType(32)), ir.FloatType())

    return types.float32(types.int64), generate_code
