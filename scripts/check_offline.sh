#!/usr/bin/env bash
# Builds, tests and benchmarks with the packages that this Python already has: for a GPU machine with no network.
# Usage: scripts/check_offline.sh [FOLDER_OF_MISSING_WHEELS [BENCHMARK...]]
set -euo pipefail
cd "$(dirname "$0")/.."
wheels=("${1:-/nonexistent}"/*.whl)
[ -e "${wheels[0]}" ] || wheels=()

python3 -m pip install --quiet --no-build-isolation --no-index --no-deps --force-reinstall . "${wheels[@]}"
python3 -m kernelkit devices
status=0
python3 -m pytest -q -n auto --tb=short || status=1
python3 -m benchmarks "${@:2}" || status=1
exit $status
