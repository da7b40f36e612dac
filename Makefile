.PHONY: build test test-without-pods demo bench collection schemas reference lint test-packaging test-versions test-oldest test-arm64 audit

PYTHON = "$$(.ci/venv $(1))/bin/python"
# The tests mostly wait, so three at a time suit even two cores. WORKERS=0 runs them in order.
WORKERS ?= 3
PYTEST = $(call PYTHON,test) -m pytest --numprocesses $(WORKERS) --dist loadgroup

build:
	cargo build --locked

# Pass pytest's own arguments as ARGS, such as ARGS='-k prune'.
test: build
	.ci/system-packages
	cargo test --locked
	$(PYTEST) $(ARGS)

# For a machine that forbids user namespaces, or a user who is not root.
test-without-pods:
	$(MAKE) test ARGS='--ignore=tests/pods $(ARGS)'

demo: build
	.ci/system-packages
	PYTHONPATH=tests $(call PYTHON,demo) tests/demo/run.py

bench: collection
	PYTHONPATH=tests $(call PYTHON,test) tests/bench/run.py $(ARGS)

collection:
	PATH="$$(.ci/venv release)/bin:$$PATH" collection/build

# Asks a real API server of each supported version of Kubernetes for the schemas of the check without a cluster.
schemas:
	PYTHONPATH=tests $(call PYTHON,test) tests/schemas/generate.py

# Writes docs/reference from the documentation in the plugins. A test fails while it is out of date.
reference:
	PYTHONPATH=tests $(call PYTHON,test) tests/manual/reference.py

lint:
	cargo fmt --all --check
	cargo clippy --locked --all-targets -- --deny warnings
	PATH="$$(.ci/venv lint)/bin:$$PATH" && ruff format --check --no-cache && ruff check --no-cache && mypy

test-packaging: collection
	$(PYTEST) tests/packaging $(ARGS)

# The oldest and newest versions that we support. ARGS= runs all their suites whole.
test-versions: ARGS ?= -m smoke
test-versions: build
	TEST_ANSIBLE=2.16 TEST_KUBERNETES=1.29 $(PYTEST) tests/playbook tests/cluster tests/upgrade tests/manual $(ARGS)
	TEST_ANSIBLE=newest $(PYTEST) tests/playbook tests/templates tests/manual $(ARGS)

# A published version must pass this too. It is too long for every commit.
test-oldest: build
	TEST_ANSIBLE=2.16 TEST_KUBERNETES=1.29 $(PYTEST) tests/playbook $(ARGS)

# Builds the arm64 binary, and runs the module's smoke tests on it under qemu.
test-arm64:
	PYTHONPATH=tests $(call PYTHON,test) tests/packaging/emulate.py $(ARGS)

# The advisories come from GitHub. ARGS=licenses needs no network.
audit: ARGS ?= licenses advisories
audit:
	"$$(PYTHONPATH=tests $(call PYTHON,test) -c 'from harness import tools; print(tools.conda("cargo-deny"))')/cargo-deny" check $(ARGS)
