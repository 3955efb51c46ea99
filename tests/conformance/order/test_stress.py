"""The short form of `python -m benchmarks stress`."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[3]))
from benchmarks import stress

pytestmark = pytest.mark.any_language


def test_threads_share_kernels_and_streams(device):
    stress.threads(device, launches=60 if device.kind == "metal" else 3000, seed=1)


def test_many_tasks_wait_at_once(device):
    stress.tasks(device, count=200, seed=1)
