"""A profile as a table, and as a trace."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence

from kernelkit._runtime.profiling import Span, Stats, Track
from kernelkit._runtime.tables import Table


def show_time(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.2f} {unit}"


def show_times(figures: object, *names: str) -> str:
    return ", ".join(f"{name} {show_time(getattr(figures, name))}" for name in names)


def table(stats: Mapping[str, Stats], failed: int) -> Table:
    overall = sum(each.total for each in stats.values()) or 1
    rows = []
    for name, each in stats.items():
        times = map(show_time, (each.mean, each.min, each.max))
        rows.append((name, f"{each.count:,}", show_time(each.total), f"{each.total / overall:.1%}", *times))
    notes = ["no kernel was timed"] * (not stats)
    notes += [f"{failed:,} more failed or were skipped after a fault"] * bool(failed)
    return Table(("kernel", "count", "total", "share", "mean", "min", "max"), rows, range(1, 7), below=notes)


def _label(track: Track, number: int) -> str:
    if track.queue is not track.device.default_queue:
        return f"stream {number}"
    return f"thread {track.thread}" if track.thread else "default stream"


def write_trace(spans: Sequence[Span], path: str | os.PathLike[str]) -> None:
    """Chrome's trace event format: a process for each device, and a thread for each of its streams."""
    tracks = {track: number for number, track in enumerate(dict.fromkeys(span.track for span in spans), 1)}
    devices = {device: number for number, device in enumerate(dict.fromkeys(track.device for track in tracks), 1)}
    events: list[dict[str, object]] = [
        {"ph": "M", "name": "process_name", "pid": number, "args": {"name": f"{device.spec} ({device.name})"}}
        for device, number in devices.items()
    ]
    for track, number in tracks.items():
        place = {"pid": devices[track.device], "tid": number}
        events.append({"ph": "M", "name": "thread_name", **place, "args": {"name": _label(track, number)}})
    # In whole nanoseconds. Perfetto drops a slice that overlaps the one before, if only by rounding.
    earliest = min(0, *(span.start for span in spans), 0)
    ends = dict.fromkeys(tracks, 0)
    for name, track, start, duration in spans:
        begins = max(round((start - earliest) * 1e9), ends[track])
        ends[track] = begins + round(duration * 1e9)
        times = {"ts": begins / 1e3, "dur": (ends[track] - begins) / 1e3}
        events.append(
            {"ph": "X", "cat": "kernel", "name": name, "pid": devices[track.device], "tid": tracks[track], **times}
        )
    with open(path, "w", encoding="utf-8") as file:
        json.dump({"traceEvents": events, "displayTimeUnit": "ns"}, file)
