"""Image files."""

import re
from pathlib import Path

import cv2
import numpy as np

from markerless_slam.core.camera import Camera
from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import Array

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm")


def decode_image(data: bytes | Array, flags: int = cv2.IMREAD_ANYCOLOR) -> Array:
    """Return 8-bit grey or BGR, unless `flags` say otherwise."""
    try:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if len(data) else None
    except cv2.error as error:
        is_large = "CV_IO_MAX_IMAGE" in str(error)
        raise ValueError("the image has more than 8192x8192 pixels" if is_large else "not a readable image") from error
    if image is None:
        raise ValueError("not a readable image")
    return image


def read_image(path: Path, flags: int = cv2.IMREAD_ANYCOLOR) -> Array:
    with reading(path):
        return decode_image(path.read_bytes(), flags)


def list_images(folder: Path, pattern: str = "*") -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    paths = sorted(p for p in folder.glob(pattern) if p.suffix.lower() in SUFFIXES and not p.name.startswith("."))
    if not paths:
        raise InputError(f"{folder}: holds no images")
    return sorted(paths, key=natural_order)


def natural_order(path: Path) -> list[str | float]:
    """Text order would put frame_10 before frame_2. A name that is one decimal number is a time."""
    if re.fullmatch(r"\d+(\.\d+)?", path.stem):
        return [str(path.parent), float(path.stem)]
    parts = re.split(r"(\d+)", path.name)
    return [str(path.parent), 0, *(int(part) if index % 2 else part for index, part in enumerate(parts))]


def checked_size(image: Array, camera: Camera) -> Array:
    if image.shape[:2] != (camera.height, camera.width):
        found = f"{image.shape[1]}x{image.shape[0]}"
        raise ValueError(f"the image is {found}, but its camera is calibrated for {camera.width}x{camera.height}")
    return image
