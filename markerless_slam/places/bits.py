"""Hamming distances between binary descriptors, and the processor's instructions that make their search fast."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from markerless_slam.core.geometry import Array


def as_integers(descriptors: Array) -> Array:
    """Return rows of bytes as rows of 64-bit integers, the first bit that `np.packbits` took being the highest."""
    padded = np.pad(descriptors, ((0, 0), (0, -descriptors.shape[1] % 8)))
    return np.ascontiguousarray(padded).view(">u8").astype(np.uint64)


def _count_ones(_: Any, integer: Any) -> Any:
    return types.int64(types.uint64), lambda _context, builder, _signature, arguments: builder.ctpop(*arguments)


ones: Any = intrinsic(_count_ones)  # one instruction of the processor


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        element = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        pointer, flag = context.get_value_type(types.voidptr), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        call = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(call, [builder.bitcast(element, pointer), flag(0), flag(2), flag(1)])

    return types.void(array, types.intp), generate


prefetch: Any = intrinsic(_prefetch)  # start to load the element of a contiguous array with this flat index


@njit(cache=True)
def hamming(first: Array, second: Array) -> Array:
    """Return the distance of each row of integers in `first` from each in `second`."""
    distances = np.empty((len(first), len(second)), np.float32)
    for row in range(len(first)):
        for column in range(len(second)):
            total = 0
            for part in range(first.shape[1]):
                total += ones(first[row, part] ^ second[column, part])
            distances[row, column] = total
    return distances
