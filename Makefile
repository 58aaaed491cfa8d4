PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint figures bench bench-wide bench-features bench-peers

demo: $(VENV)/.has-test
	$(BIN)/neurosim run spacing

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict neurosim
	$(BIN)/lint-imports

figures: $(VENV)/.has-test
	$(BIN)/python analysis/figures.py

# ONLY picks rows by name, as in `make bench-wide ONLY="deep tenfold"`.
bench: $(VENV)/.has-test
	$(BIN)/python -m benchmarks.workloads $(ONLY)

bench-wide: $(VENV)/.has-test
	$(BIN)/python -m benchmarks.wide $(ONLY)

bench-features: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.features
	$(BIN)/python -m benchmarks.fits
	$(BIN)/python -m benchmarks.studies
	$(BIN)/python -m benchmarks.plans
	$(BIN)/python -m benchmarks.trained_models

bench-peers: $(VENV)/.has-bench

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra, so that pip runs again only when the requirements change.
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
