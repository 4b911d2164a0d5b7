"""Image files."""

from pathlib import Path

import cv2
import numpy as np

from markerless_slam.core.camera import Camera
from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import Array

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm")


def decode_image(data: bytes | Array, flags: int = cv2.IMREAD_ANYCOLOR) -> Array:
    """Return 8-bit grey or BGR."""
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION) if len(data) else None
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
    # Text order would put 10.png before 2.png.
    return sorted(paths, key=lambda path: int(path.stem)) if all(path.stem.isdecimal() for path in paths) else paths


def read_sized(path: Path, camera: Camera) -> Array:
    image = read_image(path)
    with reading(path):
        return checked_size(image, camera)


def checked_size(image: Array, camera: Camera) -> Array:
    if image.shape[:2] != (camera.height, camera.width):
        found = f"{image.shape[1]}x{image.shape[0]}"
        raise ValueError(f"the image is {found}, but its camera is calibrated for {camera.width}x{camera.height}")
    return image
