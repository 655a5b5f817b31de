PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs figures gallery benchmark

demo: .venv/installed
	$(BIN)/pwrl compare
	$(BIN)/pwrl compare bandit switching --circuit physiological --out results/compare/physiological
	$(BIN)/pwrl compare gridworld --config examples/short-walk.toml --out results/compare/physiological-gridworld

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --keep-going docs build/site

figures: .venv/installed
	$(BIN)/pwrl figures

gallery: demo figures
	$(BIN)/python docs/refresh.py results/compare results/figures

# ANNarchy looks for its build tools on the path.
benchmark: .venv/installed-benchmark
	PATH="$(CURDIR)/$(BIN):$$PATH" python benchmarks/run.py $(AGAINST)
	$(BIN)/python benchmarks/realism.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev .venv/installed-benchmark: .venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
