"""A Kalman filter's errors, where some measurements may still be revised."""

import numpy as np

from markerless_slam.core.geometry import Array


class Belief:
    """Two Gaussians over the error of one estimate.

    The settled one has the measurements that are final, each once. The current one has the provisional ones too,
    and the estimate is its mean: whoever holds the estimate must move it by each change that a method returns.
    Jacobians and residuals are taken at the estimate, and weighted to unit noise.
    """

    def __init__(self, sigmas: Array) -> None:
        self._settled_mean = np.zeros(len(sigmas))
        self._covariances = np.array([np.diag(np.square(sigmas))] * 2)

    @property
    def covariance(self) -> Array:
        return self._covariances[1]  # type: ignore[no-any-return]

    def map(self, rows: slice, jacobian: Array, noise: Array | float = 0.0) -> None:
        """Replace the errors in `rows` by a linear function of the leading ones, plus noise."""
        leading, both = slice(jacobian.shape[1]), self._covariances
        self._settled_mean[rows] = jacobian @ self._settled_mean[leading]
        both[:, rows] = jacobian @ both[:, leading]
        both[:, :, rows] = both[:, :, leading] @ jacobian.T
        both[:, rows, rows] += noise

    def moved(self, change: Array) -> Array:
        """Note that the estimate moves, with no news."""
        self._settled_mean -= change
        return change

    def fuse(self, jacobian: Array, residuals: Array) -> Array:
        """Take a final measurement."""
        self.settle(jacobian, residuals)
        gain = _gain(self.covariance, jacobian)
        self._covariances[1] = _narrowed(self.covariance, gain, jacobian)
        return self.moved(gain @ residuals)

    def revise(self, jacobian: Array, residuals: Array) -> Array:
        """Take this in place of all provisional measurements so far."""
        gain = _gain(self._covariances[0], jacobian)
        self._covariances[1] = _narrowed(self._covariances[0], gain, jacobian)
        return self.moved(self._settled_mean + gain @ (residuals - jacobian @ self._settled_mean))

    def settle(self, jacobian: Array, residuals: Array) -> None:
        """Make a provisional measurement final."""
        gain = _gain(self._covariances[0], jacobian)
        self._covariances[0] = _narrowed(self._covariances[0], gain, jacobian)
        self._settled_mean += gain @ (residuals - jacobian @ self._settled_mean)


def _gain(covariance: Array, jacobian: Array) -> Array:
    shared = jacobian @ covariance
    return np.linalg.solve(shared @ jacobian.T + np.eye(len(jacobian)), shared).T


def _narrowed(covariance: Array, gain: Array, jacobian: Array) -> Array:
    kept = np.eye(len(covariance)) - gain @ jacobian
    narrowed = kept @ covariance @ kept.T + gain @ gain.T  # Joseph's form, which rounding cannot make negative
    return (narrowed + narrowed.T) / 2
