"""Spoils freed memory before a trial.

Allocators hand a dropped array's memory to the next one of its size. A candidate that leaves part of a new array
unwritten would so inherit the right answer from the trial before it.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

import kernelkit as kk
from kernelkit._runtime import devices, interop, recycling, transfers
from kernelkit._runtime.view import View
from kernelkit._tuning.calls import is_array, leaves_of
from kernelkit.errors import Error

_MOST_SIZES = 16
_SPARES = 3  # of each size


class Leftovers:
    """The sizes and libraries of the arrays that a candidate makes."""

    def __init__(self) -> None:
        self._likes: dict[tuple[type, devices.Device, int], Any] = {}

    def note(self, views: Iterable[View]) -> None:
        for view in views:
            adapter = interop.adapter_of(view)
            array = view._source if adapter else view
            kind = type(array), view._device, view._layout.nbytes
            is_zeroed = adapter is not None and adapter.library.unknown_stream  # JAX and MLX have no empty arrays
            if kind not in self._likes and len(self._likes) < _MOST_SIZES and view._layout.nbytes and not is_zeroed:
                self._likes[kind] = kk.empty(0, "uint8", like=array)

    def note_result(self, result: object) -> None:
        for _, leaf in leaves_of(result):
            with suppress(Error):  # the comparison says what is wrong with it
                self.note([interop.view_of(leaf)] if is_array(leaf) else [])

    def spoil(self) -> None:
        if not self._likes:
            return
        recycling.give_back()
        spares = []
        with suppress(MemoryError):
            for (_, _, size), like in self._likes.items():
                nans = interop.view_of(np.full(size, 0xFF, np.uint8))
                for _ in range(_SPARES):
                    spares.append(kk.empty(size, "uint8", like=like))
                    transfers.copy(interop.view_of(spares[-1]), nans)
        del spares
        recycling.give_back()
