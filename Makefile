PYTHON ?= python3
FUZZ_FACTOR ?= 50
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt

.PHONY: run dev test test-real simulate fuzz lint bench soak lock

run: .venv/run.stamp
	$(BIN)/weir serve $(ARGS)

dev: .venv/dev.stamp

test: dev
	$(BIN)/pytest --quiet --numprocesses auto $(ARGS)

test-real: dev
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile tests/real $(ARGS)

simulate: dev
	$(BIN)/python -m tests.simulation $(ARGS)

fuzz: dev
	FUZZ_FACTOR=$(FUZZ_FACTOR) $(BIN)/pytest --quiet tests/fuzz $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: dev
	$(BIN)/python -m benchmarks $(ARGS)

soak: dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

# A worker that has to compile the price list keeps 60 MB more for as long as it runs.
.venv/run.stamp: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable .
	touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[dev]'
	touch $@
