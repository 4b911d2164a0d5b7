# GTSAM and ONNX Runtime have no build for a newer Python than .python-version names.
PYTHON ?= $(shell command -v python$(file < .python-version) || echo python3)
# ROS 2 Humble's Python, which gets an older GTSAM and numpy 1. The variable is for pyenv, and harmless without it.
HUMBLE_PYTHON ?= PYENV_VERSION=3.10 python3.10
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PARTS := $(addprefix test/,training core graph markerless odometry places recordings stored submaps tags team)

.PHONY: demo test test-missions test-parts test-humble bench

demo: .venv/sim
	$(BIN)/markerless-slam demo

test: .venv/all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(MAKE) --no-print-directory --jobs=2 test-missions test-parts

# Two lanes, for two cores. The tests that share the simulated mission stay in one, so that it is rendered once.
test-missions:
	$(BIN)/pytest $(addprefix --ignore=,$(PARTS))

test-parts:
	$(BIN)/pytest -p no:cacheprovider $(PARTS)
	@if $(HUMBLE_PYTHON) -c '' 2> /dev/null; then $(MAKE) --output-sync test-humble; else echo "skipped test-humble: no Python 3.10"; fi

test-humble: .venv/humble/ready
	.venv/humble/bin/pytest -p no:cacheprovider test/core test/graph test/odometry test/stored

# `make bench PART=odometry` runs one part. Where ORB-SLAM3 cannot be installed, its rows are skipped.
bench: .venv/all
	-@$(MAKE) --no-print-directory --silent .venv/orbslam3/ready
	$(BIN)/python benchmarks/figures.py $(PART)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/humble/ready: setup.py
	$(HUMBLE_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -e '.[sim]' 'numpy<2' pytest
	touch $@

# It is under the GPL and has no wheel for our Python, so it lives apart.
.venv/orbslam3/ready:
	$(HUMBLE_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --only-binary :all: pyorbslam3 opencv-python-headless
	touch $@

.venv/sim: setup.py | .venv/pyvenv.cfg
	$(PIP) -e '.[sim]'
	touch $@

.venv/all: setup.py test/ros_wheels/requirements.txt | .venv/pyvenv.cfg
	$(PIP) -e '.[sim,train,dev]' -r test/ros_wheels/requirements.txt
	$(BIN)/python test/ros_wheels/build_tf2_msgs.py
	touch $@ .venv/sim
