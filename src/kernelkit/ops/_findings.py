"""Runs a kernel that looks for something, and reads back what it found.

Such a kernel ends with the arguments `findings` and `slot`, and leaves `findings[slot]` at 0 if it finds nothing. A
slot is therefore used again until it has been written, and the next one after that, which saves a launch to clear it.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import kernelkit as kk

_SLOTS = 64

# By device: a buffer, and its first slot that is still 0. A call takes one out, so threads never share one.
_idle: defaultdict[object, list[tuple[kk.Array, int]]] = defaultdict(list)
_in_graphs: list[kk.Array] = []


def search(device: Any, kernel: Any, *arguments: object, threads: int) -> int:
    idle = _idle[device]
    try:
        findings, slot = idle.pop()
    except IndexError:
        findings, slot = kk.zeros(_SLOTS, "uint32", device=device), 0
    kernel(*arguments, findings, slot, threads=threads)
    try:
        found: int = findings.numpy().item(slot)
    except kk.LaunchError:
        # A capture has recorded the launch, and a replay must not write to freed memory.
        _in_graphs.append(findings)
        raise
    if found:
        slot += 1
    if slot < _SLOTS:
        idle.append((findings, slot))
    return found
