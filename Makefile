PYTHON ?= python3.15
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint setup pins

demo: setup ## Install everything, and study the example project.
	$(BIN)/llearn study examples/kernels -o build/demo

test: .venv/.dev setup ## Run the tests that need nothing but this checkout.
	$(BIN)/pytest --numprocesses auto

lint: .venv/.dev ## Check style, types and the direction of imports.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/.installed
	$(BIN)/llearn setup

pins: ## Write constraints.txt anew, with the latest versions. This needs uv.
	uv pip compile --quiet --universal --python-version 3.15 --extra dev --upgrade \
		--no-header --no-annotate pyproject.toml --output-file constraints.txt

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/.dev: .venv/.installed
	$(INSTALL) '.[dev]'
	touch $@
