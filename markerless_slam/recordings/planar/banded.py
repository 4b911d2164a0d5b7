"""Least squares for unknowns in order of time, followed by a few that belong to all times."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import linalg, sparse

from markerless_slam.core.geometry import Array

Entries = tuple[Array, Array, Array | float]  # rows, columns and values that broadcast together


def matrix_of(entries: Iterable[Entries], shape: tuple[int, int]) -> sparse.csr_array:
    flat = ([part.ravel() for part in np.broadcast_arrays(*entry)] for entry in entries)
    rows, columns, values = map(np.concatenate, zip(*flat, strict=True))
    return sparse.csr_array((values, (rows, columns)), shape)


def factorise(jacobian: sparse.csr_array, damping: Array, timed: int) -> Callable[[Array], Array]:
    """Return the function that solves (JᴴJ + diag(damping)) x = b.

    The first `timed` unknowns make a band, which LAPACK factorises far faster than a general sparse solver would.
    """
    hessian = sparse.csr_array(jacobian.conj().T @ jacobian + sparse.diags(damping))
    lower, border = sparse.tril(hessian[:timed, :timed], format="coo"), hessian[:timed, timed:].toarray()
    band = np.zeros((np.max(lower.row - lower.col) + 1, timed), hessian.dtype)
    band[lower.row - lower.col, lower.col] = lower.data
    factor = linalg.cholesky_banded(band, lower=True), True
    reduced = linalg.cho_solve_banded(factor, border) if border.size else border
    inverse = np.linalg.inv(hessian[timed:, timed:].toarray() - border.conj().T @ reduced)

    def solve(right: Array) -> Array:
        shared = inverse @ (right[timed:] - reduced.conj().T @ right[:timed])
        return np.concatenate([linalg.cho_solve_banded(factor, right[:timed]) - reduced @ shared, shared])

    return solve
