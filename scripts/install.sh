#!/usr/bin/env bash
# Installs markerless_slam's Python libraries on a rover, in WORKSPACE/markerless_slam_venv. It changes nothing else.
# Usage, with ROS 2 sourced: src/markerless_slam/scripts/install.sh [WORKSPACE [PIP ARGUMENTS...]]
set -euo pipefail

fail() { echo "install.sh: $*" >&2; exit 2; }

source_folder=$(cd "$(dirname "$0")/.." && pwd)
workspace=${1:-$PWD}
python=${PYTHON:-python3}
venv=$workspace/markerless_slam_venv

[[ -d $workspace/src ]] || fail "$workspace has no src/; run this in a colcon workspace, or name one"
"$python" -c 'import rclpy' 2> /dev/null || fail "$python cannot import rclpy; source /opt/ros/DISTRO/setup.bash first"
"$python" -m venv --system-site-packages "$venv" || fail "cannot make $venv; is python3-venv installed?"
touch "$venv/COLCON_IGNORE"

# ROS's compiled modules work only with the major version of numpy that they were built for.
constraints=()
if "$python" -c 'import numpy, sys; sys.exit(not numpy.__version__.startswith("1."))'; then
    constraints=(--constraint "$source_folder/config/constraints-numpy1.txt")
fi
"$venv/bin/python" -m pip install --disable-pip-version-check --upgrade pip
"$venv/bin/python" -m pip install "${constraints[@]}" --editable "$source_folder" "${@:2}"

echo "Installed. Now: colcon build --packages-select markerless_slam"
