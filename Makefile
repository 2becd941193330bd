PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.has-all
	mkdir -p demo
	$(BIN)/voxmeans phantom mosaic -o demo/mosaic.png --labels demo/truth.png --force
	$(BIN)/voxmeans segment demo/mosaic.png -o demo/labels.png -k 5 --features histogram --force
	$(BIN)/voxmeans compare demo/labels.png demo/truth.png
	@echo "Look at demo/mosaic.png and demo/labels.png."

test: $(VENV)/.has-test
	$(BIN)/pytest -q

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench
	$(BIN)/python benchmarks/kmeans.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
