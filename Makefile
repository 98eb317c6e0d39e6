PYTHON ?= python3
# Labs spend much of their time waiting, so two cores bear four jobs with a lab, and two more that fill the gaps.
JOBS ?= 6
BIN := .venv/bin
INSTALLED := .venv/installed
VM_PACKAGES := dnsmasq-base iproute2 ipxe-qemu openipmi \
	cpio e2fsprogs fakeroot fdisk grub-pc-bin kmod mmdebstrap mtools ovmf qemu-efi-aarch64 qemu-system-arm \
	qemu-system-x86 qemu-utils seabios socat xorriso zstd
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# As root, installs the packages $(2) if the program $(1) is missing.
debian = command -v $(1) >/dev/null || [ "$$(id -u)" != 0 ] || ! command -v apt-get >/dev/null \
	|| { apt-get update -qq && apt-get install -qq --yes --no-install-recommends $(2); }

# Without cached bytecode, every process that a lab starts compiles all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-long test-packages test-crashes test-outages test-upgrade chaos storm test-recordings test-schemas test-vm
.PHONY: test-cluster-api test-gitops test-netbox test-prometheus test-image test-postgresql test-site-dhcp test-ssh-console test-talos test-agent-links bench bench-agent lint format crds docs

demo: $(INSTALLED)
	@$(BIN)/temper demo

# With ARGS, the choice of tests is theirs. With ALL=1, `make test` runs the long ones too.
test: CHOICE = $(or $(ARGS),$(if $(ALL),,-m 'not long'))
test-long: CHOICE = -m long $(ARGS)
test test-long: $(INSTALLED) test-packages
	$(BIN)/temper lab fetch
	$(BIN)/pytest --numprocesses=$(JOBS) --dist=loadfile --no-loadscope-reorder $(CHOICE)

test-packages:
	@# Where these cannot be installed, the tests that need qemu-img, a browser, an IPMI tool, a registry or Ignition are skipped.
	@$(call debian,qemu-img,qemu-utils) || true
	@$(call debian,chromedriver,chromium chromium-driver fonts-dejavu-core) || true
	@$(call debian,ipmi_sim,openipmi) || true
	@$(call debian,ipmitool,ipmitool) || true
	@$(call debian,ssh,openssh-client)
	@$(call debian,git,git)
	@$(call debian,curl,curl)
	@$(call debian,mformat,mtools)
	@$(call debian,/sbin/mkfs.ext4,e2fsprogs)
	@$(call debian,docker-registry,docker-registry)
	@$(call debian,ignition-validate,ignition)
	@$(call debian,dnsmasq,dnsmasq-base) || true

test-crashes: $(INSTALLED)
	$(BIN)/temper lab fetch
	$(BIN)/pytest -rP tests/reliability/test_*_matrix.py tests/reliability/test_kill_*.py $(ARGS)

# OUTAGE reaches it through the environment.
test-outages: $(INSTALLED)
	$(BIN)/temper lab fetch
	$(BIN)/pytest -rP $(addprefix tests/reliability/,test_outages.py test_poison.py test_api_faults.py) $(ARGS)

# FROM reaches it through the environment.
test-upgrade: $(INSTALLED)
	@$(call debian,mtype,mtools)
	$(BIN)/pytest -rP tests/reliability/test_upgrade.py $(ARGS)

# SEED and STEPS reach it through the environment.
chaos: $(INSTALLED)
	$(BIN)/temper lab fetch
	$(BIN)/pytest $(if $(word 2,$(SEED)),--numprocesses=$(JOBS) -rA,--capture=no) tests/reliability/test_chaos.py $(ARGS)

# SEED and FAULTS reach it through the environment.
storm: $(INSTALLED)
	$(BIN)/temper lab fetch
	$(BIN)/pytest --capture=no tests/reliability/test_storm.py $(ARGS)

# RECORDINGS reaches it through the environment.
test-recordings: $(INSTALLED)
	$(BIN)/pytest -rP tests/hardware $(ARGS)

# SCHEMAS reaches it through the environment.
test-schemas: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt jsonschema
	$(BIN)/pytest -rP tests/peers/test_redfish_schemas.py $(ARGS)

# CLUSTER_API and IMAGE reach them through the environment.
test-cluster-api test-gitops test-netbox test-prometheus test-image test-site-dhcp test-ssh-console test-talos test-agent-links: $(INSTALLED)
	$(BIN)/pytest -rP tests/peers/$(subst -,_,$@).py $(ARGS)

# TEMPORAL_SERVER reaches it through the environment.
test-postgresql: $(INSTALLED)
	$(BIN)/pytest -p tests.peers.postgresql --two-workers --numprocesses=2 --dist=loadfile -m 'not long' \
		--deselect=tests/lab/workers/test_costs.py \
		$(or $(ARGS),tests/peers/test_postgresql.py tests/lab)

test-vm: $(INSTALLED)
	@! command -v apt-get >/dev/null \
		|| [ "$$(dpkg-query --show --showformat='$${db:Status-Status}\n' $(VM_PACKAGES) 2>/dev/null | grep -cx installed)" = $(words $(VM_PACKAGES)) ] \
		|| { $(SUDO) apt-get update -qq && $(SUDO) apt-get install -qq --yes --no-install-recommends $(VM_PACKAGES); }
	$(BIN)/temper lab fetch --vm
	$(BIN)/pytest tests/vm $(ARGS)

bench: $(INSTALLED)
	@$(call debian,qemu-img,qemu-utils)
	@$(call debian,ssh,openssh-client)
	@$(call debian,chromedriver,chromium chromium-driver fonts-dejavu-core)
	$(BIN)/python -m benchmarks $(ARGS)

bench-agent: $(INSTALLED)
	$(BIN)/python -m benchmarks.agent_memory

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: $(INSTALLED)
	$(BIN)/python -m tools.reference docs/reference

# Whatever changes a CRD changes the reference too.
crds: docs
	$(BIN)/python -m temper.manifests.crds deploy/crds
	$(BIN)/python -m tools.chart deploy
	$(BIN)/python -m temper.manifests.provider deploy

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Temper needs Python 3.11 or newer; name one with PYTHON=...")'
	@echo "Installing Temper into .venv"
	@# Another Python that made it anew over the first would leave it with parts of both.
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv .venv >/dev/null 2>&1 \
		|| $(MAKE) --no-print-directory venv-without-ensurepip
	@# The pip that comes with Python 3.11 takes half as long again over what follows.
	@$(BIN)/python -m pip install --quiet --constraint constraints.txt --upgrade pip
	@$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[lab,otel,dev]'
	@touch $@

# Debian and Ubuntu leave pip out of their python3. They have it as a wheel, which it takes no root to fetch.
.PHONY: venv-without-ensurepip
venv-without-ensurepip:
	@$(PYTHON) -m venv --without-pip .venv
	@cd .venv && { apt-get download -qq python3-pip-whl || { apt-get update -qq && apt-get download -qq python3-pip-whl; }; } \
		|| { echo "This Python has no pip. Install the package python3-venv, and try again." >&2; exit 1; }
	@cd .venv && dpkg-deb -x python3-pip-whl*.deb pip-whl && wheel=$$(ls pip-whl/usr/share/python-wheels/pip-*.whl) \
		&& bin/python $$wheel/pip install --quiet --no-index $$wheel
