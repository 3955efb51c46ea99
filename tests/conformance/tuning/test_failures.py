"""Candidates that fail, trials that would do harm, and bad input."""

import ctypes
import gc
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from tuning_kernels import arrays, statuses, twice, twice_in_numpy

import kernelkit as kk
from kernelkit.testing import assert_exact

pytestmark = pytest.mark.usefixtures("no_results")

BROKEN = """
__global__ void twice(const float* x, float* y) {
#if FLAW == 1
    no_such_name;
#elif FLAW == 2
#error refused
#endif
    if (threadIdx.x < 100) y[threadIdx.x] = 2 * x[threadIdx.x];
}"""


def test_candidates_that_fail_to_compile_or_launch(device):
    kernel = kk.kernel(BROKEN)

    @kk.autotune({"FLAW": [1, 2, 0], "block": [2048, 128, "raise"]}, reference=twice_in_numpy)
    def tuned(x, y, *, FLAW, block):
        kernel.specialize(FLAW=FLAW)(x, y, grid=1, block=int(block))

    x, y = arrays(device)
    tuned(x, y)
    assert_exact(y, 2 * x.numpy())
    report = tuned.tune(x, y)
    assert report.best == {"FLAW": 0, "block": 128} and statuses(report).count("failed") == 8
    for index, words in (1, "no_such_name"), (4, "refused"), (6, "LaunchError"), (8, "ValueError"):
        assert words in report.trials[index].reason


def test_candidates_compile_together_in_other_threads_and_once(device, cache_dir, monkeypatch):

    compiler, barrier = type(device._backend.compiler), threading.Barrier(2, timeout=60)
    kernel, compile_alone, threads = kk.kernel(BROKEN), compiler.compile, []

    def compile_in_pairs(self, unit, options):
        if "FLAW" in unit.words:
            threads.append(threading.current_thread())
            barrier.wait()
        return compile_alone(self, unit, options)

    monkeypatch.setattr(compiler, "compile", compile_in_pairs)
    tuned = kk.autotune({"FLAW": [0, 1]})(lambda x, y, FLAW: kernel.specialize(FLAW=FLAW)(x, y, threads=100))
    assert statuses(tuned.tune(*arrays(device))) == ["ok", "failed"]
    assert len(threads) == 2 and threading.current_thread() not in threads


def test_a_fault_on_the_cpu_only_loses_the_trial():
    read = kk.kernel("__global__ void read(const float* x, float* y) { *y = 2 * *x; }")

    @kk.autotune({"null": [True, False]}, reference=twice_in_numpy)
    def tuned(x, y, *, null):
        read(None if null else x, y, threads=1)

    report = tuned.tune(*arrays("cpu", 1))
    assert statuses(report) == ["failed", "ok"] and "KernelFault" in report.trials[0].reason


def test_first_of_works_inside_a_trial():
    ptx = kk.kernel('__global__ void f(float* x, float* y) { asm("trap;"); }')
    either = kk.first_of(lambda x, y: ptx(x, y, threads=1), twice)
    tuned = kk.autotune({"variant": [0]}, reference=twice_in_numpy)(lambda x, y, variant: either(x, y))
    assert statuses(tuned.tune(*arrays("cpu"))) == ["ok"]


@pytest.mark.any_language
def test_no_right_candidate(device):
    x, y = arrays(device)
    tuned = kk.autotune({"flaw": ["idle", "makes_nan", "unknown"]}, reference=twice_in_numpy)(twice)
    with pytest.raises(kk.TuneError, match=r"twice: no configuration is right \(2 wrong, 1 failed\)") as caught:
        tuned(x, y)
    assert "flaw=makes_nan: wrong: y: 1 of 100" in str(caught.value) and "flaw=unknown: failed" in str(caught.value)
    assert_exact((x, y), arrays("cpu"))


def test_a_first_configuration_that_fails_is_no_reference():
    with pytest.raises(kk.TuneError, match=r"no reference.*\(flaw=unknown\) cannot stand in: ValueError"):
        kk.autotune({"flaw": ["unknown", "idle"]})(twice)(*arrays("cpu"))


def raising(x, y):
    y[:] = 1
    raise KeyError("no such thing")


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (raising, "the reference raised KeyError: 'no such thing'"),
        (lambda x, y: x[:-1], r"the reference returns the shape \(99,\), but y has \(100,\)"),
        (lambda x, y: np.copyto(y, x[:-1]), "the reference raised ValueError"),
        (lambda x: x, "the reference raised TypeError"),
        (lambda x, y: (x * 2, x * 2), "changes 1 of the arguments, but the reference returns 2"),
        (lambda x, y: None, "changes y, which the reference leaves alone"),
    ],
)
def test_a_bad_reference(no_results, reference, words):
    x, y = arrays("cpu")
    with pytest.raises(kk.TuneError, match=words) as caught:
        kk.autotune({"delay": [0, 1]}, reference=reference)(twice)(x, y)
    assert reference is not raising or isinstance(caught.value.__cause__, KeyError)
    assert_exact((x, y), arrays("cpu"))
    assert not list(no_results.glob("*.json"))


