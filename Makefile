PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint examples gallery bench

demo: $(VENV)/installed
	$(BIN)/minrisk demo

test: $(VENV)/installed-test
	$(BIN)/pytest -q -n auto

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

examples: $(VENV)/installed
	$(BIN)/python -m examples

gallery: $(VENV)/installed
	$(BIN)/python -m examples --out docs/gallery

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(JOBS)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
