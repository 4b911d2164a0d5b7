"""From a CAD model to a model folder. The only package that imports torch and ultralytics."""

import os

# Both libraries report usage over the network unless told otherwise before they are imported.
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", HF_HUB_DISABLE_TELEMETRY="1")
# Threads that spin while they wait would starve the renderers.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
