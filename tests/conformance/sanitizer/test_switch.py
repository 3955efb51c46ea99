"""Turning the sanitizer on and off, and sanitized launches beside the rest of the library."""

import signal
import threading

import numpy as np
import pytest

import kernelkit as kk
from kernelkit.testing import assert_exact

pytest_plugins = ["pytester"]

SOURCE = "kernel void bump(device int* y, constant int& at, uint i [[thread_position_in_grid]]) { y[at + i] += 1; }"
bump = kk.kernel(SOURCE)
OVERRUN = f"kk.kernel({SOURCE!r})(np.zeros(9, 'i4')[:4], 1, threads=4)"


def test_it_holds_for_all_threads_until_the_outermost_block_ends():
    y, faults = np.zeros(8, "i4"), []

    def overrun():
        try:
            bump(y[:4], 4, threads=1)
        except kk.KernelFault as fault:
            faults.append(fault)

    overrun()  # and the launcher knows the way from now on
    with kk.sanitize():
        with kk.sanitize():
            overrun()
        thread = threading.Thread(target=overrun)
        thread.start()
        thread.join()
    overrun()
    assert len(faults) == 2 and y[4] == 2


def test_the_environment_variable(start_python):
    for value, words in [("1", "KernelFault: bump"), ("0", ""), ("yes", "KERNELKIT_SANITIZE must be 0 or 1")]:
        errors = start_python(OVERRUN, KERNELKIT_SANITIZE=value).communicate()[1]
        assert words in errors and bool(errors) == bool(words)


def test_the_pytest_option(pytester):
    pytester.makepyfile(f"""
        import numpy as np, pytest, kernelkit as kk
        def test_checked(): {OVERRUN}
        @pytest.mark.kk_unsanitized
        def test_left_alone(): {OVERRUN}
    """)
    pytester.runpytest_subprocess("--strict-markers").assert_outcomes(passed=2)
    result = pytester.runpytest_subprocess("--kk-sanitize")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*reads y?4?, and the length of y is 4*"])


@pytest.mark.any_language
def test_arrays_of_any_device_are_lent_in_stream_order(device):
    y, stream = kk.zeros(4, "i4", device=device), kk.Stream(device)
    host = np.zeros(4, "i4")
    for array in (y, host):
        bump(array, 0, threads=4, stream=stream)
        with kk.sanitize():
            bump(array, 1, threads=3, stream=stream)
            with pytest.raises(kk.KernelFault, match=r"y\[4\]"):
                bump(array, 4, threads=1, stream=stream)
        bump(array, 2, threads=2, stream=stream)
        stream.synchronize()
        assert kk.asarray(array).numpy().tolist() == [1, 2, 3, 3]


def test_tensors_and_their_views(device):
    torch = pytest.importorskip("torch")
    whole = torch.zeros(4, 4, dtype=torch.int32, device=str(device))
    version = whole._version
    with kk.sanitize():
        bump(kk.strided(whole[:, 1:3]), 4, threads=2)
        with pytest.raises(kk.KernelFault, match=r"y\[2\]"):
            bump(kk.strided(whole[:, 1:3]), 2, threads=1)
        assert_exact(kk.ops.contiguous(whole.T), whole.T.contiguous())
    assert whole.nonzero().tolist() == [[1, 1], [1, 2]] and whole._version > version


def test_variables_keep_their_values_across_the_switch(device):
    program = kk.program("""
    __constant__ int step; __device__ int total = 1;
    __global__ void add() { total += step; }""")
    program.variable("step", device).copy_from(np.array(10, "i4"))
    program["add"](threads=1, block=1, device=device)
    with kk.sanitize():
        program["add"](threads=1, block=1, device=device)
    program["add"](threads=1, block=1, device=device)
    assert program.variable("total", device).numpy() == 31
    with kk.sanitize(), pytest.raises(kk.KernelFault, match=r"(?s)race.*total\[0\]"):
        program["add"](threads=2, block=2, device=device)


