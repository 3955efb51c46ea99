"""Files of tuning results: read, written again, listed, and found by the function that they are about."""

import contextlib
import io
import json
import os
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

import kernelkit as kk
from kernelkit._cli import tune
from kernelkit._tuning import results, store

_SHIPPED = Path(__file__).parents[2] / "conformance" / "tuning" / "results_version_1.json"
_ODD_VALUES = (None, True, -1, 0, 1, 2, 3, 10**30, 10**400, 0.5, 5e-324, 1e308, float("nan"), float("inf"), [], {})
_ODD_TEXTS = ("", "ok", "wrong", "skipped", ":", "a:b", "\ud800", "\0", "\n", "\x1b[2J", "<b>", "../a", "a" * 300)
_KEY = ("function", "identity", "device", "arguments", "exact")
_twice = kk.kernel(
    "__global__ void twice(const float* x, float* y, float by) { y[threadIdx.x] = by * x[threadIdx.x]; }"
)


def _double(x, y, *, name):
    _twice(x, y, 3 if name == "wrong" else 2, grid=1, block=4)


def _reference(x, y):
    y[:] = 2 * x


def _tuned():
    return kk.autotune({"name": ["slow", "fast", "wrong"]}, reference=_reference)(_double)


def _arrays():
    return np.arange(4, dtype=np.float32), np.zeros(4, np.float32)


@cache
def _genuine():
    """Without what differs from run to run."""
    result = _tuned()._decide(_arrays(), {}, afresh=True).result
    trials = {n: replace(each, time=each.time and 1e-3) for n, each in sorted(result.trials.items())}
    return replace(result, created="2020-01-01T00:00:00+00:00", trials=trials, ranking=[0, 1], checked=["a proof"])


def seeds():
    return [_SHIPPED.read_bytes(), results.encode([_genuine()])]


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in ((value, key), *_places(value[key]))]


def mutate(data, generator):
    try:
        places = _places(content := json.loads(data))
    except (ValueError, RecursionError):
        places = []
    if not places or generator.random() < 0.1:
        place = generator.randrange(len(data) + 1)
        return data[:place] + generator.randbytes(1) + data[place + generator.randrange(3) :]
    (owner, key), (donor, other), chance = generator.choice(places), generator.choice(places), generator.random()
    if chance < 0.1:
        del owner[key]
    elif chance < 0.2 and isinstance(owner, list):
        owner.append(owner[key])
    elif chance < 0.4:
        owner[key] = json.loads(json.dumps(donor[other]))
    else:
        owner[key] = generator.choice(_ODD_TEXTS if isinstance(owner[key], str) and chance < 0.9 else _ODD_VALUES)
    return json.dumps(content).encode()


def _use(result):
    """Whatever a file claims, the caller gets the right numbers."""
    key = [getattr(_genuine(), name) for name in _KEY]
    vars(result).update(zip(_KEY, key, strict=True))
    result.checked = []  # it is what waives the comparison
    assert store.Slot(*key[:4]).save(result)
    tuned, (x, y) = _tuned(), _arrays()
    try:
        report = tuned.tune(x, y)
    except kk.TuneError as error:
        assert str(error).encode()
        return
    tuned(x, y)
    assert y.tolist() == [0, 2, 4, 6] and str(report).encode() and "<b>" not in report._repr_html_()


def check(data, folder):
    (path := folder / "results.json").write_bytes(data)
    try:
        found = store.read(path)
    except results.Unreadable as problem:
        assert str(problem).encode()
        return False
    assert results.decode(results.encode(found)) == found
    _genuine()
    terminal = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with mock.patch.dict(os.environ, KERNELKIT_CACHE_DIR=str(folder / "stored")), contextlib.redirect_stdout(terminal):
        try:
            assert tune.import_([path]) and tune.show(None)
            with warnings.catch_warnings(action="error"):
                for result in found[:1]:
                    _use(result)
        finally:
            tune.clear(None)
        assert not store.files()
    return True
