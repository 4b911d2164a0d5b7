"""The one encoding, MessagePack, for the radio, the journal and the messages between nodes."""

from functools import cache
from typing import Any

import msgspec
import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import Array, from_row, to_row

_ELEMENTS = ("<f8", "<f4", "<i2", "|u1")
_COVARIANCE, _PATH = "cov", "path"
_UPPER = np.triu_indices(6)
_MIRRORED = np.zeros((6, 6), int)
_MIRRORED[_UPPER] = _MIRRORED.T[_UPPER] = np.arange(21)
_PATH_UNITS = np.array([1e-6] + [1e-4] * 3 + [2e-5] * 4)  # seconds, metres and a quaternion


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_to_plain)


def decode(data: bytes | msgspec.Raw, expected: Any) -> Any:
    """Return a value of the type or union `expected`, or raise ValueError."""
    try:
        return _decoder(expected).decode(data)
    except (RecursionError, OverflowError) as error:
        raise ValueError("it is nested too deeply, or holds too large a number") from error


def rounded_covariance(covariance: Array) -> object:
    """Return what to encode in place of a symmetric 6x6 array: its upper half in single precision."""
    return _COVARIANCE, None, covariance[_UPPER].astype("<f4").tobytes()


def rounded_path(path: Array) -> object:
    """Return what to encode in place of a step's path: second differences of whole units, which take few bytes."""
    if path.shape[1:] != (8,) or not len(path) or not np.all(np.abs(path) < 1e9):
        return path
    units = np.rint(path / _PATH_UNITS).astype(np.int64)
    return _PATH, None, np.diff(units, 2, axis=0, prepend=np.zeros((2, 8), np.int64)).ravel().tolist()


@cache
def _decoder(expected: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(expected, dec_hook=_from_plain)


def _to_plain(value: object) -> object:
    if isinstance(value, Pose3):
        return to_row(value).tolist()
    if isinstance(value, np.ndarray) and value.dtype.str in _ELEMENTS:
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"cannot encode {value!r}")


def _from_plain(expected: type, plain: Any) -> object:
    if expected is Pose3:
        return from_row(plain)
    element, shape, data = plain
    if element == _PATH:
        differences = np.fromiter(data, np.int64).reshape(-1, 8)
        return (differences.cumsum(0).cumsum(0) * _PATH_UNITS).astype(np.float32)
    if element == _COVARIANCE:
        return _finite(np.frombuffer(data, "<f4")).reshape(21)[_MIRRORED].astype(float)
    if element not in _ELEMENTS:
        raise ValueError(f"arrays cannot hold {element!r}")
    return _finite(np.frombuffer(data, element).reshape(shape))


def _finite(array: Array) -> Array:
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise ValueError("an array holds a number that is not finite")
    return array
