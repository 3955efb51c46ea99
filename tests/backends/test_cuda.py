"""What only a real GPU can show: streams, lifetimes, faults and NVIDIA's own headers."""

import gc
import threading
import time
import weakref

import numpy as np
import pytest

import kernelkit as kk

pytestmark = pytest.mark.gpu

# Takes long enough for the host to run ahead of it.
slow_copy = kk.kernel("""
__global__ void slow_copy(const float* source, float* target, long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
    target[threadIdx.x] = source[threadIdx.x];
}""")
SLOW = 100_000_000


def launch(source, target, cycles=0, **options):
    slow_copy(source, target, cycles, grid=1, block=4, **options)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    # Loading code waits for the device, which would hide a missing order.
    launch(torch.zeros(4, device="cuda").fill_(1).add_(1), torch.ones(4, device="cuda"))
    torch.cuda._sleep(1)
    yield torch
    torch.cuda.synchronize()


@pytest.fixture
def cupy():
    cupy = pytest.importorskip("cupy")
    launch(x := cupy.zeros(4, "f4"), x)
    return cupy


def test_a_launch_uses_torchs_current_stream(torch):
    x, y = torch.zeros(4, device="cuda"), torch.zeros(4, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLOW)
        x.fill_(1)
        launch(x, y, SLOW)
        assert not torch.cuda.current_stream().query()
        assert y.add_(1).tolist() == [2] * 4


def test_a_launch_uses_cupys_current_stream(cupy):
    x, y, z = cupy.ones(4, "f4"), cupy.zeros(4, "f4"), cupy.zeros(4, "f4")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        launch(x, y, SLOW)
        launch(y, z)
        assert not stream.done and cupy.cuda.Stream.null.done
        assert z.tolist() == [1] * 4


def test_two_libraries_on_two_streams(torch, cupy):
    ones, middle, result = cupy.ones(4, "f4"), cupy.zeros(4, "f4"), torch.zeros(4, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        launch(ones, middle, SLOW)
        launch(middle, result, SLOW)
        assert result.tolist() == [1] * 4
        torch.cuda._sleep(SLOW)
        launch(result.add_(1), middle, SLOW)
        assert middle.tolist() == [2] * 4


def test_a_named_stream_waits_for_the_arrays_library(torch, cupy):
    for stream in (torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)):
        x, y, host = torch.zeros(4, device="cuda"), kk.zeros(4, "f4", device="cuda"), np.zeros(4, "f4")
        torch.cuda._sleep(SLOW)
        launch(x.fill_(3), y, SLOW, stream=stream)
        assert y.numpy().tolist() == [3] * 4
        launch(np.ones(4, "f4"), host, SLOW, stream=stream)
        stream.synchronize()
        assert host.tolist() == [1] * 4


def test_a_stream_may_be_destroyed_right_after_a_launch(torch, cupy):
    y = kk.zeros(4, "f4", device="cuda")
    owner = cupy.cuda.Stream(non_blocking=True)
    with torch.cuda.stream(torch.cuda.ExternalStream(owner.ptr)):
        launch(torch.from_dlpack(kk.asarray(np.ones(4, "f4"), "cuda")), y, SLOW)
    del owner
    time.sleep(0.1)
    assert y.numpy().tolist() == [1] * 4


def test_jax_sees_what_a_slow_kernel_wrote():
    jax = pytest.importorskip("jax")
    x = jax.numpy.ones(4) + 1
    y = kk.zeros(4, "f4", like=x)
    launch(x, y, SLOW)
    assert (y + 1).tolist() == [3] * 4


def test_arrays_live_until_the_launch_ends_and_no_longer(torch):
    x, y = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda")
    alive, stream = weakref.ref(x), torch.cuda.Stream()
    launch(x, y, 4 * SLOW, stream=stream)
    del x
    gc.collect()
    successor = torch.zeros(4, device="cuda")
    stream.synchronize()
    assert (y.tolist(), successor.tolist()) == ([1] * 4, [0] * 4)
    deadline = time.monotonic() + 30
    while alive() is not None:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_fresh_result_is_held_only_by_another_stream(torch):
    x, side = torch.ones(4, device="cuda"), torch.cuda.Stream()
    for stream, is_held in ((None, False), (side, True)):
        y = kk.empty((4,), "f4", like=x)
        alive = weakref.ref(y)
        launch(x, y, 4 * SLOW, stream=stream)
        del y
        assert (alive() is not None) == is_held
        assert torch.zeros(4, device="cuda").add_(2).tolist() == [2] * 4


