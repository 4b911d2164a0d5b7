"""Which pixels have the model's colours rather than those round it, as learnt from the image itself."""

import numpy as np
from numba import njit
from scipy.ndimage import gaussian_filter

from markerless_slam.core.geometry import Array

BINS = 16
MOST_LOG_ODDS = 2.5


def colour_log_odds(image: Array, coverage: Array) -> Array:
    """Return each pixel's log odds of being the model. The image (channels, rows, columns) is in linear light."""
    bins, counts = _histograms(image, coverage)
    counts = gaussian_filter(counts, 0.6, mode="nearest", radius=1, axes=(1, 2, 3)).reshape(2, -1)
    shares = counts / (counts.sum(1, keepdims=True) + 1) + 3e-4
    return np.clip(np.log(shares[1] / shares[0]), -MOST_LOG_ODDS, MOST_LOG_ODDS)[bins]


@njit(cache=True, nogil=True, fastmath=True)
def _histograms(image: Array, coverage: Array) -> tuple[Array, Array]:
    """Return each pixel's bin of brightness and hue, and the counts outside the model and on it."""
    bins, counts = np.empty(coverage.shape, np.int32), np.zeros((2, BINS, BINS, BINS), np.float32)
    for y in range(coverage.shape[0]):
        for x in range(coverage.shape[1]):
            # The offset keeps the noise of dark pixels from passing for hue.
            blue, green, red = image[0, y, x] + 0.004, image[len(image) // 2, y, x] + 0.004, image[-1, y, x] + 0.004
            brightness = min(int(BINS * np.sqrt(np.sqrt((blue + green + red) / 3)) * 1.3 - 0.3 * BINS), BINS - 1)
            blueness = int(BINS * min(max(0.5 + 0.8 * (blue - green) / (blue + green), 0), 0.999))
            redness = int(BINS * min(max(0.5 + 0.8 * (red - green) / (red + green), 0), 0.999))
            bins[y, x] = (brightness * BINS + blueness) * BINS + redness
            if abs(coverage[y, x] - 0.5) > 0.49:
                counts[int(coverage[y, x] > 0.5), brightness, blueness, redness] += 1
    return bins, counts
