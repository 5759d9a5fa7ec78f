PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Many tests wait on leases and servers, so three of them keep two cores busy.
PYTEST := $(BIN)/pytest -n 3
# Python compiles the few modules that are used, once, and every test process shares the result.
INSTALL := $(BIN)/pip install --no-compile -c constraints.txt
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick lint reference constraints

demo: $(VENV)/.installed
	$(BIN)/worldlab demo $(ARGS)

test: lint
	$(PYTEST) $(ARGS)

test-quick: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(VENV)/.installed-dev
	$(BIN)/python -m tests.support.reference > docs/reference.md

# Pins what is installed now. The local suffix (+cpu) goes, so any build of that torch will do.
constraints: $(VENV)/.installed-dev
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[dev]'
	touch $@ $(VENV)/.installed
