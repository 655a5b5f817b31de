PYTHON ?= python3
BIN := .venv/bin
# Each of the two workers keeps to one core, unless a test asks for more.
PYTEST := LOKY_MAX_CPU_COUNT=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

.PHONY: demo test validate quick lint docs figures gallery benchmark defaults

demo: .venv/installed
	$(BIN)/pwrl compare
	$(BIN)/pwrl compare bandit switching --circuit physiological --out results/compare/physiological
	$(BIN)/pwrl compare gridworld --config examples/short-walk.toml --out results/compare/physiological-gridworld

test: .venv/installed-dev
	$(PYTEST)

validate: .venv/installed-dev
	$(PYTEST) -m validate --dist loadfile

quick: .venv/installed-dev
	$(PYTEST) -m 'quick and not validate'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --keep-going docs build/site
	! grep -rE --include='*.html' --include='*.css' '(<(link|script|img)[^>]+(href|src)="|url\(.?)(https?:)?//' build/site

figures: .venv/installed
	$(BIN)/pwrl figures

gallery: demo figures
	$(BIN)/pwrl score examples/default.toml examples/no-delays.toml
	$(BIN)/python docs/refresh.py results/compare results/figures results/score examples

defaults: .venv/installed
	$(BIN)/python benchmarks/defaults.py

# ANNarchy looks for its build tools on the path.
benchmark: .venv/installed-benchmark
	PATH="$(CURDIR)/$(BIN):$$PATH" python benchmarks/run.py $(AGAINST)
	$(BIN)/python benchmarks/realism.py
	$(if $(AGAINST),$(BIN)/python benchmarks/waiting.py $(AGAINST))

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev .venv/installed-benchmark: .venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
