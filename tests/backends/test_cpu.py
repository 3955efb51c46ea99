"""The promises of "On the CPU"."""

import contextlib
import ctypes
import importlib.util
import os
import platform
import shutil
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import kernelkit as kk

SOURCE = """
__global__ void fine(int* x) { x[blockIdx.x] = __syncthreads_count(1); }
__global__ void wild(int* x, long long offset) { if (blockIdx.x == 70 && threadIdx.x == 3)
    x[offset] = 1; }
__global__ void wild_fiber(int* x, long long offset) { __syncwarp(); if (blockIdx.x == 70 && threadIdx.x == 3)
    x[offset] = 1; }
__global__ void null(int* x, long long) { *(int*)nullptr = 1; }
__global__ void trap(int* x, long long) { if (blockIdx.x == 70 && threadIdx.x == 3) __trap(); }
__global__ void check(int* x, long long) { assert(blockIdx.x != 70 || threadIdx.x != 3); }
__device__ __noinline__ int endless(long long n) {
    return n ? endless(n - 1) * 3 + endless(n - 2) : 0; }
__global__ void overflow(int* x, long long n) { *x = endless(n); }
__global__ void huge_frame(int* x, long long) {
    int local[1 << 20]; local[x[0]] = 1; __syncthreads(); x[1] = local[x[2]]; }
__global__ void deadlock(int* x, long long) { if (threadIdx.x < 16) __syncwarp(); __syncthreads(); }
__global__ void bad_format(int* x, long long) { printf("%s", (char*)8); }
__global__ void divide(const int* x, long long* out) {
    out[0] = x[0] / x[1], out[1] = x[0] % x[1], out[2] = x[2] / x[3], out[3] = out[4] / x[1];
    out[4] = (unsigned char)x[0] / (unsigned char)x[1];
    out[5] = 42;
}
__global__ void forever(int* x) { if (blockIdx.x >= x[0]) for (;;) {} }
__global__ void forever_fibers(int* x) { for (;;) __syncthreads(); }
__global__ void wait_for(int* flags) { atomicExch(flags, 1); while (!atomicAdd(flags + 1, 0)) {} }
__global__ void rendezvous(int* arrived) { atomicAdd(arrived, 1); while (atomicAdd(arrived, 0) < gridDim.x) {} }
__global__ void arithmetic(float* x) { x[0] = x[0] * x[1], x[2] = x[2] + x[3]; }
"""
program = kk.program(SOURCE)


def assert_usable(program=program):
    x = np.zeros(100, np.int32)
    program["fine"](x, grid=100, block=70)
    assert (x == 70).all()


@pytest.mark.interrupts
@pytest.mark.parametrize(
    ("name", "kind", "words", "block", "thread", "line"),
    [
        ("wild", "out-of-bounds", "address", 70, None, None),
        ("wild_fiber", "out-of-bounds", "address", 70, 3, None),
        ("null", "out-of-bounds", r"address \(0x0\)", None, None, None),
        ("trap", "device", "trap", 70, 3, 8),
        ("check", "assert", "`blockIdx.x != 70 .* at <source>:9", 70, 3, 9),
        ("overflow", "device", "stack", None, None, None),
        ("huge_frame", "device", "stack", None, 0, None),
        ("deadlock", "divergent-barrier", "never arrive", None, 0, None),
        ("bad_format", "out-of-bounds", "address", None, None, None),
    ],
)
def test_a_fault_is_an_error_and_the_device_stays_usable(name, kind, words, block, thread, line):
    for _ in range(3):
        with pytest.raises(kk.KernelFault, match=f"{name}.*{words}") as caught:
            program[name](np.zeros(4, np.int32), 1 << 44, grid=100, block=32)
        fault = caught.value
        assert (fault.kind, fault.line, fault.thread) == (kind, line, thread if thread is None else (thread, 0, 0))
        assert block is None or fault.block == (block, 0, 0)
        assert_usable()