@pytest.mark.any_language
def test_refusals_are_the_same_and_write_nothing(device):
    y = kk.zeros(4, "i4", device=device)
    with kk.sanitize():
        with pytest.raises(kk.ArgumentError, match="expected int32"):
            bump(kk.zeros(4, "f4", device=device), 0, threads=4)
        with pytest.raises(kk.LaunchError, match="2048"):
            bump(y, 0, threads=4, block=2048)
        with pytest.raises(kk.LaunchError):
            bump(y, 0, threads="many", shared="some")
    assert not y.numpy().any()


@pytest.mark.any_language
def test_a_capture_refuses_it_unharmed(device):
    y = kk.zeros(4, "i4", device=device)
    with kk.capture(device) as graph:
        bump(y, 0, threads=4)
        with kk.sanitize(), pytest.raises(kk.LaunchError, match="cannot be sanitized while a graph is being captured"):
            bump(y, 0, threads=4)
    with kk.sanitize(), pytest.raises(kk.LaunchError, match="unchecked"):
        graph()
    graph()
    assert y.numpy().tolist() == [1] * 4


@pytest.mark.gpu
def test_a_capture_of_torch_refuses_it_unharmed():
    torch = pytest.importorskip("torch")
    y, graph = torch.zeros(4, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    bump(y, 0, threads=4)
    with torch.cuda.graph(graph):
        bump(y, 0, threads=4)
        with kk.sanitize(), pytest.raises(kk.LaunchError, match="captured"):
            bump(y, 0, threads=4)
    graph.replay()
    assert y.tolist() == [2] * 4


@pytest.mark.gpu
def test_what_cannot_be_lent_is_refused():
    y = kk.zeros(4, "i4", device="cuda")
    with kk.sanitize(), pytest.raises(kk.UnsupportedError, match="nbytes="):
        bump(kk.Pointer(y._place.address, device="cuda"), 0, threads=4)


def test_what_the_cpu_cannot_run_is_refused(device):
    kernel = kk.kernel('__global__ void k(unsigned* y) { asm("mov.u32 %0, 1;" : "=r"(*y)); }')
    with kk.sanitize(), pytest.raises(kk.UnsupportedError, match="inline PTX"):
        kernel(kk.zeros(1, "u4", device=device), threads=1)


def test_other_faults_keep_their_words_and_gain_a_thread():
    kernel = kk.kernel("""
    __device__ __noinline__ int deep(int n) { volatile int own[64] = {n}; return n ? deep(n - 1) + own[0] : 0; }
    __global__ void k(int* y, int n) { if (threadIdx.x == 3) *y = deep(n); }""")
    with kk.sanitize():
        with pytest.raises(kk.KernelFault, match=r"thread \(3, 0, 0\) .* overflowed its stack"):
            kernel(np.zeros(1, "i4"), 10**6, threads=4, block=4)
        kernel(y := np.zeros(1, "i4"), 4, threads=4, block=4)
    assert y[0] == 10


def test_threads_that_share_an_array_lose_no_update():
    kernel, y = kk.kernel("__global__ void k(int* y) { atomicAdd(y, 1); }"), np.zeros(1, "i4")
    threads = [threading.Thread(target=lambda: [kernel(y, grid=4, block=64) for _ in range(50)]) for _ in range(4)]
    with kk.sanitize():
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert y[0] == 4 * 50 * 256


@pytest.mark.interrupts
def test_ctrl_c_stops_a_kernel_and_the_next_launch_is_checked(start_python):
    process = start_python(f"""
        spin = kk.kernel("__global__ void k(int* y, int go) {{ while (go && !atomicAdd(y, 0)) {{}} }}")
        with kk.sanitize():
            spin(y := np.zeros(1, "i4"), 0, grid=4, block=32)
            try:
                print(flush=True)
                spin(y, 1, grid=4, block=32)
            except KeyboardInterrupt:
                {OVERRUN}
    """)
    process.stdout.readline()
    threading.Timer(0.3, process.send_signal, [signal.SIGINT]).start()
    assert "reads y[4]" in process.communicate(timeout=120)[1]
