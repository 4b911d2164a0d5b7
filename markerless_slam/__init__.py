"""Decentralised multi-robot SLAM in which robots recognise each other without markers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from markerless_slam.api.pipeline import Pipeline
    from markerless_slam.api.poses import PoseEstimator
    from markerless_slam.api.rig import StereoRig
    from markerless_slam.core.camera import Camera
    from markerless_slam.core.errors import InputError

__version__ = "0.1.0"
__all__ = ["Camera", "InputError", "Pipeline", "PoseEstimator", "StereoRig"]

_MODULES = {
    "Camera": "core.camera",
    "InputError": "core.errors",
    "Pipeline": "api.pipeline",
    "PoseEstimator": "api.poses",
    "StereoRig": "api.rig",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that --help is quick and a launch file needs none of our libraries."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
