# Each target sets up what it needs in .venv; only Python 3.11 or newer must be installed.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks

demo: .venv/demo
	$(BIN)/neurill demo

test: .venv/test
	$(BIN)/pytest -n auto

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

benchmarks: .venv/benchmarks
	$(BIN)/python -m benchmarks $(NAMES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable ".[$*]"
	touch $@
