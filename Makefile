PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q --numprocesses=2 --dist=worksteal

.PHONY: quickstart install test test-real test-slow lint site

quickstart: install
	$(BIN)/python -m mscl_jax.train --config=configs/quickstart.py

install: $(VENV)/.installed

# Needs neither the network nor the corpora.
test: $(VENV)/.dev-installed
	$(PYTEST)

# Downloads pretrained models, and reads the real corpora from MSCL_DATA_DIR.
test-real: $(VENV)/.dev-installed
	$(PYTEST) -m "hub or corpora"

# The cases that would take CI past a quarter of an hour.
test-slow: $(VENV)/.dev-installed
	$(PYTEST) -m slow

lint: $(VENV)/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	shellcheck .ci/run launch/*.sh

site: $(VENV)/.dev-installed
	$(BIN)/mkdocs build --strict

$(VENV)/.installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) and sys.exit(); \
		sys.exit("Python 3.11 or later is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --requirement requirements.txt --editable .
	touch $@

$(VENV)/.dev-installed: $(VENV)/.installed requirements-dev.txt
	$(BIN)/pip install --quiet --no-compile --requirement requirements-dev.txt
	touch $@
