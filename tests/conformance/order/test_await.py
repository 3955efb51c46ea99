"""Streams in asyncio."""

import asyncio
import gc
import os
import weakref

import numpy as np
import pytest
from gates import Gate
from gates import gate as gate
from stream_kernels import add, busy, on

import kernelkit as kk

pytestmark = pytest.mark.any_language


def test_the_loop_runs_while_tasks_wait(device, gate):
    stream, x, seen = kk.Stream(device), on(device, 1), []

    async def main():
        gate.block(stream)
        add(x, x, threads=1, stream=stream)
        stream.on_done(seen.append)
        event = stream.record()
        waits = asyncio.gather(stream, *(asyncio.ensure_future(event) for _ in range(5)))
        await asyncio.sleep(0.05)
        assert not (gate.holds and waits.done())
        gate.open()
        await waits
        assert seen == [None] and event.done
        await event

    asyncio.run(main())
    assert x.numpy()[0] == 2


def test_an_earlier_event_does_not_wait_for_a_later_one_that_was_awaited_first(device, gate, request):
    stream, second_gate = kk.Stream(device), Gate(device)
    request.addfinalizer(second_gate.open)

    async def main():
        gate.block(stream)
        earlier = stream.record()
        second_gate.block(stream)
        later = asyncio.ensure_future(stream.record())
        await asyncio.sleep(0.05)
        asyncio.get_running_loop().call_later(0.05, gate.open)
        await earlier
        assert not (gate.holds and later.done())
        second_gate.open()
        await later

    asyncio.run(main())


def test_each_task_has_its_own_current_stream(device):
    one = on(device, 1)

    async def work():
        with kk.Stream(device) as stream:
            total = kk.zeros(1, "i4")
            for _ in range(3):
                await asyncio.sleep(0)
                add(one, total, threads=1)
                assert total._usage.writer is stream._queue
            await stream
        return total.numpy()[0]

    async def main():
        return await asyncio.gather(*(work() for _ in range(4)))

    assert asyncio.run(main()) == [3] * 4


def test_cancelling_a_waiter_frees_nothing_and_harms_no_other(device, gate):
    if not gate.holds:
        pytest.skip("nothing holds a stream up here")
    stream, total = kk.Stream(device), on(device, 0)
    add(np.zeros(1, "i4"), total, threads=1, stream=stream)
    gate.block(stream)
    add(x := np.full(1, 7, "i4"), total, threads=1, stream=stream)
    alive, event = weakref.ref(x), stream.record()
    del x

    async def impatient():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(event, 0.02)

    async def main():
        patient = asyncio.ensure_future(event)
        await impatient()
        gc.collect()
        assert alive() is not None
        gate.open()
        await patient

    asyncio.run(impatient())  # its loop is closed before the event is done
    asyncio.run(main())
    assert total.numpy()[0] == 7


def test_closed_loops_leave_no_descriptors_open():
    stream, x = kk.Stream("cpu"), kk.zeros(1, "u4", device="cpu")

    async def main():
        busy(x, 1_000_000, threads=1, stream=stream)
        await stream

    def descriptors_after(runs):
        for _ in range(runs):
            asyncio.run(main())
        gc.collect()
        return len(os.listdir("/dev/fd"))

    before = descriptors_after(1)
    assert descriptors_after(20) <= before + 2
