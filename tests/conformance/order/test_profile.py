"""kk.profile and kk.bench. How right their times are is for the benchmarks to say."""

import itertools
import json
import threading

import pytest
from gates import gate as gate
from stream_kernels import add, busy, on, step, stepped

import kernelkit as kk

pytestmark = pytest.mark.any_language


def test_stats_and_the_table(device):
    x, y = kk.zeros(1, "u4", device=device), kk.zeros(1, "u4", device=device)
    with kk.capture(device) as graph:
        step(x, 1, threads=1)
    with kk.profile() as outer:
        busy(y, 100_000, threads=1)
        with kk.profile() as inner:
            graph(), graph()
            thread = threading.Thread(target=lambda: step(x, 1, threads=1))
            thread.start(), thread.join()
    step(x, 1, threads=1)
    assert {name: each.count for name, each in outer.stats.items()} == {"busy": 1, "step": 3}
    stats = inner.stats["step"]
    assert list(inner.stats) == ["step"] and stats == outer.stats["step"] and x.numpy()[0] == stepped([1] * 4)
    assert 0 < stats.min <= stats.mean <= stats.max < stats.total == pytest.approx(3 * stats.mean)
    assert [line.split()[:2] for line in str(inner).splitlines()] == [["kernel", "count"], ["step", "3"]]
    assert str(kk.profile()) == "no kernel was timed"


def test_the_trace_has_a_track_for_each_stream(device, tmp_path):
    streams = [None, kk.Stream(device), kk.Stream(device)]
    arrays = [kk.zeros(1, "u4", device=device) for _ in streams]
    with kk.profile() as profile:
        for _, (x, stream) in itertools.product(range(400), zip(arrays, streams, strict=True)):
            step(x, 1, threads=1, stream=stream)
    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    assert len(set(names.values())) == 3
    for track in names:
        slices = [each for each in events if each["ph"] == "X" and each["tid"] == track]
        assert [each["name"] for each in slices] == ["step"] * 400 and slices[0]["ts"] >= 0
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in itertools.pairwise(slices))
    total = sum(each["dur"] for each in events if each["ph"] == "X")
    assert total == pytest.approx(profile.stats["step"].total * 1e6, abs=1)


def test_profiling_does_not_wait_for_the_device(device, gate):
    stream, x = kk.Stream(device), on(device, 1)
    gate.block(stream)
    with kk.profile() as profile:
        add(x, x, threads=1, stream=stream)
    assert not (gate.holds and stream.record().done)
    gate.open()
    assert profile.stats["add"].count == 1


def test_bench(device):
    x, stream = kk.zeros(1, "u4", device=device), kk.Stream(device)
    for chosen in (None, stream):
        timing = kk.bench(lambda chosen=chosen: busy(x, 1000, threads=1, stream=chosen))
        assert 0 < timing.min <= timing.median <= timing.max
    with pytest.raises(kk.ArgumentError, match="takes a function"):
        kk.bench(None)
