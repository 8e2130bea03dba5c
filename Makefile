PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: run test lint bench

run: $(READY)
	$(BIN)/collsweep run

test: $(READY)
	$(BIN)/pytest -n auto

bench: $(READY)
	$(BIN)/python -m benchmarks

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev,workflow]'
	touch $@
