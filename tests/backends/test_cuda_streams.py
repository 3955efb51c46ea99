"""Our streams and graphs beside PyTorch's and CuPy's, and faults, on a real GPU."""

import numpy as np
import pytest

import kernelkit as kk
from kernelkit.testing import assert_exact

pytestmark = pytest.mark.gpu

slow_add = kk.kernel("""
__global__ void slow_add(const float* x, float* y, long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
    y[threadIdx.x] += x[threadIdx.x];
}""")
SLOW = 100_000_000


def add(x, y, cycles=0, **options):
    slow_add(x, y, cycles, grid=1, block=4, **options)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    add(torch.zeros(4, device="cuda").fill_(1).add_(1), torch.ones(4, device="cuda"))
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    return torch


def test_pytorch_and_cupy_can_use_our_stream(torch):
    cupy = pytest.importorskip("cupy")
    stream = kk.Stream("cuda")
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.__cuda_stream__()[1])):
        x, y = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda")
        add(x, y, SLOW, stream=stream)
        assert y.add_(1).tolist() == [2] * 4
    with cupy.cuda.Stream.from_external(stream):
        x, y = cupy.ones(4, "f4"), cupy.zeros(4, "f4")
        add(x, y, SLOW)
        stream.synchronize()
        assert cupy.cuda.get_current_stream().done and y.tolist() == [1] * 4


def test_our_stream_waits_for_a_stream_that_pytorch_only_wraps(torch):
    owner = pytest.importorskip("cupy").cuda.Stream(non_blocking=True)
    x, y = torch.zeros(4, device="cuda"), kk.zeros(4, "f4", device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.ExternalStream(owner.ptr)), kk.Stream("cuda"):
        torch.cuda._sleep(SLOW)
        add(x.fill_(3), y)
        assert y.numpy().tolist() == [3] * 4


def test_a_replay_goes_on_the_stream_of_its_tensors(torch):
    x, y = torch.zeros(4, device="cuda"), torch.zeros(4, device="cuda")
    with kk.capture("cuda") as graph:
        add(x, temporary := kk.zeros(4, "f4", like=x), SLOW)
        add(temporary, y)
    assert graph._built is not None
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLOW)
        x.fill_(2)
        graph(), graph()
        assert y.tolist() == [4] * 4


def test_ops_and_our_graphs_inside_pytorchs_capture(torch):
    x, weight, total = (
        torch.rand(1, 5, 4, device="cuda"),
        torch.rand(4, 3, device="cuda"),
        torch.zeros(4, device="cuda"),
    )
    with kk.capture("cuda") as ours:
        add(x[0, 0], total)
    kk.ops.causal_conv(x, weight)
    with kk.profile() as profile, torch.cuda.graph(theirs := torch.cuda.CUDAGraph()):
        y, _ = kk.ops.causal_conv(x, weight)
        ours()
    x.fill_(2)
    theirs.replay()
    assert_exact((y, total), (kk.ops.causal_conv(x, weight)[0], 2))
    assert not profile.stats


def test_bench_counts_pytorchs_work(torch):
    assert kk.bench(lambda: torch.cuda._sleep(5_000_000)).min > 1e-3  # no clock runs at 5 GHz


def test_a_fault_reaches_every_waiter(run_python):
    output = run_python("""
        import asyncio, threading
        fine = kk.kernel("__global__ void fine(float* x) { *x = 1; }")
        bad = kk.kernel('''__global__ void bad(float* x) {
            for (auto t = clock64(); clock64() - t < 2000000000;) {}
            x[1ll << 40] = x[0] = 2;
        }''')
        stream, other, x, y = kk.Stream("cuda"), kk.Stream("cuda"), np.zeros(1, "f4"), np.zeros(1, "f4")
        fine(y, threads=1, stream=stream)
        bad(x, threads=1, stream=stream)
        event, errors = stream.record(), []
        other.wait(event)
        for each in (stream, other):
            each.on_done(errors.append)

        def collect(wait):
            try:
                wait()
            except kk.KernelFault as fault:
                errors.append(fault)

        async def main():
            errors.extend(await asyncio.gather(stream, other, event, return_exceptions=True))

        (thread := threading.Thread(target=collect, args=(event.synchronize,))).start()
        asyncio.run(main())
        thread.join()
        stream.on_done(errors.append)
        for wait in (stream.synchronize, other.synchronize, lambda: event.done, lambda: stream.record().synchronize()):
            collect(wait)
        assert all(isinstance(e, kk.KernelFault) and e.device_lost and "bad, fine" in str(e) for e in errors), errors
        print(len(errors), x[0], y[0])
    """)
    assert output.split() == ["11", "0.0", "1.0"]


def test_an_exit_with_loans_and_callbacks_pending(run_python):
    output = run_python("""
        spin = kk.kernel("__global__ void f(float* x) { for (auto t = clock64(); clock64() - t < 2500000000;) {} }")
        with kk.Stream("cuda") as stream:
            for _ in range(3):
                spin(np.zeros(1 << 22, "f4"), threads=1)
        stream.on_done(lambda error: print("called"))
    """)
    assert output == "called\n"


def test_lending_on_a_foreign_stream(torch):
    stream, y = torch.cuda.Stream(), np.zeros(4, "f4")
    for _ in range(3):
        add(np.ones(4, "f4"), y, SLOW, stream=stream)
    stream.synchronize()
    assert y.tolist() == [3] * 4
