PYTHON ?= python3
NETWORK ?= asia
BIN := .venv/bin
BENCHMARKS := exact reading sampling calibration cases reasoning kernel gates continuous tracking \
  structure prediction regression mixtures intervals forecasting explorer everything

.PHONY: demo explore test lint lint-page docs bench compiled
.NOTPARALLEL:

demo: .venv/.installed compiled
	$(BIN)/bnq query food_web.yaml "P(A|H=h)"

explore: .venv/.installed-explore compiled
	$(BIN)/bnq explore $(NETWORK)

test: .venv/.installed-test compiled
	$(BIN)/pytest --numprocesses auto --maxprocesses 4
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 tests/loops --uncompiled

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict bnq

lint-page:
	npx --yes @biomejs/biome@2.2.4 ci --error-on-warnings

docs: .venv/.installed-test
	$(BIN)/python -m tests.command_reference > docs/commands.md
	$(BIN)/python -m tests.api_reference > docs/reference/api.md

# Settings that pin OpenBLAS to an older processor would slow every NumPy user alike.
bench: .venv/.installed-bench compiled
	for name in $(BENCHMARKS); do \
	  env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks.$$name || exit; \
	done

# Compiles the loops that have changed. It also caches the bytecode, which Python may not do itself.
compiled: $(if $(wildcard $(BIN)/python),,.venv/.installed)
	@$(BIN)/python -m bnq.loops._build
	@$(BIN)/python -m compileall -q bnq

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable . hatchling setuptools
	@touch $@

.venv/.installed-%: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@
