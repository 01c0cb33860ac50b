PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin

.PHONY: run test quick lint benchmark mutants screenshots examples wheel-check triton

run: .venv/.product
	-$(BIN)/python -m tools.install_compiler
	$(BIN)/rematviz serve --port $(PORT)

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto

quick: .venv/.dev
	$(BIN)/pytest --numprocesses auto -m "not slow"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.dev
	$(BIN)/python -m tools.benchmark

mutants: .venv/.dev
	$(BIN)/python -m tools.mutants

screenshots: .venv/.dev
	$(BIN)/python -m tools.screenshots

examples: .venv/.dev
	$(BIN)/python -m tools.record_examples
	$(BIN)/python -m tools.draw_examples

triton: .venv/.dev
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[triton]'

wheel-check: .venv/.dev
	$(BIN)/python -m tools.check_install

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	$(BIN)/python -m compileall -q app engine
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q app engine
	touch $@ .venv/.product
