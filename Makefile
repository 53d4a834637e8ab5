# Every target sets up what it needs in .venv. To choose the interpreter: make test PYTHON=python3.12
PYTHON ?= python3
VENV ?= .venv
LOCK ?= requirements.lock
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet $(addprefix --constraint ,$(LOCK)) --editable
PYTEST := $(BIN)/pytest --numprocesses 2

.PHONY: run test test-quick test-evidence test-slow test-newest lint lock

run: $(VENV)/installed
	$(BIN)/mixmatch train $(ARGS)

test: $(VENV)/installed-dev
	$(MAKE) --jobs 2 --keep-going lint test-quick

test-quick: $(VENV)/installed-dev
	$(PYTEST) --dist loadfile

test-evidence: $(VENV)/installed-dev
	$(PYTEST) -m evidence

test-slow: $(VENV)/installed-dev
	$(BIN)/pytest -m "slow or evidence"

# The newest versions that pyproject.toml allows, in place of the locked ones.
test-newest:
	rm -rf .venv-newest
	$(MAKE) test VENV=.venv-newest LOCK=

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lock: | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --quiet \
		--no-annotate --custom-compile-command "make lock" --output-file requirements.lock $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml $(LOCK) | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(VENV)/installed-dev: pyproject.toml $(LOCK) | $(BIN)/pip
	$(INSTALL) ".[dev]"
	touch $@ $(VENV)/installed
