"""Streams, events and callbacks."""

import gc
import threading
import weakref

import numpy as np
import pytest
from gates import gate as gate
from stream_kernels import add, busy, on, step, stepped

import kernelkit as kk
from kernelkit.testing import assert_exact, pattern

pytestmark = pytest.mark.any_language


def test_launches_run_in_order_and_leave_the_host_free(device, gate):
    stream, x = kk.Stream(device), kk.zeros(1, "u4", device=device)
    step(x, 0, threads=1)
    gate.block(stream)
    for term in range(100):
        step(x, term, threads=1, stream=stream)
    event = stream.record()
    assert not (gate.holds and event.done)
    gate.open()
    event.synchronize()
    assert event.done and x.numpy()[0] == stepped(range(100)) and stream.device is device


def test_a_held_stream_holds_up_no_other(device, gate):
    held, free, one, total = kk.Stream(device), kk.Stream(device), on(device, 1), on(device, 0)
    gate.block(held)
    add(one, total, threads=1, stream=free)
    free.synchronize()
    assert total.numpy()[0] == 1 and not (gate.holds and held.record().done)


def test_an_event_holds_back_any_number_of_streams_and_threads(device, gate):
    first, others = kk.Stream(device), [kk.Stream(device) for _ in range(3)]
    one, totals = np.ones(1, "i4"), np.zeros((4, 1), "i4")
    for stream in (first, *others):
        add(one, totals[0].copy(), threads=1, stream=stream)
        stream.synchronize()
    gate.block(first)
    add(one, totals[0], threads=1, stream=first)
    event = first.record()
    for total, stream in zip(totals[1:], others, strict=True):
        for _ in range(2):
            stream.wait(event)
            add(totals[0], total, threads=1, stream=stream)
    threads = [threading.Thread(target=each.synchronize) for each in (event, event, *others)]
    for thread in threads:
        thread.start()
    assert not (gate.holds and totals.any())
    gate.open()
    for thread in threads:
        thread.join()
    assert totals.ravel().tolist() == [1, 2, 2, 2]


def test_arrays_are_ordered_across_streams_without_events(device, gate):
    first, second, x, y = kk.Stream(device), kk.Stream(device), on(device, 1), on(device, 0)
    gate.block(first)
    add(x, y, threads=1, stream=first)
    add(y, x, threads=1, stream=second)
    with second:
        z = kk.zeros(1, "i4", device=device)
    add(x, z, threads=1, stream=first)
    threading.Timer(0.05, gate.open).start()
    assert (z.numpy()[0], x.numpy()[0], y.numpy()[0]) == (2, 2, 1)


def test_copy_from_waits_for_a_reader_and_comes_before_later_launches(device, gate):
    stream, x, y = kk.Stream(device), on(device, 1), on(device, 0)
    gate.block(stream)
    add(x, y, threads=1, stream=stream)
    threading.Timer(0.05, gate.open).start()
    x.copy_from(np.array([10], "i4"))
    add(x, y, threads=1, stream=kk.Stream(device))
    assert y.numpy()[0] == 11


def test_with_is_for_one_thread_and_nests(device, gate):
    outer, inner, one = kk.Stream(device), kk.Stream(device), on(device, 1)
    totals = [on(device, 0) for _ in range(4)]
    gate.block(outer)
    with outer as entered:
        with inner:
            add(one, totals[0], threads=1)
        add(one, totals[1], threads=1, stream=inner)
        thread = threading.Thread(target=lambda: (add(one, totals[2], threads=1), totals[2].numpy()))
        thread.start(), thread.join()
        add(one, totals[3], threads=1)
    assert entered is outer and totals[3]._usage.writer is outer._queue
    assert [each.numpy()[0] for each in totals[:3]] == [1, 1, 1] and not (gate.holds and outer.record().done)
    gate.open()
    assert totals[3].numpy()[0] == 1


def test_ops_run_on_the_current_stream(device):
    x, weight = pattern((2, 9, 8), "float32"), pattern((8, 3), "float32", seed=1)
    arrays = kk.asarray(x, device), kk.asarray(weight, device)
    want = kk.ops.causal_conv(*arrays)
    with kk.Stream(device) as stream:
        got = kk.ops.causal_conv(*arrays)
        assert got[0]._usage.writer is stream._queue
        assert kk.ops.equal(got[0], want[0])
        assert kk.ops.equal(kk.ops.contiguous(x.T), x.T.copy()) and not kk.ops.equal(x, x + 1)
    assert_exact(got, want)


