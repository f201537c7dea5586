# Needs only make and Python 3.11 or newer. Each target sets up what it uses, in $(VENV).

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
RUNTIME := $(VENV)/.runtime-installed
DEVELOPMENT := $(VENV)/.installed
UV := $(BIN)/uv --quiet
GUARDRAILS := $(VENV)/guardrails
BACKTESTERS := $(VENV)/backtesters
LOWEST := $(VENV)/lowest
# The quick tests. Between them they drive every dependency and extra.
QUICK := $(addprefix tests/, \
	api/test_decisions.py api/test_monitoring.py api/test_problems.py api/test_wire.py \
	cli/test_check.py cli/test_control.py clients/test_calls.py clients/test_mcp.py \
	executors/test_ccxt.py executors/test_ccxt_exchanges.py \
	executors/perpetuals/test_account.py executors/perpetuals/test_orders.py \
	llm/test_completions.py llm/test_transport.py monitoring/test_logs.py parsing/test_actions.py parsing/test_syntax.py \
	notify/test_people.py notify/test_served.py \
	risk/limits/test_calendar_ends.py risk/limits/test_days.py risk/limits/test_market.py \
	storage/test_pooler.py storage/test_postgres.py storage/test_samples.py \
	strategies/test_served.py strategies/test_signals.py \
	cli/test_demo.py::test_each_example_shows_what_its_title_promises \
	history/test_replay_served.py::test_a_terminal_shows_progress)

.PHONY: help demo test test-core test-lowest lint bench bench-backtests fuzz pin install same-python

help:
	@echo "make demo       run a gateway with its console, and send it traffic (ARGS='--port 9000')"
	@echo "make test       run the tests (ARGS='-k parsing')"
	@echo "make test-core  run only the pure core's tests: no server, browser or database"
	@echo "make test-lowest  run the quick tests on the lowest versions that pyproject.toml allows"
	@echo "make lint       check style, formatting, types and the import rules"
	@echo "make bench      measure the gateway beside its peers; needs wrk, strace and PostgreSQL (ARGS=--help)"
	@echo "make bench-backtests  measure a backtest beside backtesting.py and backtrader"
	@echo "make fuzz       fuzz the reader and the API, and run the property tests at length (ARGS=--help)"
	@echo "make pin        write requirements.txt from pyproject.toml (ARGS=--upgrade for newer releases)"
	@echo "make install    set up $(BIN)/ordergate with every extra and development tool"
	@echo "PYTHON=python3.12 chooses the interpreter, and VENV=folder where it all goes."

demo: $(RUNTIME)
	@$(BIN)/ordergate demo $(ARGS)

# The tests start hundreds of processes, and each would otherwise compile the source again.
test: install
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n auto --maxprocesses 8 --dist loadfile $(ARGS)

# The long random histories and the megabyte inputs would double its time, so they are left to `make test`.
test-core: install
	PYTHONDONTWRITEBYTECODE= HYPOTHESIS_PROFILE=brief $(BIN)/python -m pytest -q -rfE --no-servers \
		$(addprefix tests/,contracts portfolio parsing config risk core) \
		$(foreach kind,served histories faults,--ignore-glob '*/test_*$(kind).py') \
		-k 'not megabyte and not large_valid' $(ARGS)

# An empty PYTHONTZPATH hides the system's time zones, so that tzdata's are used.
test-lowest: $(BIN)/uv
	$(UV) venv --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/python scripts/pin_floors.py > $(LOWEST)/floors.txt
	$(UV) pip install --python $(LOWEST) --resolution lowest-direct --constraint $(LOWEST)/floors.txt \
		--build-constraint $(LOWEST)/floors.txt --all-extras --requirement pyproject.toml --editable .
	$(UV) pip install --python $(LOWEST) --constraint requirements.txt aiosmtpd hypothesis pip pytest pytest-xdist
	PYTHONDONTWRITEBYTECODE= PYTHONTZPATH= HYPOTHESIS_PROFILE=brief $(LOWEST)/bin/python -m pytest -q \
		--disable-warnings -n auto --maxprocesses 8 --dist loadfile $(QUICK) $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install $(BIN)/uv
	$(UV) pip install --python $(BIN)/python --constraint requirements.txt --group bench
	$(UV) venv --allow-existing --python $(BIN)/python $(GUARDRAILS)
	$(UV) pip install --python $(GUARDRAILS) --group bench-guardrails
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m benchmarks --guardrails $(GUARDRAILS)/bin/python $(ARGS)

bench-backtests: install $(BIN)/uv
	$(UV) venv --allow-existing --python $(BIN)/python $(BACKTESTERS)
	$(UV) pip install --python $(BACKTESTERS) --constraint requirements.txt --group bench-backtests
	$(BIN)/python -m benchmarks.backtests --peers $(BACKTESTERS)/bin/python $(ARGS)

fuzz: install $(BIN)/uv
	$(UV) pip install --python $(BIN)/python --constraint requirements.txt --group fuzz
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m fuzz $(ARGS)

# Not after `install`, so that it can mend pins that no longer install.
pin: $(BIN)/uv
	$(UV) pip compile --universal --python $(BIN)/python --python-version 3.11 --no-annotate \
		--custom-compile-command 'make pin' --all-extras --group dev --output-file requirements.txt pyproject.toml $(ARGS)

install: $(DEVELOPMENT)

$(DEVELOPMENT): $(RUNTIME)
	@echo "Installing the extras and the development tools into $(VENV)"
	@$(PIP) --requirement requirements.txt
	@touch $@

# The build tools come first so that they are pinned too. Compiling every module would double the time.
$(RUNTIME): requirements.txt pyproject.toml | $(BIN)/pip same-python
	@echo "Installing ordergate and its pinned dependencies into $(VENV)"
	@$(PIP) --no-compile --constraint requirements.txt hatchling editables
	@$(PIP) --no-compile --constraint requirements.txt --no-build-isolation --editable '.[strategies]'
	@touch $@

$(BIN)/uv: | $(BIN)/pip
	$(PIP) 'uv>=0.8'

# The target is pip because a venv that failed half-way has python alone.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "ordergate needs Python 3.11 or newer, and '$(PYTHON) -V' says: $$($(PYTHON) -V 2>&1)"; \
		echo "Name a newer one, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	$(PYTHON) -m venv $(VENV)

# An interpreter that was asked for by name is never passed over in silence.
same-python: | $(BIN)/pip
ifeq ($(origin PYTHON),command line)
	@test "$$($(PYTHON) -V 2>&1)" = "$$($(BIN)/python -V)" || { \
		echo "$(VENV) holds $$($(BIN)/python -V), which is not $(PYTHON). Remove it, or add VENV=.venv-other"; exit 1; } >&2
endif
