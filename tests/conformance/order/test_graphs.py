"""kk.capture."""

import asyncio
import gc
import threading
import weakref

import numpy as np
import pytest
from gates import gate as gate
from stream_kernels import add, on, step, stepped

import kernelkit as kk
from kernelkit.testing import assert_exact, pattern

pytestmark = pytest.mark.any_language


def test_a_capture_runs_nothing_and_freezes_its_scalars(device):
    x = kk.zeros(2, "u4", device=device)
    with kk.capture(device) as graph:
        for term in np.arange(100, dtype="u4"):
            step(x, term, threads=2)
    assert not x.numpy().any()
    graph(), graph()
    assert x.numpy().tolist() == [stepped([*range(100)] * 2)] * 2


def test_temporaries_clearings_and_copies_belong_to_the_graph(device):
    x, total, copied = on(device, 1, 2), on(device, 0, 0), on(device, 0, 0)
    alive = weakref.ref(x)
    with kk.capture(device) as graph:
        for _ in range(2):
            temporary = kk.zeros(2, "i4")
            add(x, temporary, threads=2)
            add(kk.constant(np.full(2, 10, "i4")), temporary, threads=2)
            add(temporary, total, threads=2)
        copied.copy_from(total)
    del x, temporary
    gc.collect()
    bystanders = [kk.zeros(2, "i4", device=device) for _ in range(4)]
    graph()
    alive().copy_from(np.array([3, 4], "i4"))
    graph()
    assert copied.numpy().tolist() == [2 * 11 + 2 * 13, 2 * 12 + 2 * 14]
    assert not any(each.numpy().any() for each in bystanders)
    del graph
    device.trim()
    assert alive() is None


def test_zeros_of_another_library_are_cleared_by_each_replay():
    one, total = np.ones(1, "i4"), np.zeros(1, "i4")
    with kk.capture("cpu") as graph:
        add(one, temporary := kk.zeros(1, "i4", like=one), threads=1)
        add(temporary, total, threads=1)
    graph(), graph(), graph()
    assert total[0] == 3


def test_a_replay_is_ordered_like_a_launch(device, gate):
    first, second, x, y = kk.Stream(device), kk.Stream(device), on(device, 1), on(device, 0)
    with kk.capture(device) as graph:
        add(x, y, threads=1, stream=first)
    gate.block(first)
    add(x, x, threads=1, stream=first)
    graph(stream=second)
    with first:
        add(x, x, threads=1)
        graph()
    del graph
    threading.Timer(0.05, gate.open).start()
    assert y.numpy()[0] == 2 + 4


def test_ops_and_first_calls(device):
    x, weight = (kk.asarray(pattern(shape, "float32"), device) for shape in ((1, 1, 12), (12, 3)))
    state, want_state = (kk.zeros((1, 2, 12), "f4", device=device) for _ in range(2))
    with kk.capture(device) as graph:
        y, _ = kk.ops.causal_conv(x, weight, state=state, state_out=state)
    for _ in range(3):
        graph()
        assert_exact((y, state), kk.ops.causal_conv(x, weight, state=want_state, state_out=want_state))


def test_a_programs_variables(device):
    if device.kind == "metal":
        pytest.skip("CUDA source")
    program = kk.program("__device__ int total; template <int N> __global__ void raise() { total += N; }")
    total = program.variable("total", device)
    with kk.capture(device) as graph:
        program["raise<1>"](threads=1, block=1)
        program["raise<10>"](threads=1, block=1)
    graph(), graph(stream=kk.Stream(device))
    assert total.numpy() == 22


def test_a_graph_can_be_part_of_another_or_be_empty(device):
    x = on(device, 1)
    with kk.capture(device) as empty:
        pass
    with kk.capture(device) as inner:
        add(x, x, threads=1)
    with kk.capture(device) as outer:
        inner(), empty(), inner()
    empty(), outer()
    assert x.numpy()[0] == 4


def test_what_a_capture_refuses_leaves_it_whole(device):
    x, host, stream = on(device, 1), np.ones(1, "i4"), kk.Stream(device)
    event = stream.record()
    refused = [x.numpy, stream.synchronize, stream.record, lambda: stream.wait(event), lambda: stream.on_done(print)]
    refused += [lambda: kk.capture(device).__enter__(), lambda: graph(), lambda: kk.bench(print)]
    if device.kind != "cpu":
        refused += [lambda: add(host, x, threads=1, device=device), lambda: add(host, host, threads=1)]
        refused += [lambda: x.copy_from(host), lambda: x.to("cpu")]
    with kk.capture(device) as graph:
        add(x, x, threads=1)
        for call in refused:
            with pytest.raises(kk.LaunchError, match="capture"):
                call()
        add(x, x, threads=1)
    graph()
    assert (x.numpy()[0], host[0]) == (4, 1)


def test_an_abandoned_capture(device):
    x = on(device, 1)
    with pytest.raises(KeyError), kk.capture(device) as failed:
        add(x, x, threads=1)
        raise KeyError
    never_left = kk.capture(device).__enter__()
    for graph in (failed, never_left):
        with pytest.raises(kk.LaunchError, match="abandoned"):
            graph()
    add(x, x, threads=1)
    assert x.numpy()[0] == 2


def test_other_threads_and_later_tasks_are_not_captured(device):
    x = on(device, 1)

    async def later():
        add(x, x, threads=1)

    async def main():
        with kk.capture(device) as graph:
            thread = threading.Thread(target=lambda: add(x, x, threads=1))
            thread.start(), thread.join()
            task = asyncio.create_task(later())
        await task
        graph()

    asyncio.run(main())
    assert x.numpy()[0] == 4


def test_a_replay_bumps_the_version_of_a_written_tensor(torch):
    y = torch.zeros(1).int()
    with kk.capture("cpu") as graph:
        add(np.ones(1, "i4"), y, threads=1)
    version = y._version
    graph()
    assert y._version > version and y.item() == 1
