from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

NAME = "markerless_slam"
SIM = ["trimesh>=4.6", "yourdfpy", "pycollada", "xacrodoc>=2", "fast-simplification"]
# torch 2.14 is the last for Python 3.10; the ONNX exporter that we use is deprecated, and may go in any release.
TRAIN = [*SIM, "torch>=2.14,<2.17", "torchvision", "timm", "safetensors", "onnx", "ultralytics-opencv-headless>=8.4"]
VIEW = ["rerun-sdk>=0.23"]
CHECKS = ["evo", "import-linter>=2.5", "mypy", "playwright", "pytest", "rasterio", "ruff", "setuptools"]
DEV = [*VIEW, *CHECKS, "matplotlib", "psutil"]
SHARED = ["launch", "config", *sorted(glob("models/*"))]

setup(
    name=NAME,
    version="0.1.0",
    description="Multi-robot stereo-inertial SLAM in which robots find each other by their shape",
    long_description=Path("README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",  # a node runs on its ROS distribution's Python: 3.10 on Humble, 3.12 on Jazzy
    packages=find_packages(include=[f"{NAME}*"]),
    package_data={f"{NAME}.sim": ["robots/*", "scenarios/*"], f"{NAME}.results": ["report.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        *((f"share/{NAME}/{folder}", glob(f"{folder}/*.*")) for folder in SHARED),
    ],
    install_requires=[
        "gtsam>=4.3a1",
        "jinja2",
        "lz4",
        "mcap>=1.2",
        "msgspec>=0.19",
        "llvmlite",
        "numba>=0.59",
        "numpy>=1.26",
        "onnxruntime>=1.17",
        "opencv-python-headless>=4.9,<5",  # 5 has no AKAZE
        "plotly>=5",
        "pupil-apriltags",
        "pymap3d>=3",
        "pyyaml",
        "rosbags>=0.10.10",
        "scipy>=1.11",
        "small_gicp",
        "tifffile",
        "tqdm",
        "zstandard",
    ],
    extras_require={"sim": SIM, "train": TRAIN, "view": VIEW, "dev": DEV},
    entry_points={
        "console_scripts": [
            f"markerless-slam = {NAME}.cli.main:main",
            f"markerless-slam-node = {NAME}.ros.processes:exec_node",
        ]
    },
)