@pytest.mark.skipif(platform.system() != "Linux", reason="reads ELF")
@pytest.mark.interrupts
@pytest.mark.parametrize(("name", "line"), [("wild", 4), ("wild_fiber", 6)])
def test_debug_gives_the_line_of_a_bad_address(name, line):
    with pytest.raises(kk.KernelFault, match=f"<source>:{line}") as caught:
        kk.kernel(SOURCE, name, debug=True)(np.zeros(4, np.int32), 1 << 44, grid=100, block=32)
    assert caught.value.line == line


def test_integer_division_does_not_trap():
    out = np.full(6, 7, np.int64)
    program["divide"](np.array([5, 0, -(2**31), -1], np.int32), out, grid=1, block=1)
    assert out[5] == 42


@pytest.mark.interrupts
def test_faults_in_other_threads_and_beside_faulthandler(run_python):
    output = run_python(f"""
        import faulthandler, threading
        wild = kk.kernel({SOURCE!r}, "wild")
        def fault():
            try:
                wild(np.zeros(1, "i4"), 1 << 44, grid=100, block=32)
            except kk.KernelFault:
                print("fault")
        for step in (fault, faulthandler.enable, fault, faulthandler.disable, fault):
            step()
        (thread := threading.Thread(target=fault)).start()
        thread.join()
    """)
    assert output.split() == ["fault"] * 4


@pytest.mark.parametrize(
    "steps", ["", "faulthandler.enable(); launch()", "faulthandler.enable(); launch(); faulthandler.disable()"]
)
def test_a_crash_elsewhere_still_ends_the_process(start_python, steps):
    process = start_python(f"""
        import ctypes, faulthandler
        launch = lambda: kk.kernel("__global__ void f() {{}}")(threads=1, device="cpu")
        launch()
        {steps}
        ctypes.string_at(8)
    """)
    process.communicate(timeout=240)
    assert process.returncode == -signal.SIGSEGV


@pytest.mark.interrupts
@pytest.mark.parametrize(
    ("name", "first_stuck", "grid"), [("forever", 0, 1), ("forever", 30, 64), ("forever_fibers", 0, 64)]
)
def test_ctrl_c_stops_a_kernel(name, first_stuck, grid):
    assert_usable()
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        program[name](np.array([first_stuck], np.int32), grid=grid, block=32)
    assert_usable()


@pytest.mark.interrupts
def test_a_signal_handler_that_raises_nothing_lets_the_kernel_finish():
    flags = np.zeros(2, np.int32)
    assert_usable()

    def release(*_):
        with pytest.raises(kk.LaunchError, match="signal handler"):
            assert_usable()
        flags[1] = 1

    previous = signal.signal(signal.SIGUSR1, release)
    try:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGUSR1)).start()
        program["wait_for"](flags, grid=1, block=1)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert flags.tolist() == [1, 1]


def test_a_launch_releases_the_gil_and_others_can_launch_meanwhile():
    flags = np.zeros(2, np.int32)
    waiter = threading.Thread(target=program["wait_for"], args=(flags,), kwargs={"grid": 8, "block": 1}, daemon=True)
    waiter.start()
    while not flags[0]:
        time.sleep(0.001)
    assert_usable()
    flags[1] = 1
    waiter.join()


def test_every_core_takes_part(run_python):
    script = f"""
        arrived = np.zeros(1, "i4")
        for _ in range(3):
            kk.kernel({SOURCE!r}, "rendezvous")(arrived * 0, grid=kk.device("cpu").limits.multiprocessors, block=1)
        print(kk.device("cpu").limits.multiprocessors)
    """
    assert run_python(script, KERNELKIT_CPU_THREADS="5") == "5\n"


def test_the_floating_point_mode_is_the_kernels_own_and_comes_back(run_python):
    output = run_python(f"""
        import ctypes, ctypes.util, platform
        libm = ctypes.CDLL("libm.so.6" if platform.system() == "Linux" else None)
        upward = 0x800 if platform.machine() == "x86_64" else 0x400000
        x = np.array([1e-20, 1e-20, 1, 1e-10], "f4")
        kernel = kk.kernel({SOURCE!r}, "arithmetic", fast_math=True)
        kernel(x.copy(), threads=1)
        assert np.float32(1e-20) * np.float32(1e-20) > 0
        libm.fesetround(upward)
        kernel(x, grid=1, block=1)
        print(libm.fegetround() == upward, x[0] > 0, x[2] == 1)
    """)
    assert output.split() == ["True"] * 3


