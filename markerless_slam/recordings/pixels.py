"""The pixels of Image and CompressedImage messages."""

from typing import Any

import cv2
import numpy as np

from markerless_slam.core.geometry import Array
from markerless_slam.recordings.images import decode_image

_COLOURS = {
    "mono": (1, None),
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "bayer_rggb": (1, cv2.COLOR_BayerRGGB2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerBGGR2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGBRG2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGRBG2BGR),
}
# Bytes per channel, channels, and the conversion to grey or BGR.
ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{f"{name}{8 * size}": (size, *layout) for name, layout in _COLOURS.items() for size in (1, 2)},
    "8UC1": (1, 1, None),
    "8UC3": (1, 3, None),
    "16UC1": (2, 1, None),
    **dict.fromkeys(("yuv422", "uyvy"), (1, 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (1, 2, cv2.COLOR_YUV2BGR_YUY2)),
    "nv12": (1, 1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": (1, 1, cv2.COLOR_YUV2BGR_NV21),
}
JPEG_START, PNG_START, PNG_DEPTH_BYTE = b"\xff\xd8", b"\x89PNG", 24


def is_whole(message: Any) -> bool:
    """Drivers publish an empty or short image when a transfer fails."""
    if _is_compressed(message):
        return _has_its_end(bytes(message.data))
    return bool(0 < message.height * message.step <= len(message.data))


def _is_compressed(message: Any) -> bool:
    return hasattr(message, "format")


def _has_its_end(data: bytes) -> bool:
    """JPEG and PNG mark their ends, so they need not be decoded yet."""
    for start, end in (JPEG_START, b"\xff\xd9"), (PNG_START, b"IEND"):
        if data.startswith(start):
            return data.rfind(end) > PNG_DEPTH_BYTE
    try:
        return decode_image(data).size > 0
    except ValueError:
        return False


def bits_used(message: Any) -> int:
    """Many 16-bit images come from a sensor of 10, 12 or 14 bits, and fill only the low ones."""
    if _is_compressed(message):
        start = bytes(message.data[: PNG_DEPTH_BYTE + 1])
        is_shallow = start.startswith(JPEG_START) or (start.startswith(PNG_START) and start[-1] < 16)
    else:
        is_shallow = ENCODINGS.get(message.encoding, (1,))[0] == 1
    if is_shallow:
        return 8
    values = _values(message)[0]
    bits = int(values[..., :3].max() if values.ndim == 3 else values.max()).bit_length()
    return max(bits + bits % 2, 8)


def pixels_of(message: Any, bits: int = 16) -> Array:
    """Return 8-bit grey or BGR. `bits` are those that a 16-bit image uses."""
    values, conversion = _values(message)
    if values.itemsize == 2:
        values = (values >> (bits - 8)).astype(np.uint8)
    values = np.ascontiguousarray(values)
    try:
        return values if conversion is None else cv2.cvtColor(values, conversion)
    except cv2.error as error:
        raise ValueError("the image's size does not suit its encoding") from error


def _values(message: Any) -> tuple[Array, int | None]:
    if _is_compressed(message):
        image = decode_image(message.data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
        return image, _unpacking(message.format, is_colour=image.ndim == 3)
    if message.encoding not in ENCODINGS:
        raise ValueError(f"the encoding {message.encoding!r} is none of {', '.join(ENCODINGS)}")
    size, channels, conversion = ENCODINGS[message.encoding]
    height = message.height * 3 // 2 if message.encoding.startswith("nv") else message.height
    if (used := message.width * channels * size) > message.step or height * message.step > len(message.data):
        raise ValueError(f"its step and data are too short for {message.width}x{message.height} {message.encoding}")
    rows = np.frombuffer(message.data, np.uint8, height * message.step).reshape(height, message.step)[:, :used]
    if size == 2:
        rows = np.ascontiguousarray(rows).view(">u2" if message.is_bigendian else "<u2")
    return rows if channels == 1 else rows.reshape(height, message.width, channels), conversion


def _unpacking(form: str, is_colour: bool) -> int | None:
    """The form is `ORIGINAL; CODEC compressed PACKED`. Without a last word, the original was packed as it was."""
    original, _, rest = form.partition(";")
    packed = rest.partition("compressed")[2].strip() or original.strip()
    if is_colour:
        return cv2.COLOR_RGB2BGR if rest and packed.startswith("rgb") else None
    return ENCODINGS[packed][2] if packed.startswith("bayer") and packed in ENCODINGS else None
