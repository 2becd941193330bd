PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs bench tune-check

demo: $(VENV)/.has-all
	mkdir -p demo
	$(BIN)/voxmeans phantom rock -o demo/rock.tif --labels demo/truth.tif --force
	$(BIN)/voxmeans segment demo/rock.tif -o demo/labels.tif --force \
		--preview demo/preview.png --report demo/report.html
	$(BIN)/voxmeans compare demo/labels.tif demo/truth.tif
	@echo "Look at demo/preview.png, or open demo/report.html."

test: $(VENV)/.has-test
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.has-docs
	$(BIN)/mkdocs build --strict --quiet

# The script that fits the default method's tables must keep working.
tune-check: $(VENV)/.has-test
	$(BIN)/python benchmarks/tune.py --quick

bench: $(VENV)/.has-bench
	for name in kmeans grid points adaptive texture intervals files tomography streaming wide; do \
		$(BIN)/python benchmarks/$$name.py || exit; \
	done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
