"""ONNX Runtime sessions."""

import logging
import os
from functools import cache
from pathlib import Path

import numpy as np

from markerless_slam.core.camera import to_colour
from markerless_slam.core.errors import reading
from markerless_slam.core.geometry import Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads

import onnxruntime


@cache
def _announce(path: Path, provider: str) -> None:
    logging.getLogger(__name__).info("%s runs on ONNX Runtime's %s", path, provider)


class Network:
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other stages need the other cores
        usable = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [provider for provider in usable if provider in onnxruntime.get_available_providers()]
        with reading(path, Exception):
            self._session = onnxruntime.InferenceSession(path.read_bytes(), options, providers)
        # A provider that is offered may still fail to load, so ask the session.
        _announce(path, self._session.get_providers()[0])

    def __call__(self, image: Array) -> list[Array]:
        """Return the outputs, channels last, for one grey or BGR image."""
        return [np.moveaxis(output[0], 0, -1) for output in self._session.run(None, {"image": to_colour(image)[None]})]
