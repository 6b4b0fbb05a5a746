PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-oldest

demo: .venv/.installed
	$(BIN)/rsbench demo

test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 8 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests on the oldest Python and the oldest dependencies that pyproject.toml allows. Needs uv.
test-oldest:
	uv venv --clear --python 3.11 .venv-oldest
	uv pip install --python .venv-oldest --resolution lowest-direct --editable ".[dask,spandrel]" \
		"torchvision>=0.22" "pytest>=8.3" "hypothesis>=6.130" "playwright>=1.50"
	.venv-oldest/bin/pytest

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/.installed
