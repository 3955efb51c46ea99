# Every target sets up what it needs in .venv. They assume only Python 3.11 or later and a C++ compiler.
PYTHON ?= python3
BIN := .venv/bin
NATIVE := CMakeLists.txt pyproject.toml $(wildcard native/*.* native/*/*.*) $(wildcard src/kernelkit/include/cpu/*/abi.h) \
    src/kernelkit/include/cpu/sanitizer/cells.h
BUILT_IN_TESTS := $(wildcard $(addprefix tests/conformance/metal/test_,atomistic* causal_conv* dense* equal_and* recurrent*))

.PHONY: demo test lint test-arm64 test-sanitized test-packages benchmark

demo: .venv/installed
	$(BIN)/kernelkit demo

test: .venv/tools .venv/pyobjc
	$(BIN)/pytest -q -n auto
	$(BIN)/pytest -q -n auto --fake-metal -m metal
	$(BIN)/pytest -q -n auto --kk-sanitize $(BUILT_IN_TESTS)

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-arm64: .venv/tools
	scripts/test_arm64.sh

test-sanitized: .venv/tools
	scripts/test_sanitized.sh thread
	scripts/test_sanitized.sh address

test-packages:
	PYTHON=$(PYTHON) scripts/check_packages.sh

benchmark: .venv/tools
	$(BIN)/python -m benchmarks $(NAMES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: $(NATIVE) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[cuda]"
	touch $@

.venv/tools: requirements-dev.txt | .venv/installed
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	touch $@

# PyObjC's metadata can be read on any system, and the Apple back end's selectors are checked against it.
.venv/pyobjc: | .venv/installed
	$(BIN)/pip install --quiet --no-deps --only-binary :all: --platform macosx_11_0_universal2 --target $@ \
	    pyobjc-framework-Metal