def test_a_reference_that_returns_another_shape():
    with pytest.raises(kk.TuneError, match=r"the result: got shape \(3,\), want \(3, 1\)"):
        kk.autotune({"k": [1]}, reference=lambda x: x[:, None] + 0)(lambda x, k: x * k)(np.ones(3))


@pytest.mark.any_language
@pytest.mark.parametrize("target", ["a global", "the caller's own", "a new slice", "after a temporary"])
def test_a_trial_may_not_write_older_memory(device, target):
    x, y = arrays(device)
    older, host, starts = arrays(device)[1], np.zeros(1000, "f4"), iter(range(0, 1000, 100))

    @kk.autotune({"variant": [0, 1]}, reference=twice_in_numpy)
    def tuned(x, out, *, variant):
        try:
            if target == "after a temporary":
                for each in kk.empty(100, "float32", like=x), older:
                    twice(x, each)
            elif target == "a new slice":
                twice(np.ones(100, "f4"), host[next(starts) :][:100])
            else:
                twice(x, older if target == "a global" else y)
        except Exception:
            pytest.fail("the function must not be able to swallow the refusal")

    with pytest.raises(kk.TuneError, match="with variant=0, twice would write 'y', which is older than the call"):
        tuned(x, y)
    assert_exact([older, y, host], [0, 0, 0])


@pytest.mark.any_language
def test_temporaries_constants_and_built_ins_are_no_older_memory(device):
    table = arrays(device)[0]

    @kk.autotune({"steps": [1, 5]}, reference=twice_in_numpy)
    def tuned(x, y, *, steps):
        for _ in range(steps):
            twice(kk.readonly(table), temporary := kk.empty(100, "float32", like=x))
        twice(x, y)
        assert kk.ops.equal(y, temporary)

    assert statuses(tuned.tune(*arrays(device))) == ["ok", "ok"]


def test_a_pointer_must_be_into_an_argument():
    def by_address(x, y, target=None, *, variant):
        kernel(x, target or kk.Pointer(y.ctypes.data), grid=1, block=100)

    kernel, x, y = kk.kernel(BROKEN), np.ones(100, "f4"), np.zeros(100, "f4")
    tuned = kk.autotune({"variant": [0]}, reference=lambda x, y, *_: twice_in_numpy(x, y))(by_address)
    assert statuses(tuned.tune(x, y)) == ["ok"]
    with pytest.raises(kk.TuneError, match=r"'y', a kk\.Pointer to memory that is no array argument"):
        tuned(x, y, kk.Pointer(y.ctypes.data))
    assert_exact(y, 0)


def test_a_trial_may_read_a_device_variable_but_not_change_it(device):
    program = kk.program("__device__ int count = 7; __global__ void f(int* y, int step) { *y = count; count += step; }")

    def run(y, *, step):
        program["f"](y, step, grid=1, block=1)

    y = kk.zeros(1, "int32", device=device)
    kk.autotune({"step": [0]})(run)(y)
    with pytest.raises(kk.TuneError, match="with step=1, a kernel changes the variable count"):
        kk.autotune({"step": [0, 1]})(run)(y)
    assert_exact([y, program.variable("count", device)], [7, 7])


@pytest.mark.any_language
def test_no_tuning_in_a_capture_but_a_tuned_call_is_recorded(device):
    tuned = kk.autotune({"delay": [0, 1]}, reference=twice_in_numpy)(twice)
    (x, y), other = arrays(device), arrays(device, 50)
    tuned.tune(x, y)
    with kk.capture(device) as graph:
        with pytest.raises(kk.LaunchError, match="twice: cannot tune or check a function while a graph"):
            tuned(*other)
        tuned(x, y)
    assert_exact(y, 0)
    graph()
    assert_exact([y, other[1]], [2 * x.numpy(), 0])


