"""Host arrays on a stream. On the CPU they are used where they are, to the same effect."""

import numpy as np
import pytest
from gates import gate as gate
from stream_kernels import add, step, stepped

import kernelkit as kk
from kernelkit.testing import assert_exact, pattern

pytestmark = pytest.mark.any_language

fill = kk.kernel("""
kernel void fill(device int* first, constant long& lowest, uint i [[thread_position_in_grid]]) {
    first[lowest + i] = -1;
}""")


def test_each_launch_sees_what_the_one_before_gave_back(device, gate):
    stream, x = kk.Stream(device), np.zeros(3, "u4")
    step(x, 0, threads=3, stream=stream)
    gate.block(stream)
    with stream:
        for term in range(1, 11):
            step(x, term, threads=3)
    assert not (gate.holds and x.any())
    gate.open()
    stream.synchronize()
    assert x.tolist() == [stepped(range(1, 11))] * 3


def test_arrays_larger_than_the_staging_memory(device):
    count = 9_000_001
    x, y = pattern(count, "int32", low=0, high=1000), np.arange(count, dtype="i4")
    add(x, y, threads=count, stream=(stream := kk.Stream(device)))
    stream.synchronize()
    assert_exact(y, x + np.arange(count, dtype="i4"))


def test_large_arrays_lent_to_a_device_are_back_when_the_call_returns(device):
    count = 9_000_001
    x, y = pattern(count, "int32", low=0, high=1000), np.arange(count, dtype="i4")
    add(x, y, threads=count, device=device)
    assert_exact(y, x + np.arange(count, dtype="i4"))


@pytest.mark.parametrize("index", [np.s_[::2, 1:4], np.s_[::-1, ::-3], np.s_[2], np.s_[:, 5], np.s_[:0]], ids=str)
def test_only_a_views_own_elements_come_back(device, index):
    if device.kind == "cpu":
        pytest.skip("nothing is lent")
    whole, want = np.zeros((6, 8), "i4"), np.zeros((6, 8), "i4")
    view, want[index] = whole[index], -1
    reach = [(extent - 1) * stride // 4 for extent, stride in zip(view.shape, view.strides, strict=True)]
    count = (sum(map(abs, reach)) + 1) * bool(view.size)
    with kk.Stream(device) as stream:
        fill(kk.strided(view), sum(min(each, 0) for each in reach), threads=count)
    stream.synchronize()
    assert_exact(whole, want)


def test_arrays_in_nested_structs(device):
    if device.kind == "metal":
        pytest.skip("Metal has no pointer fields")
    kernel = kk.kernel("""
        struct Row { const int* source; int* target; };
        struct Job { Row rows[2]; int factor; };
        __global__ void scale(Job job) {
            *job.rows[threadIdx.x].target = *job.rows[threadIdx.x].source * job.factor;
        }""")
    sources, targets, stream = np.array([[1], [2]], "i4"), np.zeros((2, 1), "i4"), kk.Stream(device)
    for source, target in ((sources, targets), (targets, sources)):
        kernel({"rows": list(zip(source, target, strict=True)), "factor": 10}, grid=1, block=2, stream=stream)
    stream.synchronize()
    assert_exact((sources, targets), ([[100], [200]], [[10], [20]]))


def test_a_kk_array_on_the_host_is_read_after_it_has_come_back(device):
    x = kk.asarray(np.zeros(1, "u4"))
    busy_stream = kk.Stream(device)
    for term in range(20):
        step(x, term, threads=1, stream=busy_stream if term % 3 else kk.Stream("cpu"))
    assert x.numpy()[0] == stepped(range(20))


def test_a_refused_launch_copies_nothing_back(device, gate):
    stream, x = kk.Stream(device), np.zeros(1, "u4")
    step(x, 0, threads=1, stream=stream)
    stream.synchronize()
    gate.block(stream)
    with pytest.raises(kk.LaunchError):
        step(x, 1, grid=1, block=4096, stream=stream)
    x[0] = 5
    gate.open()
    stream.synchronize()
    assert x[0] == 5


def test_a_loan_passes_a_kernel_of_another_stream(device, gate):
    held, free, x = kk.Stream(device), kk.Stream(device), np.ones(1 << 20, "i4")
    add(x, x, threads=x.size, stream=free)
    free.synchronize()
    gate.block(held)
    add(x, x, threads=x.size, stream=free)
    free.synchronize()
    assert (x == 4).all() and not (gate.holds and held.record().done)


def test_a_written_array_of_an_immutable_library_is_waited_for(device):
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.arange(3, dtype="i4"), jax.devices("cpu")[0])
    with kk.Stream(device):
        add(x, y := kk.zeros(3, "i4", like=x), threads=3)
        assert (y + 1).tolist() == [1, 2, 3]
