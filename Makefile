PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test bench

demo: .venv/sim
	$(BIN)/markerless-slam demo

test: .venv/all .venv/oldest
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest
	PYTHONPATH=.venv/oldest $(BIN)/pytest test/core test/graph test/odometry test/stored

# `make bench PART=missions` runs one part.
bench: .venv/sim
	$(BIN)/python benchmarks/figures.py $(PART)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

# The GTSAM that Python 3.10, and so Humble, gets.
.venv/oldest: | .venv/pyvenv.cfg
	$(PIP) --no-deps --target $@ gtsam==4.3a1

.venv/sim: setup.py | .venv/pyvenv.cfg
	$(PIP) -e '.[sim]'
	touch $@

.venv/all: setup.py test/ros_wheels/requirements.txt | .venv/pyvenv.cfg
	$(PIP) -e '.[sim,train,dev]' -r test/ros_wheels/requirements.txt
	$(BIN)/python test/ros_wheels/build_tf2_msgs.py
	touch $@ .venv/sim
