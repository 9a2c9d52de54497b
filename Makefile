PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
BASE ?= main
BENCH ?= .
COMMITS ?= main^!

.PHONY: demo test check bench bench-wide bench-once regress history reports

demo: $(VENV)/.run
	$(BIN)/csbench run quick

test: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadfile

check: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The two variables slow the peers' BLAS where a system sets them.
TIMED = env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m

bench: $(VENV)/.peers $(VENV)/.adelie
	$(TIMED) benchmarks.peers $(JOBS)

bench-wide: $(VENV)/.peers
	$(TIMED) benchmarks.wide $(JOBS)

bench-once: $(VENV)/.dev
	$(BIN)/asv machine --yes >/dev/null
	$(BIN)/asv run --python=same --quick --dry-run --show-stderr

regress: $(VENV)/.dev
	$(BIN)/python -m benchmarks.regress $(BASE) HEAD '$(BENCH)'

history: $(VENV)/.dev
	$(BIN)/asv machine --yes >/dev/null
	$(BIN)/asv run --skip-existing-successful --bench '$(BENCH)' '$(COMMITS)'
	$(BIN)/asv publish

reports: $(VENV)/.dev
	$(BIN)/python reports/rebuild.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.adelie: | $(BIN)/python
	$(PYTHON) -m venv $(VENV)/adelie
	$(VENV)/adelie/bin/python -m pip install --quiet adelie
	touch $@

$(VENV)/.dev $(VENV)/.peers: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
