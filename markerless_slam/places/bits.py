"""Hamming distances between binary descriptors."""

from typing import Any

import numpy as np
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
