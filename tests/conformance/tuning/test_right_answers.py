"""No wrong candidate wins, and the caller's arrays are written once."""

import dataclasses

import numpy as np
import pytest
from tuning_kernels import SLOW, arrays, statuses, twice, twice_in_numpy, twice_slow_if_right

import kernelkit as kk
from kernelkit._comparison.copies import Snapshot
from kernelkit._comparison.tolerance import Tolerance
from kernelkit._tuning import screening
from kernelkit.testing import assert_close, assert_exact, pattern

pytestmark = [pytest.mark.any_language, pytest.mark.usefixtures("no_results")]


@pytest.fixture(params=["on the host", "screened"])
def comparison(request, monkeypatch):
    """Large arrays on a GPU are first compared by a kernel."""
    if request.param == "screened":
        monkeypatch.setattr(screening, "is_worthwhile", lambda view: True)


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ("half_done", "y: 50 of 100 elements differ"),
        ("makes_nan", "1 with a NaN on one side only"),
        ("overruns", "writes outside the elements of y"),
        ("adds", "right only while the output starts as zeros"),
        ("spoils_input", "changes x, which the reference leaves alone"),
        ("idle", "y: 100 of 100 elements differ"),
        ("rounds", "rtol=1e-05"),
    ],
)
def test_a_slow_right_candidate_beats_a_fast_wrong_one(device, comparison, flaw, reason):
    tuned = kk.autotune({"flaw": [flaw, "none"]}, reference=twice_in_numpy)(twice_slow_if_right)
    x, y = arrays(device)
    report = tuned.tune(x, y)
    assert (report.best, statuses(report), report.from_cache) == ({"flaw": "none"}, ["wrong", "ok"], False)
    assert reason in report.trials[0].reason and report.trials[0].time is None and report.trials[1].time > 0
    assert_exact((x, y), arrays("cpu"))
    tuned(x, y)
    assert_exact(y, 2 * x.numpy())


@pytest.mark.parametrize("delays", [[SLOW, 0, 2 * SLOW], [0, SLOW]])
def test_the_fastest_right_candidate_wins(device, delays):
    report = kk.autotune({"delay": delays}, reference=twice_in_numpy)(twice).tune(*arrays(device))
    assert report.best == {"delay": 0} and set(statuses(report)) == {"ok"}


def test_without_a_reference_the_first_configuration_is_it(device):
    report = kk.autotune({"flaw": ["none", "half_done", "adds", "overruns"]})(twice_slow_if_right).tune(*arrays(device))
    assert statuses(report) == ["ok", "wrong", "wrong", "wrong"]
    with pytest.raises(kk.TuneError, match="flaw=overruns: wrong: it writes outside"):
        kk.autotune({"flaw": ["overruns"]})(twice).tune(*arrays(device))


def test_tolerances(device, comparison):
    def status(**tolerances):
        tuned = kk.autotune({"flaw": ["none", "rounds"]}, reference=twice_in_numpy, **tolerances)(twice)
        return tuned.tune(*arrays(device)).trials[1].status

    assert [status(rtol=9e-4), status(rtol=1.1e-3), status(atol=3e-3), status(atol=4.1e-3)] == ["wrong", "ok"] * 2


def test_a_nan_matches_a_nan_of_the_reference(device, comparison):
    def reference(x, y):
        y[:] = [*(2 * x[:-1]), np.nan]

    report = kk.autotune({"flaw": ["none", "makes_nan"]}, reference=reference)(twice).tune(*arrays(device))
    assert statuses(report) == ["wrong", "ok"]


@pytest.mark.parametrize("reference", [twice_in_numpy, lambda x, y: 2 * x, None], ids=["writes", "returns", "none"])
def test_an_output_that_holds_the_answer_hides_nothing(device, reference):
    x, y = arrays(device)
    twice(x, y)
    report = kk.autotune({"flaw": ["none", "idle", "half_done"]}, reference=reference)(twice_slow_if_right).tune(x, y)
    assert statuses(report) == ["ok", "wrong", "wrong"]


def test_an_in_place_kernel_is_applied_once(device):
    def in_place(x, *, delay):
        twice(x, x, delay=delay)

    x, _ = arrays(device)
    want = 2 * x.numpy()
    kk.autotune({"delay": [0, 1, 2]}, reference=lambda x: twice_in_numpy(x, x))(in_place)(x)
    assert_exact(x, want)


total = kk.kernel("""
kernel void total(const device float* x, device metal::atomic_float* sum, uint i [[thread_position_in_grid]]) {
    metal::atomic_fetch_add_explicit(sum, x[i], metal::memory_order_relaxed);
}""")


@pytest.mark.parametrize(
    ("start", "reference"),
    [(0, None), (5, None), (5, lambda x, sum: np.add(sum, x.sum(), out=sum)), (0, lambda x, sum: sum.fill(x.sum()))],
)
def test_an_atomic_sum_is_applied_once(device, start, reference):
    @kk.autotune({"block": [32, 64, 128, 256]}, reference=reference)
    def add_up(x, sum, *, block):
        total(x, sum, threads=len(x), block=block)

    x, result = kk.asarray(np.arange(120, dtype="f4"), device), kk.asarray(np.full(1, start, "f4"), device)
    add_up(x, result)
    assert_exact(result, [start + 7140])
    assert statuses(add_up.tune(x, result)) == ["ok"] * 4


