from pathlib import Path

import numpy as np

import kernelkit as kk
from kernelkit.testing import pattern

FLAWS = ("none", "half_done", "makes_nan", "overruns", "adds", "spoils_input", "idle", "rounds")
SLOW = 20_000  # steps, which make a kernel at least ten times as slow on every device

_twice = kk.kernel(Path(__file__).with_name("doubling.metal"))


def twice(x, y, *, flaw="none", delay=0):
    _twice(x, y, len(y), FLAWS.index(flaw), delay, threads=len(y) + 1)


def twice_slow_if_right(x, y, *, flaw):
    twice(x, y, flaw=flaw, delay=SLOW * (flaw == "none"))


def twice_in_numpy(x, y):
    y[:] = 2 * x


def arrays(device, n=100):
    """An input, and an output of zeros."""
    return kk.asarray(pattern(n, "float32", low=1, high=2), device), kk.asarray(np.zeros(n, "float32"), device)


def statuses(report):
    return [trial.status for trial in report.trials]
