PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ifeq ($(shell command -v uv),)
INSTALL := $(BIN)/pip install --quiet
else
INSTALL := uv pip install --quiet --python $(BIN)/python
endif

.PHONY: demo test lint docs examples gallery bench check-installs check-git check-wheel

demo: $(VENV)/installed
	$(BIN)/minrisk demo

# Work stealing starts the workers far apart in the suite, so they seldom compile the same kernel at once.
test: $(VENV)/installed-test
	$(BIN)/pytest -q -n auto --dist worksteal $(TESTS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-docs
	$(BIN)/mkdocs build

examples: $(VENV)/installed
	$(BIN)/python -m examples

gallery: $(VENV)/installed
	$(BIN)/python -m examples --out docs/gallery

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(JOBS)

check-installs: check-git check-wheel

check-git check-wheel: check-%: $(VENV)/installed-release
	PATH="$(abspath $(BIN)):$$PATH" scripts/check_install.sh $*

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(INSTALL) --editable ".[$*]"
	touch $@
