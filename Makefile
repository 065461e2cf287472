PYTHON ?= python3
SUITE ?= all
ARGS ?=
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
INSTALL := $(PIP_INSTALL) --editable
# These run on our Gymnasium and MuJoCo, but would have pip replace them with older ones.
PINNING_OLD_VERSIONS := carl-bench metaworld

.PHONY: bench test lint pytest oldest

bench: .venv/installed
	$(BIN)/python benchmarks/run.py --suite $(SUITE) $(ARGS)

test: lint pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pytest: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# The smoke suites, with each dependency at the lower bound that pyproject.toml declares.
oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	sed -n '/^dependencies/,/^]/p' pyproject.toml \
	    | sed -En 's/^ *"([a-z0-9-]+)[^>]*>=([0-9.]+)",/\1==\2/p' > .venv-oldest/bounds.txt
	.venv-oldest/bin/python -m pip install --constraint .venv-oldest/bounds.txt .
	.venv-oldest/bin/transferbench run --suite all --preset smoke --out .venv-oldest/runs

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[dev,carl]"
	$(PIP_INSTALL) --no-deps $(PINNING_OLD_VERSIONS)
	touch .venv/installed $@
