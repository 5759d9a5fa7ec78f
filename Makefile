PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Many tests wait on leases and servers, so three of them keep two cores busy.
WORKERS := -n 3
EXTRAS := --extra episodes --extra mlflow --extra render --extra slurm
NEWEST_PYTHON := 3.15
# Python compiles the few modules that are used, once, and every test process shares the result.
INSTALL := $(BIN)/pip install --no-compile -c constraints.txt
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick test-versions lint reference constraints

demo: $(VENV)/.installed
	$(BIN)/worldlab demo $(ARGS)

test: lint
	$(BIN)/pytest $(WORKERS) $(ARGS)

test-quick: $(VENV)/.installed-dev
	$(BIN)/pytest $(WORKERS) -m "not slow" $(ARGS)

# The quick tests with every dependency at its lower bound, and with the newest of everything.
# uv installs these, since it can resolve to lower bounds.
test-versions: $(VENV)/.installed-dev $(VENV)/python$(NEWEST_PYTHON)
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(VENV)/oldest
	$(BIN)/uv pip compile -q --python $(BIN)/python --resolution lowest-direct $(EXTRAS) \
		pyproject.toml -o $(VENV)/oldest/bounds.txt
	$(BIN)/uv pip install -q --python $(VENV)/oldest -c $(VENV)/oldest/bounds.txt -e '.[test]'
	$(VENV)/oldest/bin/pytest $(WORKERS) -m "not slow" $(ARGS)
	$(BIN)/uv venv -q --clear --python $(VENV)/python$(NEWEST_PYTHON)/bin/python $(VENV)/newest
	$(BIN)/uv pip install -q --python $(VENV)/newest -e '.[test]'
	$(VENV)/newest/bin/pytest $(WORKERS) -m "not slow" $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(VENV)/.installed-dev
	$(BIN)/python -m tests.support.reference > docs/reference.md
	$(BIN)/python -m tests.support.python_reference > docs/python.md
	$(BIN)/python -m tests.support.public_names > tests/public_names.txt

# Pins what is installed now. The local suffix (+cpu) goes, so any build of that torch will do.
constraints: $(VENV)/.installed-dev
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

$(VENV)/python$(NEWEST_PYTHON):
	micromamba create -q -y -c conda-forge -p $(abspath $@) python=$(NEWEST_PYTHON)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[render]'
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[dev]'
	touch $@ $(VENV)/.installed
