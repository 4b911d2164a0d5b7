"""Algebra on tiny matrices inside Numba's loops, where a call to LAPACK costs ten times the sums."""

from numba import njit

from markerless_slam.core.geometry import Array


@njit(cache=True, nogil=True, error_model="numpy")
def invert(matrix: Array) -> None:
    """Invert the leading square of a positive definite matrix in place."""
    size = len(matrix)
    for pivot in range(size):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1.0
        for column in range(size):
            matrix[pivot, column] *= scale
        for row in range(size):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0.0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[pivot, column]
