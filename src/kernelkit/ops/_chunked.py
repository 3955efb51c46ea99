"""The scans for prompts: which calls take the tensor cores, and their launch. `chunked_scan.cu` is the kernel."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kernelkit.ops._calls import Arguments, Operand, with_any_strides
from kernelkit.ops._sequences import Sequences
from kernelkit.ops._sources import has_tensor_cores, kernel_in

_log = logging.getLogger("kernelkit")
_CHUNK = 32
_LEAST_MEAN_LENGTH = 8  # of packed sequences; a chunk costs as much as so many single tokens
_LEAST_SPLIT_LENGTH = 1024
_MOST_SLOTS = 6  # barriers allow one more, which was slower on an H200
_WARPS = 12  # that fit a multiprocessor's registers


class Inputs(NamedTuple):
    """In the kernel's order, and by the delta rule's names."""

    queries: Operand
    keys: Operand
    values: Operand
    decays: Operand
    rates: Operand
    factors: Operand
    biases: Operand
    skips: Operand


class Division(NamedTuple):
    rows: int  # of a state, for each block
    slots: int


def _obstacle(device: Any, inputs: Inputs, sequences: Sequences) -> str | None:
    height, width = sequences.state.shape[2:]
    if not has_tensor_cores(device):
        return f"{device} has no tensor cores of sm_80 or later"
    if any(each.dtype.name != "bfloat16" for each in inputs[:3]):
        return "the tensor cores take bfloat16 vectors only"
    if width not in (16, 32, 64, 128) or not height or height % 16:
        return f"a state of {height}x{width} does not suit the tensor cores"
    return "all_states needs the state after every token" if sequences.all_states else None


def suits(arguments: Arguments, inputs: Inputs, sequences: Sequences) -> bool:
    batch, tokens = arguments.shape("B T")
    if tokens < _CHUNK or batch * tokens < _LEAST_MEAN_LENGTH * sequences.launched or 0 in sequences.out.shape:
        return False
    if obstacle := _obstacle(arguments.device, inputs, sequences):
        _log.info("%s runs token by token: %s", arguments.op, obstacle)
    return not obstacle


def _slot_bytes(width: int, is_delta: bool) -> int:
    """Of `Slot`."""
    return 4 * _CHUNK * (width + 8) + 3072 + 4096 * is_delta + 28 * _CHUNK + 16


def _value_bytes(rows: int) -> int:
    return 2 * _CHUNK * (rows + 8)


def leaves_room(limits: Any, states: int, height: int) -> bool:
    """Whether there is a multiprocessor for each half of a sequence, with no more than 32 rows in a block."""
    return bool(states * height // math.gcd(height, 32) * 2 <= limits.multiprocessors)


def divide(limits: Any, states: int, height: int, slot_bytes: int) -> Division:
    """Every block of a state prepares each chunk for itself, so a state is split only to fill the multiprocessors.

    The results are the same bit for bit, however it is split.
    """
    choices = [rows for rows in (16, 32, 64, 128) if height % rows == 0]
    rows = next((rows for rows in choices if states * height // rows <= limits.multiprocessors), choices[-1])
    fitting = limits.max_shared_bytes // (slot_bytes + _value_bytes(rows))
    return Division(rows, min(fitting, _MOST_SLOTS, _WARPS - rows // 16))


class ChunkedScan:
    """A planned call. `arrange` turns the op's inputs into the kernel's."""

    def __init__(
        self,
        arguments: Arguments,
        inputs: Inputs,
        arrange: Callable[..., Sequence[Any]],
        numbers: tuple[float, float],
        sequences: Sequences,
        sharing: int,
        **flags: bool,
    ) -> None:
        _, heads, height, width = sequences.state.shape
        slot_bytes = _slot_bytes(width, flags["DELTA"])
        macros = {"HEADS": heads, "SHARING": sharing, "HEIGHT": height, "WIDTH": width, "SLOT_BYTES": slot_bytes}
        limits, states = arguments.device.limits, sequences.count * heads
        # The batch and the length must not decide what is compiled.
        flags["SPLITS"] = not flags["DELTA"] and leaves_room(limits, heads, height)
        macros |= {name: int(flag) for name, flag in flags.items()}
        types = dict(zip(("Decay", "Rate", "Factor", "Bias", "Skip"), (each.dtype for each in inputs[3:]), strict=True))
        self._kernel = kernel_in("chunked_scan.cu", **macros).specialize(**types)
        # A gate's heads are its last axis, and the fused op finds its second gate along that.
        by_token = [(*each.strides, each.strides[-1])[:4] for each in (*inputs[:5], sequences.out)]
        self._layout = (*by_token, tuple(each.strides[0] for each in inputs[5:]))
        self._arrange, self._numbers, self._sequences = arrange, numbers, sequences
        self._is_strided = not arguments.all_in_c_order()
        # In place, the second half could overwrite a state that the first has yet to read.
        may_split = flags["SPLITS"] and not sequences.in_place and arguments.sizes["T"] >= _LEAST_SPLIT_LENGTH
        segments = 2 if may_split and leaves_room(limits, states, height) else 1
        self._rows, slots = divide(limits, states * segments, height, slot_bytes)
        self._grid = sequences.launched * heads * (height // self._rows), segments
        self._block = 2 * self._rows + 32 * slots
        self._shared = slots * (slot_bytes + _value_bytes(self._rows))

    def run(self, inputs: Sequence[Any], options: tuple[Any, ...]) -> tuple[Any, ...]:
        results, (out, state, state_out, _, *rest) = self._sequences.buffers(inputs[0], options)
        arrays = self._arrange(*(with_any_strides(inputs) if self._is_strided else inputs))
        self._kernel(
            *arrays, *self._numbers, self._layout, self._rows, out, state, state_out, *rest,
            grid=self._grid, block=self._block, shared=self._shared,
        )  # fmt: skip
        return results