def test_a_forked_child_can_launch(run_python):
    run_python(f"""
        import os
        program, x = kk.program({SOURCE!r}), np.zeros(1, "i4")
        program["rendezvous"](x, grid=kk.device("cpu").limits.multiprocessors, block=1)
        if (child := os.fork()) == 0:
            program["rendezvous"](x * 0, grid=kk.device("cpu").limits.multiprocessors, block=1)
            kk.kernel("__global__ void f(int* x) {{ *x = 0; }}")(x, threads=1)
            os._exit(x[0])
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_the_interpreter_exits_while_a_daemon_thread_launches(run_python):
    run_python(f"""
        import threading, time
        fine, x = kk.kernel({SOURCE!r}, "fine"), np.zeros(100, "i4")
        fine(x, grid=100, block=70)
        threading.Thread(target=lambda: [fine(x, grid=100, block=70) for _ in range(10**7)], daemon=True).start()
        time.sleep(0.1)
    """)


def test_dropped_kernels_are_unloaded():
    def loaded():
        return Path("/proc/self/maps").read_text().count("memfd:kernelkit")

    if not Path("/proc/self/maps").exists():
        pytest.skip("needs /proc")
    before = loaded()
    for _ in range(20):
        kernel = kk.kernel("__global__ void f(int* x) { __shared__ int s; s = 1; __syncthreads(); *x = s; }")
        kernel(np.zeros(1, "i4"), threads=1)
        assert loaded() > 0
        del kernel
    assert loaded() <= before


@pytest.mark.skipif(platform.system() != "Linux", reason="needs dl_iterate_phdr")
def test_the_name_of_a_loaded_kernel_leads_a_debugger_to_no_other_file():
    names = []

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_char_p), ctypes.c_size_t, ctypes.c_void_p)
    def note_name(library, size, data):
        names.append(os.fsdecode(library[1]))
        return 0

    ctypes.PyDLL(None).dl_iterate_phdr(note_name, None)
    before = set(names)
    kernel = kk.kernel("__global__ void named(int* x) { *x = 1; }")
    kernel(np.zeros(1, "i4"), threads=1, device="cpu")
    with open(__file__), open(__file__), open(__file__), open(__file__):  # these take the free descriptors
        ctypes.PyDLL(None).dl_iterate_phdr(note_name, None)
        assert [os.path.exists(name) for name in set(names) - before] == [False]


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="elsewhere a kernel is loaded from a temporary file")
def test_compiled_kernels_load_without_a_temporary_folder(monkeypatch, tmp_path):
    sources = [f"__global__ void set(int* x) {{ *x = {value}; }}" for value in (1, 2)]
    x = np.zeros(2, "i4")
    for source in sources:
        kk.kernel(source)(np.zeros(1, "i4"), threads=1, device="cpu")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    kernels = [kk.kernel(source) for source in sources]
    for i, kernel in enumerate(kernels):
        kernel(x[i:], threads=1, device="cpu")
    assert x.tolist() == [1, 2]


def other_compilers():
    if os.environ.get("KERNELKIT_CXX"):
        return []
    found = [path for name in ("clang++", "clang++-16") if (path := shutil.which(name))][:1]
    if zig := importlib.util.find_spec("ziglang"):
        found.append(f"{Path(zig.origin).with_name('zig')} c++")
    return found


@pytest.mark.parametrize("command", other_compilers(), ids=lambda command: Path(command).name)
def test_other_compilers(command, monkeypatch):
    monkeypatch.setenv("KERNELKIT_CXX", command)
    theirs = kk.program(SOURCE)
    assert_usable(theirs)
    with pytest.raises(kk.KernelFault, match="assert"):
        theirs["check"](np.zeros(4, np.int32), 0, grid=100, block=32)


@pytest.mark.parametrize("command", ["", *other_compilers()], ids=lambda command: Path(command).name)
@pytest.mark.parametrize(
    "use", ["y[i] = late ? other : 0;", "int part = 0; if (late) part = other / odd; y[i] = part;"]
)
def test_the_sanitizer_sees_a_read_that_only_one_late_block_uses(command, use, monkeypatch):
    if command:
        monkeypatch.setenv("KERNELKIT_CXX", command)
    kernel = kk.kernel(f"""__global__ void run(int* y, int odd) {{
        __shared__ int tile[64];
        const int t = threadIdx.x, i = blockIdx.x * 64 + t, late = blockIdx.x == odd;
        tile[t] = i;
        const int other = tile[t ^ 1];
        {use}
    }}""")
    with kk.sanitize(), pytest.raises(kk.KernelFault, match="race"):
        kernel(np.zeros(512 * 64, np.int32), 400, grid=512, block=64)


@pytest.mark.parametrize("command", other_compilers(), ids=lambda command: Path(command).name)
@pytest.mark.parametrize("work", ["y[i] = 2 / x[i]", "y[i] = 2 * x[x[i]]", "for (int k = 0; k < x[i]; ++k) y[i] += 2"])
def test_other_compilers_sanitize_a_large_launch(command, work, monkeypatch):
    monkeypatch.setenv("KERNELKIT_CXX", command)
    kernel = kk.kernel(f"""__global__ void run(const int* x, int* y, int odd) {{
        const int i = blockIdx.x * 64 + threadIdx.x - 64 * (blockIdx.x == odd);
        {work};
        y[i] += blockIdx.x;
    }}""")
    x, y = np.ones(512 * 64, np.int32), np.zeros(512 * 64, np.int32)
    with kk.sanitize():
        kernel(x, y, -1, grid=512, block=64)
        assert (2 + np.arange(512) == y.reshape(512, 64).T).all()
        with pytest.raises(kk.KernelFault, match="race"):
            kernel(x, y, 400, grid=512, block=64)


def test_a_missing_compiler_says_what_to_install(run_python):
    script = """
        import sys
        sys.modules["ziglang"] = None
        try:
            kk.kernel("__global__ void f() {}")(threads=1, device="cpu")
        except kk.DeviceError as error:
            print(error)
    """
    assert "install g++" in run_python(script, PATH="/nowhere", KERNELKIT_CXX="")
    assert "KERNELKIT_CXX" in run_python(script, KERNELKIT_CXX="no-such-compiler")


def test_missing_nvrtc_says_what_to_install(run_python):
    output = run_python("""
        import sys
        kernel = kk.kernel("__global__ void f(float* x) {}")
        kernel.compile("cpu")
        sys.modules["cuda.pathfinder"], sys.path[:] = None, [p for p in sys.path if "site" not in p]
        print(kernel.signature)
        try:
            kernel.compile("sm_90")
        except kk.DeviceError as error:
            print(error)
    """)
    assert "(float* x)" in output and "kernelkit[cuda]" in output


@pytest.mark.parametrize("meeting", ["", "__syncwarp();"], ids=["loops", "fibers"])
@pytest.mark.parametrize("dtype", ["float32", "uint16"])
def test_elements_that_are_read_as_a_vector_only_where_aligned(dtype, meeting):
    """g++ joins the two branches' loads, and takes the result for aligned."""
    count, lanes = 1 << 15, 16 // np.dtype(dtype).itemsize
    kernel = kk.kernel(f"""
        template <typename T>
        __global__ void double_rows(const T* x, T* y) {{
            struct alignas(16) Row {{ T lane[{lanes}]; }} row;
            {meeting}
            const int i = blockIdx.x * blockDim.x + threadIdx.x;
            const T* first = x + i * {lanes + 1};
            if ((size_t)first % 16 == 0) row = *(const Row*)first;
            else for (int k = 0; k < {lanes}; ++k) row.lane[k] = first[k];
            for (int k = 0; k < {lanes}; ++k) y[i * {lanes} + k] = 2 * row.lane[k];
        }}""")
    x = (np.arange(count * (lanes + 1)) % 1000).astype(dtype).reshape(count, -1)
    for mode in (contextlib.nullcontext, kk.sanitize):
        y = np.zeros((count, lanes), dtype)
        with mode():
            kernel(x, y, threads=count)
        np.testing.assert_array_equal(y, 2 * x[:, :lanes])
