PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-quick lint reference constraints

demo: $(VENV)/.installed
	$(BIN)/worldlab demo $(ARGS)

test: lint
	$(BIN)/pytest -n 2 $(ARGS)

test-quick: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 -m "not slow" $(ARGS)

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
	$(BIN)/pip install -c constraints.txt -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	touch $@ $(VENV)/.installed
