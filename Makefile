PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint figures benchmark

demo: .venv/installed
	$(BIN)/pwrl compare
	$(BIN)/pwrl compare bandit switching --circuit physiological --out results/compare/physiological

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

figures: .venv/installed
	$(BIN)/pwrl figures

# ANNarchy looks for its build tools on the path.
benchmark: .venv/installed-benchmark
	PATH="$(CURDIR)/$(BIN):$$PATH" python benchmarks/run.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev .venv/installed-benchmark: .venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
