"""Faults, Ctrl-C, forks and exits with work on the CPU's streams."""

import asyncio

import numpy as np
import pytest

import kernelkit as kk

PRELUDE = """
import os, signal, threading, time
double = kk.kernel("__global__ void twice(int* x) { *x *= 2; }")
spin = kk.kernel("__global__ void spin(volatile int* x) { while (*x) ++x[1]; }")
stream, x = kk.Stream("cpu"), np.ones(2, "i4")
"""
twice = kk.kernel("__global__ void twice(int* x) { *x *= 2; }")
ONE = {"grid": 1, "block": 1}


def test_a_fault_reaches_everybody_and_skips_what_is_behind_it():
    stream, follower, x, seen = kk.Stream("cpu"), kk.Stream("cpu"), np.ones(1, "i4"), []
    before = stream.record()
    twice(None, **ONE, stream=stream)
    stream.on_done(seen.append)
    twice(x, **ONE, stream=stream)
    event = stream.record()
    follower.wait(event)
    twice(x, **ONE, stream=follower)

    async def wait(what):
        await what

    waits = [event.synchronize, event.synchronize, lambda: event.done, stream.synchronize, lambda: event.since(before)]
    for each in (*waits, lambda: asyncio.run(wait(stream)), lambda: asyncio.run(wait(event)), follower.synchronize):
        with pytest.raises(kk.KernelFault, match=r"twice: .*bad or misaligned address.*not lost") as caught:
            each()
        assert (caught.value.kind, caught.value.block, caught.value.device_lost) == ("out-of-bounds", (0, 0, 0), False)
    assert before.done and x[0] == 1 and [type(error) for error in seen] == [kk.KernelFault]
    for each in (stream, follower):
        twice(x, **ONE, stream=each)
        each.synchronize()
    assert x[0] == 4


def test_reading_an_array_reports_the_fault_of_its_writer_once():
    stream, x = kk.Stream("cpu"), kk.asarray(np.ones(1, "i4"))
    kk.kernel("__global__ void fails(int* x) { assert(!*x); }")(x, **ONE, stream=stream)
    with pytest.raises(kk.KernelFault, match=r"fails.*assertion"):
        x.numpy()
    twice(x, **ONE, stream=kk.Stream("cpu"))
    assert x.numpy()[0] == 2


def test_a_profile_leaves_a_fault_to_the_stream():
    stream, x = kk.Stream("cpu"), np.ones(1, "i4")
    with kk.profile() as profile:
        for argument in (x, None, x):
            twice(argument, **ONE, stream=stream)
    assert profile.stats["twice"].count == 1 and "2 more failed" in str(profile)
    twice(x, **ONE, stream=stream)
    with pytest.raises(kk.KernelFault):
        stream.synchronize()
    assert x[0] == 2


@pytest.mark.interrupts
def test_ctrl_c_stops_the_stream_that_is_waited_for(run_python):
    script = """
spin(x, grid=1, block=1, stream=stream)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    stream.synchronize()
except KeyboardInterrupt:
    double(x, grid=1, block=1, stream=stream)
    stream.synchronize()
    print(x[0])
"""
    assert run_python(PRELUDE + script) == "2\n"


@pytest.mark.interrupts
def test_an_exit_with_work_pending(run_python):
    script = """
double(x, grid=1, block=1, stream=stream)
stream.on_done(lambda error: print(error, x[0]))
spin(np.ones(1 << 20, "i4"), grid=1, block=1, stream=stream)
stream.on_done(lambda error: print(type(error).__name__))
threading.Thread(target=stream.synchronize, daemon=True, name="").start()
threading.excepthook = lambda arguments: None
"""
    assert run_python(PRELUDE + script) == "None 2\nDeviceError\n"


def test_a_forked_child(run_python):
    script = """
busy = kk.Stream("cpu")
double(x, grid=1, block=1, stream=stream)
stream.on_done(lambda error: None)
stream.synchronize()
spin(flag := np.ones(2, "i4"), grid=1, block=1, stream=busy)
event = busy.record()
if (child := os.fork()) == 0:
    double(x, grid=1, block=1, stream=stream)
    stream.on_done(lambda error: print(error, x[0], flush=True))
    stream.synchronize()
    for wait in (event.synchronize, busy.synchronize):
        try:
            wait()
        except kk.KernelFault as fault:
            print("fork" in str(fault), flush=True)
    os._exit(0)
os.waitpid(child, 0)
flag[0] = 0
busy.synchronize()
"""
    assert run_python(PRELUDE + script) == "None 4\nTrue\nTrue\n"


def test_a_host_that_runs_ahead_is_held_back():
    from kernelkit._backends.cpu.queue import CpuStream

    slow = kk.kernel("__global__ void slow(volatile int* x) { for (int i = 0; i < 1000000; ++i) *x = i; }")
    device, stream = kk.device("cpu"), kk.Stream("cpu")
    stream._queue = CpuStream(64 << 20)
    before = device.memory().in_use
    for _ in range(100):
        slow._launch(kk.empty(4 << 20, "i4", device="cpu"), **ONE, stream=stream)
        assert device._backend.allocator.memory().in_use - before < 512 << 20
    stream._queue.synchronize()
