"""What a camera makes of radiance: blur, glare, auto-exposure and noise."""

import cv2
import numpy as np
from numba import njit

from markerless_slam.core.geometry import Array
from markerless_slam.sim.texture import fractal_noise

# Sony IMX174, by EMVA 1288.
FULL_WELL_ELECTRONS = 32_700.0
READ_NOISE_ELECTRONS = 6.8

LENS_BLUR_PIXELS = 0.6
GLARE = 0.06
MID_GREY = 0.2
_NOISE_POOL = 1 << 22
_GAMMA = (255 * np.linspace(0, 1, 4096) ** (1 / 2.2) + 0.5).astype(np.uint8)


class Imager:
    def __init__(self, rng: np.random.Generator, glare: float = GLARE) -> None:
        self._rng, self._glare = rng, glare
        self._noise = rng.standard_normal(_NOISE_POOL, np.float32)

    def develop(self, radiance: Array, gain: float, smear: tuple[float, float] = (0.0, 0.0)) -> Array:
        """Return 8-bit BGR; `smear` is how far, in pixels, the view moved during the exposure."""
        sigma_x, sigma_y = (float(np.hypot(LENS_BLUR_PIXELS, moved / np.sqrt(12))) for moved in smear)
        blurred = cv2.GaussianBlur(radiance, (5, 5), sigma_x, sigmaY=sigma_y)
        glare = _scattered(radiance, self._glare)
        image = np.empty(radiance.shape, np.uint8)
        offset = int(self._rng.integers(_NOISE_POOL))
        _expose(image.reshape(-1), blurred.reshape(-1), glare.reshape(-1), float(gain), self._noise, offset)
        return image


def dusty_lens(rng: np.random.Generator, width: int, height: int, dust: float) -> Array:
    """Return the share of each pixel's light that dust stops: `dust` on average, in blurred specks and smudges."""
    specks = cv2.resize(fractal_noise(rng, 128, 4, 0.8), (width, height), interpolation=cv2.INTER_CUBIC)
    return (1 - (1 - dust) ** np.exp(specks - 0.5))[..., None].repeat(3, 2)  # type: ignore[no-any-return]


def through_dust(radiance: Array, stopped: Array) -> Array:
    """Half of what the dust stops still reaches the sensor, scattered."""
    return radiance + stopped * (_scattered(radiance, 0.5) - radiance)  # type: ignore[no-any-return]


def _scattered(radiance: Array, share: float) -> Array:
    coarse = cv2.resize(radiance, (40, 30), interpolation=cv2.INTER_AREA)
    return cv2.resize(share * cv2.GaussianBlur(coarse, (0, 0), 4.0), radiance.shape[1::-1])


def metered_gain(radiance: Array) -> float:
    """Return the gain that an auto-exposure would settle on."""
    return MID_GREY / float(np.minimum(radiance[::8, ::8], 3.0).mean() + 1e-4)


@njit(cache=True, nogil=True, fastmath=True)
def _expose(image: Array, radiance: Array, glare: Array, gain: float, noise: Array, offset: int) -> None:
    for index in range(len(image)):
        electrons = (radiance[index] + glare[index]) * gain * FULL_WELL_ELECTRONS
        electrons += np.sqrt(electrons + READ_NOISE_ELECTRONS**2) * noise[(index + offset) & (_NOISE_POOL - 1)]
        image[index] = _GAMMA[int(min(max(electrons / FULL_WELL_ELECTRONS, 0.0), 1.0) * 4095)]
