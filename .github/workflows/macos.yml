# Hosted Apple-silicon runners have a virtual GPU. It compiles and dispatches, but its timings mean little.
name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-15, macos-26]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    env:
      # Without the validation layer, Metal lets most misuse pass.
      MTL_DEBUG_LAYER: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        id: install
        run: make .venv/tools
      - name: Self-test
        run: .venv/bin/kernelkit selftest
      - name: Tests on the GPU
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: .venv/bin/pytest -q -n auto -m metal
      - name: Other tests
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: .venv/bin/pytest -q -n auto -m "not metal"
