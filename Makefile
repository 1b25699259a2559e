# Each target sets up what it needs in .venv. Pass options as ARGS: make run-pipeline ARGS="--devices 100"

PYTHON ?= python3
BIN := .venv/bin
RUNTIME := .venv/.runtime
DEV := .venv/.dev

.PHONY: run-pipeline demo test lint scenarios validate-device-buffer fixtures bench infra-up infra-down test-real lock

run-pipeline: $(RUNTIME)
	@$(BIN)/cinga run $(ARGS)

demo: $(RUNTIME)
	@$(BIN)/cinga demo $(ARGS)

scenarios: $(RUNTIME)
	$(BIN)/cinga scenario run --all $(ARGS)

validate-device-buffer: $(RUNTIME)
	$(BIN)/cinga validate --schema fixtures/schemas/device-buffer.schema.json fixtures/buffers

test: $(DEV)
	$(BIN)/pytest $(ARGS)

lint: $(DEV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

fixtures: $(RUNTIME)
	$(BIN)/python -m simulator.fixtures

bench: $(RUNTIME)
	@$(BIN)/python -m benchmarks $(ARGS)

infra-up: $(RUNTIME)
	@$(BIN)/python -m infra.servers up

infra-down: $(RUNTIME)
	@$(BIN)/python -m infra.servers down

test-real: $(DEV)
	@$(BIN)/python -m infra.servers up >/dev/null  # its output holds a password
	$(BIN)/pytest -m real $(ARGS)

lock: $(DEV)
	$(BIN)/uv pip compile --quiet --universal --no-header pyproject.toml -o requirements.lock
	$(BIN)/uv pip compile --quiet --universal --no-header --no-annotate --extra dev -c requirements.lock pyproject.toml -o requirements-dev.lock

$(RUNTIME): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit("Cinga needs Python 3.11 or newer: pass it as PYTHON=..." if sys.version_info < (3, 11) else 0)'
	@echo "Installing into .venv" >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check -r requirements.lock -e .
	@touch $@

$(DEV): $(RUNTIME) requirements-dev.lock
	@$(BIN)/pip install --quiet --disable-pip-version-check -r requirements-dev.lock
	@touch $@
