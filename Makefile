PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint format crds

demo: $(INSTALLED)
	@$(BIN)/temper demo

test: $(INSTALLED)
	@# conda-forge has no qemu-img. Where it cannot be installed, the tests that need it are skipped.
	@command -v qemu-img >/dev/null || [ "$$(id -u)" != 0 ] || ! command -v apt-get >/dev/null \
		|| { apt-get update -qq && apt-get install -qq --yes --no-install-recommends qemu-utils; } || true
	$(BIN)/temper lab fetch
	$(BIN)/pytest $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

crds: $(INSTALLED)
	$(BIN)/python -m temper.api.crds deploy/crds

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Temper needs Python 3.11 or newer; name one with PYTHON=...")'
	@echo "Installing Temper into .venv"
	@# Debian and Ubuntu leave pip out of their python3. Where venv cannot supply it, borrow the system's.
	@$(PYTHON) -m venv .venv >/dev/null 2>&1 \
		|| { $(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python $(BIN)/python install --quiet pip; } \
		|| { echo "This Python has neither venv nor pip. On Debian or Ubuntu: apt install python3-venv" >&2; exit 1; }
	@$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[lab,dev]'
	@touch $@
