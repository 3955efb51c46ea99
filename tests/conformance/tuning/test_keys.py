"""Which calls share a result, and what runs where the winner does not suit."""

import copy
import pickle
import threading
import time

import numpy as np
import pytest
from tuning_kernels import arrays, statuses, twice, twice_in_numpy

import kernelkit as kk
from kernelkit._tuning import autotune, timing
from kernelkit.testing import assert_exact

pytestmark = pytest.mark.usefixtures("no_results")


@pytest.fixture(autouse=True)
def times_by_rank(monkeypatch):
    """Earlier configurations are faster, whatever the machine is busy with."""
    monkeypatch.setattr(timing.Stopwatch, "sample", lambda self, candidate: candidate.index + 1.0)


def nothing(*args, k, **kwargs):
    pass


F4 = np.zeros(4096, "f4")
F4 = F4[-F4.ctypes.data % 64 // 4 :]
A, B = F4[:64].reshape(8, 8), F4[64:128].reshape(8, 8)


@pytest.mark.parametrize(
    ("other", "shared_by"),
    [
        ((B, A, 8, 0.5), {"plain", "buckets", "key"}),
        ((A, B, np.int64(8), np.float32(3)), {"plain", "buckets", "key"}),
        ((A[:7], B, 8, 1.0), {"buckets", "key"}),
        ((A, B, 5, 1.0), {"buckets", "key"}),
        ((A[:4], B, 8, 1.0), {"key"}),
        ((A, B, 9, 1.0), {"key"}),
        ((A, B, -8, 1.0), {"key"}),
        ((A.view("i4"), B, 8, 1.0), set()),
        ((A.T, B, 8, 1.0), set()),
        ((A[::-1], B, 8, 1.0), set()),
        ((F4[128:256].reshape(8, 16)[:, :8], B, 8, 1.0), set()),
        ((F4[129:193].reshape(8, 8), B, 8, 1.0), set()),
        ((A, A, 8, 1.0), set()),
        ((A, None, 8, 1.0), set()),
        ((A, B, True, 1.0), set()),
        ((A, B, "8", 1.0), set()),
    ],
)
def test_what_is_in_the_key(other, shared_by):
    for name, options in {"plain": {}, "buckets": {"buckets": True}, "key": {"key": lambda *args: ()}}.items():
        tuned = kk.autotune({"k": [name]}, **options)(nothing)
        assert not tuned.tune(A, B, 8, 1.0).from_cache
        assert tuned.tune(*other).from_cache == (name in shared_by), name


def test_the_result_of_key_is_in_the_key_and_in_buckets():
    tuned = kk.autotune({"k": [0]}, key=lambda x, n: [len(x), "rows"], buckets=True)(nothing)
    assert [tuned.tune(F4[:rows], rows).from_cache for rows in (5, 8, 9, 16, 4)] == [False, True, False, True, False]


@pytest.mark.any_language
def test_each_device_has_its_own_result(device):
    tuned = kk.autotune({"delay": [0]})(twice)
    tuned(*arrays("cpu"))
    assert tuned.tune(*arrays(device)).from_cache == (device.kind == "cpu")


@pytest.mark.parametrize(
    "call",
    [
        lambda f, step: f(A.copy(), 3),
        lambda f, step: f(A, step / 3, np.float32(step)),
        lambda f, step: f(kk.asarray(A), scale=step / 3, out=B),
        lambda f, step: f({"x": [A, step / 3]}, None, "mode"),
        lambda f, step: f(threading.Event(), A, *range(40)),
    ],
)
@pytest.mark.parametrize("options", [{}, {"valid": lambda *a, **k: True}, {"key": lambda *a, **k: 1}])
def test_a_repeated_call_goes_straight_to_the_winner(monkeypatch, call, options):
    def echo(*args, k, j, **kwargs):
        return len(args), sorted(kwargs), k, j

    tuned = kk.autotune({"k": ["a"], "j": [2]}, **options)(echo)
    call(tuned, 1)
    monkeypatch.setattr(autotune.Tuned, "_decide", None)
    assert call(tuned, 2) == call(lambda *args, **kwargs: echo(*args, k="a", j=2, **kwargs), 2)


def test_errors_of_a_repeated_call_pass_through():
    def valid(config, x):
        return x != 1 / (x - 2)

    tuned = kk.autotune({"k": [0]}, valid=valid)(lambda x, k: [1.0][int(x)])
    assert tuned(0.0) == 1
    for value, error in (2.0, ZeroDivisionError), (3.0, IndexError):
        with pytest.raises(error):
            tuned(value)


def by_tiles(x, y, *, tile):
    """Right only where the tile divides the length."""
    whole = len(x) // tile * tile
    y[:whole] = 2 * x[:whole]


@pytest.mark.parametrize("options", [{"buckets": True}, {"key": lambda x, y: ()}])
def test_a_new_shape_is_compared_once_and_the_next_fastest_runs_where_the_winner_is_wrong(options):
    lengths, ran = [], []

    def reference(x, y):
        lengths.append(len(x))
        twice_in_numpy(x, y)

    def run(x, y, *, tile):
        ran.append(tile)
        by_tiles(x, y, tile=tile)

    tuned = kk.autotune({"tile": [8, 4, 1]}, reference=reference, **options)(run)
    for length, tile in [(16, 8), (12, 4), (13, 1)] * 2:
        x, y = np.arange(1.0, length + 1), np.full(length, -1.0)
        tuned(x, y)
        assert ran[-1] == tile
        assert_exact(y, 2 * x)
    assert lengths == [16, 12, 13]
    report = tuned.tune(x, y)
    assert report.from_cache and report.best == {"tile": 1} and "for this call, wrong" in report.trials[0].reason


def test_where_nothing_is_right_for_a_new_shape_nothing_runs():
    tuned = kk.autotune({"tile": [8, 4]}, reference=twice_in_numpy, buckets=True)(by_tiles)
    tuned(np.ones(16), np.zeros(16))
    with pytest.raises(kk.TuneError, match=r"\(2 wrong\)"):
        tuned(np.ones(13), y := np.zeros(13))
    assert_exact(y, 0)
    assert tuned.tune(np.ones(16), np.zeros(16)).from_cache


def test_valid_is_asked_on_every_call():
    allowed, ran = {1, 2, 3}, []

    def valid(config, x, *, scale):
        return config["k"] in allowed

    tuned = kk.autotune({"k": [0, 1, 2, 3]}, valid=valid)(lambda x, *, scale, k: ran.append(k))
    assert statuses(tuned.tune(A, scale=1.0)) == ["skipped", "ok", "ok", "ok"] and 0 not in ran
    for now, expected in ({3, 2}, 2), ({1, 3}, 1), ({3}, 3), ({0}, 0), ({0, 3}, 3):
        allowed.clear()
        allowed.update(now)
        tuned(A, scale=1.0)
        assert ran[-1] == expected
    allowed.clear()
    with pytest.raises(kk.TuneError, match=r"\(4 skipped\)"):
        tuned(A, scale=1.0)


def test_a_configuration_that_becomes_valid_is_checked_first():
    def valid(config, x, y):
        return config["tile"] != (1 if len(x) == 16 else 8)

    tuned = kk.autotune({"tile": [8, 4, 1]}, reference=twice_in_numpy, valid=valid, buckets=True)(by_tiles)
    for length in 16, 13:
        tuned(np.ones(length), y := np.zeros(length))
        assert_exact(y, 2)


def test_a_configuration_that_was_wrong_never_stands_in_for_the_reference():
    def valid(config, x):
        return config["offset"] != "first" or len(x) == 16

    def shift(x, *, offset):
        return x + (offset == "wrong")

    tuned = kk.autotune({"offset": ["first", "wrong", "last"]}, valid=valid, buckets=True)(shift)
    assert_exact([tuned(np.ones(16)), tuned(np.ones(13))], [1, 1])


def test_a_winner_that_is_not_right_every_time_loses(monkeypatch):
    timed = []
    monkeypatch.setattr(timing.Stopwatch, "sample", lambda self, each: timed.append(each) or each.index + 1.0)
    tuned = kk.autotune({"racy": [True, False]}, reference=lambda: 0)(lambda racy: int(racy and bool(timed)))
    report = tuned.tune()
    assert report.best == {"racy": False} and report.trials[0].reason.startswith("only in a later run")


def test_threads_that_miss_together_tune_once():
    references, barrier, results = [], threading.Barrier(6), []

    def reference(x, y):
        references.append(time.sleep(0.05))
        twice_in_numpy(x, y)

    def work(tuned):
        x, y = arrays("cpu")
        barrier.wait()
        tuned(x, y)
        results.append(y)

    # Two functions that are alike share only the stored result, as processes do.
    twins = [kk.autotune({"flaw": ["idle", "none"]}, reference=reference)(twice) for _ in range(2)]
    threads = [threading.Thread(target=work, args=(tuned,)) for tuned in twins * 3]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert len(references) == 1
    assert_exact(results, [2 * arrays("cpu")[0].numpy()] * 6)


@kk.autotune({"flaw": ["idle", "none"]}, reference=twice_in_numpy)
def inner(x, y, *, flaw):
    """Doubles."""
    twice(x, y, flaw=flaw)


@pytest.mark.any_language
def test_a_tuned_function_may_call_another(device):
    @kk.autotune({"passes": [1, 2]}, reference=lambda x: 4 * x)
    def outer(x, *, passes):
        for _ in range(passes):
            inner(x, x := kk.empty(x.shape, x.dtype, like=x))
        return x

    x = arrays(device, 37)[0]
    assert_exact(outer(x), 4 * x.numpy())


def test_one_that_calls_itself_with_the_same_key_is_refused():
    @kk.autotune({"k": [0]}, reference=lambda: 1)
    def endless(*, k):
        return endless()

    with pytest.raises(kk.TuneError, match="calls itself"):
        endless()


def test_it_behaves_as_a_function_and_as_a_method():
    class Model:
        scale = 2

        @kk.autotune({"k": [0, 1]}, reference=lambda self, x: self.scale * x)
        def forward(self, x, *, k):
            return k * self.scale * x

    assert Model().forward.tune(np.ones(2)).best == {"k": 1}
    assert_exact(Model().forward(np.ones(2)), 2)
    assert (inner.__name__, inner.__doc__) == ("inner", "Doubles.")
    assert pickle.loads(pickle.dumps(inner)) is copy.deepcopy(inner) is inner


def test_under_the_sanitizer_nothing_is_timed_or_stored(device, monkeypatch, no_results):
    def make():
        return kk.autotune({"flaw": ["idle", "rounds", "none"]}, reference=twice_in_numpy, rtol=0.01)(twice)

    monkeypatch.setattr(timing.Stopwatch, "sample", None)
    tuned, (x, y) = make(), arrays(device)
    with kk.sanitize():
        tuned(x, y)
        report = tuned.tune(x, y)
    assert_exact(y, np.float32(1.001) * (2 * x.numpy()))
    assert [(t.status, t.time) for t in report.trials] == [("wrong", None), ("ok", None)] and "winner" in str(report)
    assert not no_results.exists()

    monkeypatch.setattr(timing.Stopwatch, "sample", lambda self, candidate: 1 / (1 + candidate.index))
    assert tuned.tune(x, y).best == {"flaw": "none"}
    stored = {path: path.read_bytes() for path in no_results.iterdir()}
    with kk.sanitize():
        assert [trial.config for trial in make().tune(x, y).trials] == [{"flaw": "none"}]
    assert {path: path.read_bytes() for path in no_results.iterdir()} == stored


def test_under_the_sanitizer_a_race_is_not_passed_over_in_silence(device):
    last = kk.kernel("__global__ void last(int* y) { *y = threadIdx.x; }")
    tuned = kk.autotune({"n": [64, 1]}, reference=lambda y: y.fill(0))(lambda y, n: last(y, grid=1, block=n))
    y = kk.asarray(np.full(1, 9, "i4"), device)
    with kk.sanitize(), pytest.warns(RuntimeWarning, match="does not run with n=64: KernelFault"):
        tuned(y)
    assert_exact(y, 0)


def test_under_the_sanitizer_a_variable_is_guarded_too(device):
    program = kk.program("__device__ int count = 7; __global__ void f() { ++count; }")
    with kk.sanitize(), pytest.raises(kk.TuneError, match="changes the variable count"):
        kk.autotune({"k": [0]})(lambda k: program["f"](grid=1, block=1, device=device))()
    assert_exact(program.variable("count", device), 7)
