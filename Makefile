PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(VENV) --constraint constraints.txt

.PHONY: run test test-fast lint bench fuzz

run: $(VENV)/installed
	$(BIN)/closecall demo $(ARGS)

# Two workers already fill two cores, and threads in linear algebra would only wait for each other.
test test-fast: export OPENBLAS_NUM_THREADS = 1

test: $(VENV)/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

test-fast: $(VENV)/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m 'not (slow or llama or phoenix)' $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

fuzz: $(VENV)/installed-dev
	$(BIN)/python tests/fuzz/fuzz.py $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("Closecall needs Python 3.11 or newer: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

# uv installs the same pins as pip, in a seventh of the time.
$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv==0.13.15

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing into $(VENV)."
	$(INSTALL) --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing into $(VENV), with the test tools."
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/installed

include tests/llama/llama.mk tests/links/phoenix.mk
