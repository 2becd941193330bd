PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-oldest lint docs bench tune-check

demo: $(VENV)/.has-all
	mkdir -p demo
	$(BIN)/voxmeans phantom rock -o demo/rock.tif --labels demo/truth.tif --force
	$(BIN)/voxmeans segment demo/rock.tif -o demo/labels.tif --force \
		--preview demo/preview.png --report demo/report.html
	$(BIN)/voxmeans compare demo/labels.tif demo/truth.tif
	@echo "Look at demo/preview.png, or open demo/report.html."

test: $(VENV)/.has-test
	$(BIN)/pytest -q -n 2 --dist loadfile

# The file tests again, with each library at the lowest version that pyproject.toml allows.
test-oldest:
	$(PYTHON) -m venv $(VENV)-oldest
	sed -n '/^dependencies/,/^all =/p' pyproject.toml | grep -oE '[A-Za-z0-9-]+(\[[a-z,]+\])?>=[0-9.]+' \
		| sed -E 's/\[.*\]//; s/>=/==/' > $(VENV)-oldest/pins.txt
	$(VENV)-oldest/bin/pip install -q -c $(VENV)-oldest/pins.txt -e ".[all]" hypothesis pytest pytest-xdist
	$(VENV)-oldest/bin/pytest -q -n 2 tests/io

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
	for name in $(if $(VOXMEANS_DATA),real) kmeans grid points adaptive texture intervals files tomography streaming interfaces; do \
		$(BIN)/python benchmarks/$$name.py || exit; \
	done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
