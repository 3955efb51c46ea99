"""The CPU's default queue, on which all work has ended by the time its call returns."""

from __future__ import annotations

import ctypes

from kernelkit import _native
from kernelkit._backends import base


class _PastEvent:
    done = True

    def synchronize(self) -> None:
        """Nothing is ever pending."""


class CpuQueue(_native.CpuQueue):
    capturing = False

    def upload(self, target: base.Place, data: base.HostBytes) -> None:
        ctypes.memmove(target.address, data.ctypes.data, data.size)

    def download(self, data: base.HostBytes, source: base.Place) -> None:
        ctypes.memmove(data.ctypes.data, source.address, data.size)

    def copy(self, target: base.Place, source: base.Place, size: int) -> None:
        ctypes.memmove(target.address, source.address, size)

    def clear(self, target: base.Place, size: int) -> None:
        ctypes.memset(target.address, 0, size)

    def record(self) -> base.Event:
        return _PastEvent()

    def wait(self, event: base.Event) -> None:
        event.synchronize()