@pytest.mark.gpu
def test_no_tuning_in_a_capture_of_pytorch():
    torch = pytest.importorskip("torch")
    tuned = kk.autotune({"delay": [0, 1]}, reference=twice_in_numpy)(twice)
    x, y, graph = torch.ones(100, device="cuda"), torch.zeros(100, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        assert statuses(tuned.tune(x, y)) == ["ok", "ok"]
    with torch.cuda.graph(graph):
        with pytest.raises(kk.LaunchError, match="graph is being captured"):
            tuned(x[:48], y[:48])
        tuned(x, y)
    graph.replay()
    assert_exact(y, 2)


def test_ctrl_c_at_any_call_harms_nothing(no_results):
    kk.autotune({"delay": [0]})(twice)(*arrays("cpu"))
    stored = {path: path.read_bytes() for path in no_results.glob("*.json")}
    countdown = [0]

    def interrupted(x, y, *, delay):
        twice(x, y, delay=delay)
        countdown[0] -= 1
        if not countdown[0]:
            ctypes.CDLL(None)["raise"](2)

    tuned, (x, y) = kk.autotune({"delay": [0, 1]}, reference=twice_in_numpy)(interrupted), arrays("cpu")
    for calls in range(1, 10):
        countdown[0] = calls
        with pytest.raises(KeyboardInterrupt):
            tuned(x, y)
        assert_exact((x, y), arrays("cpu"))
        assert {path: path.read_bytes() for path in no_results.glob("*.json")} == stored
    tuned(x, y)
    assert_exact(y, 2 * x.numpy())


def test_memory_does_not_grow_with_the_space_and_is_given_back():
    def peak(size):
        tuned = kk.autotune({"k": range(size)}, reference=lambda x, y: x + 1)(add_one)
        tracemalloc.start()
        tuned.tune(x, y)
        figures = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return figures

    def add_one(x, y, *, k):
        copies.append(weakref.ref(x))
        return x + 1 + k % 2

    x, y, copies, cpu = np.ones(1 << 18), np.ones(1 << 18), [], kk.device("cpu")
    peak(2)
    gc.collect()
    in_use = cpu.memory().in_use
    gc.disable()
    try:
        (_, small), (left, large) = peak(4), peak(24)
        assert cpu.memory().in_use == in_use and not any(copy() is not None for copy in copies)
    finally:
        gc.enable()
    assert large < small + x.nbytes / 2 and left < x.nbytes / 2


@pytest.mark.parametrize(
    ("space", "options", "words"),
    [
        ({}, {}, "the space is empty"),
        ({"flaw": ["none"], "delay": []}, {}, "the space is empty, since delay has no values"),
        ([{"delay": 1}], {}, "takes a dict of lists"),
        (twice, {}, "takes a dict of lists"),
        ({"delay": 1}, {}, "delay takes a list of values, in order, not int"),
        ({"flaw": "none"}, {}, "not str"),
        ({"delay": {1, 2}}, {}, "not set"),
        ({1: [1]}, {}, "names of parameters, not 1"),
        ({"delay": range(10**12)}, {}, "limit of 100,000"),
        ({"delay": range(400), "flaw": range(251)}, {}, "limit of 100,000"),
        ({"tile": [1]}, {}, "twice must take the space's names as keywords.*'tile'"),
        ({"delay": [1]}, {"reference": np.ones(3)}, "reference must be a function"),
        ({"delay": [1]}, {"key": ["n"]}, "key must be a function"),
        ({"delay": [1]}, {"buckets": [1, 2]}, "buckets must be True or False"),
        ({"delay": [1]}, {"rtol": -1}, "rtol must be a finite number"),
        ({"delay": [1]}, {"atol": float("nan")}, "atol must be a finite number"),
        ({"delay": [1]}, {"max_trials": 0}, "max_trials must be a positive integer"),
        ({"delay": [1]}, {"max_trials": 2.5}, "max_trials must be a positive integer"),
        ({"delay": [1]}, {"max_seconds": float("nan")}, "max_seconds must be a positive number"),
    ],
)
def test_bad_settings(space, options, words):
    with pytest.raises(kk.ArgumentError, match=words):
        kk.autotune(space, **options)(twice)


def test_bad_calls():
    tuned, (x, y) = kk.autotune({"delay": [0]})(twice), arrays("cpu")
    tuned(x, y)
    for words, call in {
        "twice: delay is tuned": lambda: tuned(x, y, delay=1),
        "twice: missing a required argument: 'y'": lambda: tuned(x),
        "twice: x: a kernel would ignore a masked array's mask": lambda: tuned(np.ma.ones(3), y),
        "key must give numbers": lambda: kk.autotune({"delay": [0]}, key=lambda x, y: x)(twice)(x, y),
        "decorates a function, not int": lambda: kk.autotune({"delay": [0]})(3),
    }.items():
        with pytest.raises(kk.ArgumentError, match=words):
            call()


@pytest.mark.gpu
def test_a_gpu_fault_names_its_trial_and_the_next_process_skips_it(run_python):
    script = """
        import os
        fill = kk.kernel("__global__ void fill(float* y) { y[threadIdx.x + OFFSET] = 1; }" + os.environ["EDIT"])

        @kk.autotune({"OFFSET": ["0", "(1L << 44)", "0L"]}, reference=lambda y: y.fill(1))
        def ones(y, *, OFFSET):
            fill.specialize(OFFSET=OFFSET)(y, grid=1, block=32, device="cuda")

        y = np.zeros(32, "f4") if os.environ["PLACE"] == "host" else kk.zeros(32, "f4", device="cuda")
        try:
            ones(y)
            print(*(trial.status for trial in ones.tune(y).trials), kk.asarray(y).numpy().sum())
        except kk.TuneError as error:
            print(error, error.__cause__.device_lost, y.sum() if isinstance(y, np.ndarray) else 0.0)
    """
    for place, edit in ("gpu", ""), ("host", "// another kernel"):
        first, second = (run_python(script, PLACE=place, EDIT=edit) for _ in range(2))
        assert first.startswith("ones: OFFSET=(1L << 44) faulted the GPU") and first.endswith("True 0.0\n")
        assert second == "ok skipped ok 32.0\n"