def test_where_the_reference_adds_a_candidate_that_assigns_is_wrong(device):
    def reference(x, y):
        y += 2 * x

    report = kk.autotune({"flaw": ["none", "adds"]}, reference=reference)(twice).tune(*arrays(device))
    assert statuses(report) == ["wrong", "ok"]


def test_copies_keep_strides_alignment_and_overlap():
    seen = set()

    def shift(source, target, whole, *, variant):
        addresses = [each.ctypes.data for each in (source, target, whole)]
        seen.add((source.strides, target.strides, addresses[0] % 256, addresses[1] - addresses[0], len(whole)))
        target[:] = source

    whole = pattern(100, "float32")
    want = whole.copy()
    for array, function in (want, lambda *a: shift(*a, variant=0)), (whole, kk.autotune({"variant": [0, 1]})(shift)):
        seen.clear()
        function(array[79::-2], array[3:43], array)
    assert seen == {((-8,), (4,), whole[79:].ctypes.data % 256, -76 * 4, 100)}
    assert_exact(whole, want)


def test_a_write_between_the_elements_of_a_view_is_wrong(device, comparison):
    fill = kk.kernel("kernel void fill(device float* y, constant uint& step, uint i [[thread_position_in_grid]]) "
                     "{ y[i * step] = 1; }")  # fmt: skip

    @kk.autotune({"step": [1, 2]}, reference=lambda y: y.fill(1))
    def ones(y, *, step):
        fill(y, step, threads=18 // step + 1)

    zeros = np.zeros(20, "float32")
    view, whole = Snapshot([zeros[::2], zeros]).on_device(device)
    ones(kk.strided(view))
    assert_exact(whole, [1, 0] * 10)
    assert [trial.reason for trial in ones.tune(kk.strided(view)).trials] == ["it writes outside the elements of y", ""]


def test_an_overrun_by_many_rows_is_contained_and_seen(device):
    fill = kk.kernel("kernel void fill(device float* y, uint i [[thread_position_in_grid]]) { y[i] = 1; }")

    @kk.autotune({"tile": [128, 50]}, reference=lambda y: y.fill(1))
    def ones(y, *, tile):
        fill(y, threads=-(-len(y) // tile) * tile * y.shape[1])

    report = ones.tune(kk.zeros((900, 1000), "float32", device=device))
    assert [trial.reason for trial in report.trials] == ["it writes outside the elements of y", ""]


@dataclasses.dataclass
class Pair:
    x: object
    y: object


def test_arguments_may_be_nested_wrapped_and_named(device):
    def nested(pairs, *, scale, table, flaw):
        twice_slow_if_right(pairs["first"].x, pairs["first"].y, flaw=flaw)

    def reference(pairs, *, scale, table):
        assert type(table) is type(pairs["first"].x) is np.ndarray and table.tolist() == [1, 2]
        twice_in_numpy(pairs["first"].x, pairs["first"].y)

    tuned = kk.autotune({"flaw": ["idle", "none"]}, reference=reference)(nested)
    for _ in range(2):
        x, y = arrays(device)
        tuned({"first": Pair(x, y)}, scale=1.5, table=kk.constant(np.array([1, 2])))
        assert_exact(y, 2 * x.numpy())


@pytest.mark.parametrize("library", ["torch", "cupy", "jax", "mlx"])
def test_trials_get_arrays_of_the_callers_library(device, library):
    if (
        device.kind
        not in {"torch": ("cpu", "cuda"), "cupy": ("cuda",), "jax": ("cpu", "cuda"), "mlx": ("cpu",)}[library]
    ):
        pytest.skip(f"{library} has no arrays there")
    module = pytest.importorskip({"mlx": "mlx.core", "jax": "jax.dlpack"}.get(library, library))
    values, seen = pattern(100, "float32"), set()
    x = module.array(values) if library == "mlx" else module.from_dlpack(kk.asarray(values, device))
    y = kk.zeros(100, "float32", like=x)

    @kk.autotune({"flaw": ["half_done", "none", "adds"]}, reference=twice_in_numpy)
    def tuned(x, y, *, flaw):
        seen.add((type(x), type(y)))
        twice(x if library in ("torch", "cupy") else kk.readonly(x), y, flaw=flaw)

    assert statuses(tuned.tune(x, y)) == ["wrong", "ok", "wrong"]
    tuned(x, y)
    assert seen == {(type(x), type(y))}
    assert_exact(y, 2 * values)


def test_a_transposed_tensor_stays_transposed_and_is_written_once(torch, device):
    if device.kind == "metal":
        pytest.skip("needs MPS")
    x = torch.arange(12, dtype=torch.bfloat16, device=str(device)).reshape(3, 4).T
    seen, version, want = set(), x._version, x * 2

    @kk.autotune({"rival": [lambda x: x.mul_(2), lambda x: x.add_(x.clone()), lambda x: x.add_(2)]})
    def double(x, *, rival):
        seen.add((x.stride(), x.dtype, x.device))
        rival(x)

    double(x)
    assert seen == {((1, 4), x.dtype, x.device)} and x._version == version + 1
    assert_exact(x, want)
    assert statuses(double.tune(x)) == ["ok", "ok", "wrong"]


def test_tuning_on_a_stream_with_lent_arrays(device):
    tuned = kk.autotune({"flaw": ["half_done", "none"]}, reference=twice_in_numpy)(twice)
    x, y, z = np.ones(100, "f4"), np.zeros(100, "f4"), np.zeros(100, "f4")
    with kk.Stream(device) as stream:
        twice(x, y, delay=SLOW)
        tuned(y, z)
        assert device.name in str(tuned.tune(y, z))
    stream.synchronize()
    assert_exact(z, 4)


@pytest.mark.parametrize(
    "reference",
    [lambda x, y: 2 * x, lambda x, y: np.multiply(x, 2, out=y), lambda x, y: (2 * x.astype(float),)],
    ids=["returns", "both", "a tuple"],
)
def test_the_reference_may_return_what_the_function_writes(device, reference):
    report = kk.autotune({"flaw": ["spoils_input", "idle", "none"]}, reference=reference)(twice).tune(*arrays(device))
    assert statuses(report) == ["wrong", "wrong", "ok"]


def test_the_reference_may_return_a_view_and_the_function_its_output():
    def transpose(x, y, *, axes):
        y[:] = x.transpose(axes)
        return y

    tuned = kk.autotune({"axes": [(1, 0), (0, 1)]}, reference=lambda x, y: x.T)(transpose)
    assert statuses(tuned.tune(pattern((3, 3), "float32"), np.empty((3, 3), "f4"))) == ["ok", "wrong"]


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint64", "float16", "bfloat16", "float8_e5m2", "float64", "complex64"]
)
@pytest.mark.parametrize("shape", [(), (3, 5)])
@pytest.mark.parametrize("start", ["zeros", "the answer"])
def test_every_dtype(dtype, shape, start):
    def copy(x, y, empty, *, does):
        if does:
            y[...] = x

    x = pattern(shape, dtype, low=1, high=50)
    y = np.zeros_like(x) if start == "zeros" else x.copy()
    tuned = kk.autotune({"does": [False, True]}, reference=lambda *arrays: copy(*arrays, does=True))(copy)
    assert statuses(tuned.tune(x, y, np.zeros((0, 2), x.dtype))) == ["wrong", "ok"]


def test_results_of_every_kind_are_compared():
    right = {"values": np.ones(3), "indices": np.arange(1000, 1003), "count": 3, "name": "a"}
    changes = [{}, {"values": np.full(3, 1.001)}, {"indices": right["indices"] + 1}, {"count": 4}, {"name": "b"}]
    changes += [{"values": np.ones(4)}, {"values": None}, {"extra": 1}]
    tuned = kk.autotune({"change": changes}, reference=lambda: right, rtol=0.01)(lambda *, change: right | change)
    assert statuses(tuned.tune()) == ["ok", "ok"] + ["wrong"] * 6


def test_a_result_that_the_reference_does_not_give_is_not_trusted():
    def run(x, y, *, gives):
        twice_in_numpy(x, y)
        return {"nothing": None, "argument": y, "new": 2 * x}[gives]

    report = kk.autotune({"gives": ["nothing", "argument", "new"]}, reference=twice_in_numpy)(run).tune(
        *np.ones((2, 3))
    )
    assert statuses(report) == ["ok", "ok", "wrong"]


@pytest.mark.parametrize("shape", [(600_000,), (3, 300_000), (700, 1000)])
def test_the_last_element_of_a_large_array_counts(shape):
    def run(y, *, last):
        y.fill(1 + 1e-7)
        y.flat[-1] = last

    report = kk.autotune({"last": [1, 2]}, reference=lambda y: y.fill(1))(run).tune(np.full(shape, 3, "f4"))
    assert statuses(report) == ["ok", "wrong"]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("is_rounded", [False, True])
def test_the_screen_passes_only_what_the_host_would(device, dtype, is_rounded):
    finer = pattern(64, "float64", low=-40, high=40)
    want = finer.astype(pattern(1, dtype).dtype)
    tolerance, verdicts = Tolerance(0.05, 0.01), []
    changes = [0, 0.02, 0.04, 0.047, 0.049, 0.051, 0.053, 0.06, -0.04, -0.052, -2, np.nan, np.inf]
    for place, change in ((place, change) for place in (0, 31, 63) for change in changes):
        got = want.copy()
        got[place] = finer[place] * (1 + change)
        views = kk.asarray(got, device), kk.asarray(want, device)
        verdicts.append(screening.is_surely_close(*views, want.dtype, tolerance, is_rounded))
        if verdicts[-1]:
            assert_close(got, finer if is_rounded else want, rtol=0.05, atol=0.01)
        assert screening.is_surely_close(*views, None, tolerance) == (got.tobytes() == want.tobytes())
    assert verdicts[:2] == [True, True] and not verdicts[-1]
