"""The operations of simd.py in generic LLVM IR, which compiles to the processor's widest vectors.

They depend on Numba's private array layout, so simd.py imports them only on a tested version.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from howdah.compute.kernels.bits import intrinsic
from howdah.compute.kernels.sizes import COPY_BLOCK_BYTES, LANES

_INT32 = ir.IntType(32)
_MASK = ir.IntType(LANES)


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _get_vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    vector_type = ir.VectorType(context.get_data_type(array_type.dtype), LANES)
    pointer = _get_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, vector_type.as_pointer())


def _load_vector(
    context: Any, builder: Any, value_type: Any, value: Any, index: Any, dtype: Any
) -> Any:
    """Load LANES elements of an array from `index`, or broadcast a scalar cast to `dtype`."""
    if isinstance(value_type, types.Array):
        pointer = _get_vector_pointer(context, builder, value_type, value, index)
        return builder.load(pointer, align=4)
    scalar = context.cast(builder, value, value_type, dtype)
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, LANES)(None))


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to load the cache line at a flat `index`, which may be out of bounds."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_pointer(context, builder, array, *arguments)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        read_access, max_locality, data_cache = _INT32(0), _INT32(3), _INT32(1)
        void_pointer = builder.bitcast(pointer, cgutils.voidptr_t)
        builder.call(function, [void_pointer, read_access, max_locality, data_cache])

    return types.void(array, types.int64), generate_code


@intrinsic
def copy_block(typing_context: Any, out: Any, out_start: Any, source: Any, start: Any) -> Any:
    """Copy COPY_BLOCK_BYTES bytes. For short strings, a fixed size is faster than the exact one."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out_pointer = _get_pointer(context, builder, out, *arguments[:2])
        pointer = _get_pointer(context, builder, source, *arguments[2:])
        cgutils.raw_memcpy(builder, out_pointer, pointer, cgutils.intp_t(COPY_BLOCK_BYTES), 1)

    return types.void(out, types.int64, source, types.int64), generate_code


@intrinsic
def compare_lanes(typing_context: Any, array: Any, threshold: Any, start: Any, stop: Any) -> Any:
    """Return a mask whose bit b is `array[start + b] >= threshold`.

    `threshold` is a scalar, or an array indexed like `array`. Elements from `stop` on may be read,
    but their bits are 0.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, thresholds = (
            _load_vector(context, builder, value_type, value, arguments[2], array.dtype)
            for value_type, value in zip(signature.args[:2], arguments[:2], strict=True)
        )
        is_float = isinstance(array.dtype, types.Float)
        compare = builder.fcmp_ordered if is_float else builder.icmp_signed
        mask = builder.bitcast(compare(">=", values, thresholds), _MASK)
        valid_count = builder.sub(arguments[3], arguments[2])
        valid_bits = builder.not_(builder.shl(_MASK(-1), valid_count))
        is_partial = builder.icmp_signed("<", valid_count, _MASK(LANES))
        return builder.select(is_partial, builder.and_(mask, valid_bits), mask)

    return types.int64(array, threshold, types.int64, types.int64), generate_code


@intrinsic
def update_lane_maxima(
    typing_context: Any, maxima: Any, maxima_start: Any, array: Any, start: Any
) -> Any:
    """Set LANES float32 `maxima` to the element-wise maximum of themselves and `array[start:]`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_vector_pointer(context, builder, maxima, *arguments[:2])
        old = builder.load(pointer, align=4)
        new = builder.load(_get_vector_pointer(context, builder, array, *arguments[2:]), align=4)
        larger = builder.select(builder.fcmp_ordered(">", old, new), old, new)
        builder.store(larger, pointer, align=4)

    return types.void(maxima, types.int64, array, types.int64), generate_code
