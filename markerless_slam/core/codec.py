"""The one encoding, MessagePack, for the radio, the journal and the messages between nodes."""

from typing import Any

import msgspec
import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import from_row, to_row

_ELEMENTS = ("<f8", "<f4", "<i2", "|u1")


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_to_plain)


def decode(data: bytes, expected: Any) -> Any:
    """Return a value of the type or union `expected`, or raise ValueError."""
    return msgspec.msgpack.decode(data, type=expected, dec_hook=_from_plain)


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
    if element not in _ELEMENTS:
        raise ValueError(f"arrays cannot hold {element!r}")
    array = np.frombuffer(data, element).reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError("an array holds a number that is not finite")
    return array