def test_since(device):
    stream, x = kk.Stream(device), kk.zeros(1, "u4", device=device)
    events = [stream.record()]
    for _ in range(2):
        busy(x, 100_000, threads=1, stream=stream)
        events.append(stream.record())
    first, second, both = events[1].since(events[0]), events[2].since(events[1]), events[2].since(events[0])
    assert first > 0 and second > 0 and both == pytest.approx(first + second, abs=1e-5)


def test_callbacks_come_once_in_order_and_before_a_later_wait_returns(device, gate):
    stream, one, total, seen = kk.Stream(device), on(device, 1), np.zeros(1, "i4"), []
    add(one, total.copy(), threads=1, stream=stream)
    gate.block(stream)
    add(one, total, threads=1, stream=stream)
    for number in range(50):
        stream.on_done(lambda error, number=number: seen.append((number, error, total[0])))
    event = stream.record()
    assert not (gate.holds and seen)
    gate.open()
    event.synchronize()
    assert seen == [(number, None, 1) for number in range(50)]


def test_a_callback_comes_though_nobody_waits_or_keeps_the_stream(device):
    called, x = threading.Event(), on(device, 1)
    stream = kk.Stream(device)
    add(x, x, threads=1, stream=stream)
    stream.on_done(lambda error: x.numpy()[0] == 2 and called.set())
    del stream
    assert called.wait(60)


def test_a_callback_that_raises_is_reported_once_by_the_next_wait(device, caplog):
    stream, seen = kk.Stream(device), []
    stream.on_done(lambda error: 1 / 0)
    stream.on_done(seen.append)
    with pytest.raises(kk.Error, match=r"callback.*ZeroDivisionError") as caught:
        stream.synchronize()
    stream.synchronize()
    assert isinstance(caught.value.__cause__, ZeroDivisionError) and seen == [None] and "callback" in caplog.text


def test_a_wait_inside_a_callback_is_an_error(device):
    stream = kk.Stream(device)
    for wait in (stream.synchronize, stream.record().synchronize, kk.Stream(device).synchronize):
        stream.on_done(lambda error, wait=wait: wait())
        with pytest.raises(kk.Error, match="a callback cannot wait"):
            stream.synchronize()
    stream.synchronize()


def test_arrays_live_until_their_launch_ends_and_no_longer(device, gate):
    stream, x, total = kk.Stream(device), np.full(1, 7, "i4"), on(device, 0)
    add(np.zeros(1, "i4"), total, threads=1, stream=stream)
    gate.block(stream)
    add(x, total, threads=1, stream=stream)
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is not None or not gate.holds
    gate.open()
    stream.synchronize()
    assert alive() is None and total.numpy()[0] == 7


def test_dropped_streams_serve_again(device):
    weights, queues = on(device, 1), set()
    for _ in range(200):
        with kk.Stream(device) as stream:
            add(weights, kk.zeros(1, "i4"), threads=1)
        stream.synchronize()
        queues.add(stream._queue)
    assert len(queues) < 100


def test_bad_arguments(device):
    stream = kk.Stream(device)

    async def coroutine(error): ...

    for call, words in [
        (lambda: stream.wait(stream), "takes a kernelkit.Event"),
        (lambda: stream.record().since(0), "takes a kernelkit.Event"),
        (lambda: stream.on_done(None), "takes a function"),
        (lambda: stream.on_done(coroutine), "await"),
        (kk.Event, "record"),
        (lambda: kk.Stream(3), "a device is"),
    ]:
        with pytest.raises(kk.ArgumentError, match=words):
            call()


def test_a_stream_or_an_event_of_another_device(device):
    if device.kind == "cpu":
        with pytest.raises(kk.UnsupportedError, match="no CUDA stream"):
            kk.Stream(device).__cuda_stream__()
        return
    own, other, x = kk.Stream(device), kk.Stream("cpu"), on(device, 1)
    add(x, x, threads=1)
    for call in (
        lambda: own.wait(other.record()),
        lambda: own.record().since(other.record()),
        lambda: add(x, x, threads=1, stream=other),
        lambda: add(x.numpy(), x.numpy(), threads=1, stream=own, device="cpu"),
    ):
        with pytest.raises(kk.ArgumentError, match="of the device"):
            call()
    with other:
        add(x, x, threads=1)
    assert x.numpy()[0] == 4
