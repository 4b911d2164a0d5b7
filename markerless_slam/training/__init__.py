"""From a CAD model to a model folder. The only package that imports torch and ultralytics."""

import os

# Both libraries report usage over the network unless told otherwise before they are imported.
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", HF_HUB_DISABLE_TELEMETRY="1")
# The HTTP client overflows on a wait of over 24 days, which some set to mean "for ever".
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > 10**6:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(10**6)
# Threads that spin while they wait would starve the renderers.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
