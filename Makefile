PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
REFERENCE := $(CURDIR)/.reference
# Older OpenClaws embed these. lobster_nb/versions.py lists how they differ.
OLDER_LOBSTERS := 2026.6.11 2026.9.13
# The last OpenClaw that bundles its `lobster` plugin.
WITH_PLUGIN := 2026.4.30-beta.1
# A Mac's make 3.81 does not look on this PATH for a plain command, hence `env npm` and $(BIN)/.
export PATH := $(BIN):$(REFERENCE)/node/bin:$(REFERENCE)/node_modules/.bin:$(REFERENCE)/bubblewrap/bin:$(PATH)

.PHONY: lab test quick notebooks docs bench reference

lab: .venv/.lab
	$(BIN)/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) $(LAB_FLAGS) \
		--LabApp.default_url=/lab/tree/notebooks/01-first-steps.ipynb

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/lobster-nb export --check notebooks
	$(BIN)/lobster-nb test --strict workflows
	$(BIN)/pytest -n auto --dist loadgroup tests workflows
	$(BIN)/pytest --nbval --nbval-current-env notebooks

# For the edit loop: the tests that need no browser, gateway or long search.
QUICK := tests/language tests/engine tests/graph tests/checks/test_lint.py tests/checks/test_data.py \
	tests/tools/recorded tests/tools/mocked/test_guarded.py tests/runs/test_run.py tests/runs/test_pins.py \
	tests/explorer/test_search.py tests/explorer/test_guards.py tests/scenarios/test_format.py \
	tests/scenarios/test_judge.py tests/exporter/test_cases.py tests/commands/test_options.py \
	tests/openclaw/test_requests.py tests/notebook/test_cells.py tests/notebook/test_card.py workflows

quick: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/pytest -q -n auto $(QUICK) -k "not against_lobster and not conformance and not short_forms"

notebooks: .venv/.dev
	PYTHONPATH=tests $(BIN)/python scripts/refresh.py notebooks

docs: .venv/.dev
	PYTHONPATH=tests $(BIN)/python scripts/refresh.py docs

bench: .venv/.dev
	$(BIN)/python -m compileall -q lobster_nb
	PYTHONPATH=tests $(BIN)/python scripts/benchmark.py $(SECTIONS)

# Real Lobster and OpenClaw, for the tests that compare with them. Node 24 comes from conda-forge
# if micromamba is installed, and otherwise must be on PATH. So does bubblewrap, for the sandbox.
# Conda's Python lacks some system calls, so one test runs the sandbox with it. It is also the oldest
# Python that we support, on which the oldest dependencies are tested. actionlint checks .github/.
reference:
	test -x $(REFERENCE)/node/bin/node || ! command -v micromamba || \
		micromamba create -y -q -p $(REFERENCE)/node -c conda-forge nodejs=24
	test -x $(REFERENCE)/bubblewrap/bin/bwrap || test $$(uname) != Linux || ! command -v micromamba || \
		micromamba create -y -q -p $(REFERENCE)/bubblewrap -c conda-forge 'bubblewrap>=0.11'
	test -x $(REFERENCE)/conda-python/bin/python || ! command -v micromamba || \
		micromamba create -y -q -p $(REFERENCE)/conda-python -c conda-forge python=3.11
	test -x $(REFERENCE)/actionlint/bin/actionlint || ! command -v micromamba || \
		micromamba create -y -q -p $(REFERENCE)/actionlint -c conda-forge actionlint
	env npm install --no-audit --no-fund --prefix $(REFERENCE) \
		@clawdbot/lobster@2026.9.16 openclaw@2026.9.6
	test -f $(REFERENCE)/openclaw-$(WITH_PLUGIN).tgz || \
		env npm pack --silent --pack-destination $(REFERENCE) openclaw@$(WITH_PLUGIN)
	for version in $(OLDER_LOBSTERS); do \
		env npm install --no-audit --no-fund --prefix $(REFERENCE)/lobster-$$version \
			@clawdbot/lobster@$$version || exit 1; \
	done

.venv/.lab .venv/.dev: .venv/.%: pyproject.toml
	@test -x $(BIN)/pip || $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "This needs Python 3.11 or later. Name one, as in: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	$(BIN)/python -m compileall -q lobster_nb
	touch $@