def test_dropped_temporaries_do_not_fill_the_device(torch):
    y, size = torch.zeros(4, device="cuda"), 1 << 28
    torch.cuda.reset_peak_memory_stats()
    for _ in range(200):
        launch(torch.empty(size, device="cuda"), y, SLOW // 50)
    assert torch.cuda.max_memory_allocated() < kk.device("cuda").limits.memory_bytes / 8
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


def test_dropped_memory_is_not_reused_while_a_stream_reads_it(torch):
    x, y = kk.asarray(np.ones(4, "f4"), "cuda"), kk.zeros(4, "f4", device="cuda")
    launch(x, y, SLOW, stream=torch.cuda.Stream())
    del x
    successors = [kk.zeros(4, "f4", device="cuda") for _ in range(4)]
    assert (y.numpy().tolist(), len(successors)) == ([1] * 4, 4)


def test_a_launch_can_be_captured_by_torch(torch):
    x, y = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        launch(x, y)
        time.sleep(0.1)  # long enough for the collector to come by
        with pytest.raises(kk.LaunchError, match="captured"):
            launch(np.ones(4, "f4"), y, stream=torch.cuda.current_stream())
    x.fill_(5)
    graph.replay()
    assert y.tolist() == [5] * 4


def test_threads_without_a_context():
    results = []

    def work(value):
        y = kk.zeros(4, "f4", device="cuda")
        for _ in range(200):
            launch(kk.asarray(np.full(4, value, "f4"), "cuda"), y)
        results.append(y.numpy()[0])

    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert sorted(results) == [0, 1, 2, 3]


def test_the_figures_without_a_gpu_are_the_drivers():
    kernel = kk.kernel("""__global__ void f(float* x) {
        float v[100];
        for (int i = 0; i < 100; ++i) v[i] = x[i * 32];
        __syncthreads();
        for (int i = 0; i < 100; ++i) x[i] = v[i] * x[i + 1];
    }""")
    limit, x = kernel.compile("cuda").max_threads, kk.zeros(3200, "f4", device="cuda")
    assert limit < 1024
    kernel(x, grid=1, block=limit)
    with pytest.raises(kk.LaunchError, match=f"limit of {limit}"):
        kernel(x, grid=1, block=limit + 1)


def test_tensor_cores_and_cub():
    program = kk.program("""
        #include <cub/block/block_scan.cuh>
        #include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void product(const half* a, const half* b, float* c) {
            fragment<matrix_a, 16, 16, 16, half, row_major> left;
            fragment<matrix_b, 16, 16, 16, half, row_major> right;
            fragment<accumulator, 16, 16, 16, float> sum;
            fill_fragment(sum, 0), load_matrix_sync(left, a, 16), load_matrix_sync(right, b, 16);
            mma_sync(sum, left, right, sum);
            store_matrix_sync(c, sum, 16, mem_row_major);
        }
        __global__ void scan(int* x) {
            __shared__ cub::BlockScan<int, 128>::TempStorage scratch;
            cub::BlockScan<int, 128>(scratch).InclusiveSum(x[threadIdx.x], x[threadIdx.x]);
        }""")
    a, b = np.random.default_rng(0).integers(-4, 4, (2, 16, 16)).astype(np.float16)
    c, x = kk.zeros((16, 16), "f4", device="cuda"), np.arange(128, dtype=np.int32)
    program["product"](kk.asarray(a, "cuda"), kk.asarray(b, "cuda"), c, grid=1, block=32)
    program["scan"](x, grid=1, block=128, device="cuda")
    np.testing.assert_array_equal(c.numpy(), a @ b)
    np.testing.assert_array_equal(x, np.arange(128).cumsum())


@pytest.mark.parametrize(("body", "kind"), [("x[1ll << 40] = 1;", "device"), ("assert(x[0] == 1);", "assert")])
def test_a_fault_is_reported_and_copies_nothing_back(run_python, body, kind):
    output = run_python(f"""
        x = np.zeros(2, "f4")
        try:
            kk.kernel("__global__ void f(float* x) {{ x[1] = 1; {body} }}")(x, threads=1, device="cuda")
        except kk.KernelFault as fault:
            print(fault.kind, x[1])
    """)
    assert output.split()[-2:] == [kind, "0.0"]


def test_a_forked_child_and_an_exit_with_work_pending(run_python):
    output = run_python("""
        import os
        spin = kk.kernel("__global__ void f(float* x) { for (auto t = clock64(); clock64() - t < 200000000;) {} }")
        spin(x := kk.zeros(1, "f4", device="cuda"), threads=1)
        if (child := os.fork()) == 0:
            try:
                spin(x, threads=1)
            except kk.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.waitpid(child, 0)
    """)
    assert "fork" in output
