"""What the scans share: how a state is dealt out to threads, and the launch. `scan.h` is the kernels' half of this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import kernelkit as kk
from kernelkit.ops._calls import Arguments, Operand, with_any_strides
from kernelkit.ops._sequences import Sequences
from kernelkit.ops._sources import kernel_in

_WIDEST = 16384  # much past this, a row and two vectors outgrow a thread's stack on the CPU


class Tiling(NamedTuple):
    lanes: int
    rows: int
    run: int
    teams: int


def tiling_for(device_kind: str, height: int, width: int) -> Tiling:
    """It depends on no batch size or length, so those change neither the kernel nor the order of any sum."""
    if device_kind == "cpu":
        # Many rows share the work on a token's vectors. g++ vectorises runs of 32, but unrolls shorter ones first.
        return Tiling(lanes=1, rows=min(height or 1, 16 if width <= 1024 else 1), run=32, teams=1)
    # 32 values of the state in each thread, and two SIMD groups, were quickest at a width of 128 on an H100.
    lanes = 8 if width <= 64 else 16 if width <= 128 else 32
    return Tiling(lanes, rows=4 if width <= 256 else 2 if width <= 512 else 1, run=4, teams=64 // lanes)


def heads_sharing(arguments: Arguments, name: str, heads: str, groups: str) -> int:
    many, few = arguments.shape(f"{heads} {groups}")
    if many % few if few else many:
        raise arguments.error(f"{name} has {groups} = {few}, which must divide {heads} = {many}")
    return many // few if many else 1


class Scan:
    """A planned call.

    The kernel takes the inputs, two numbers, a struct of strides, the buffers of `sequences` and a flag. `inputs` has
    each input under the name of its type in the kernel, and `across` the two that run along the state's columns. The
    struct has the inputs with a token axis, the result, then the other inputs.
    """

    def __init__(
        self,
        arguments: Arguments,
        source: str,
        inputs: Mapping[str, Operand],
        numbers: tuple[float, float],
        sequences: Sequences,
        sharing: int,
        across: Sequence[Operand],
        **flags: bool,
    ) -> None:
        _, heads, height, width = sequences.state.shape
        if width > _WIDEST:
            raise kk.UnsupportedError(f"{arguments.op}: a state's last axis may be at most {_WIDEST}, not {width}")
        by_token = [each for each in (*inputs.values(), sequences.out) if len(each.shape) > 1]
        by_head = [each for each in inputs.values() if len(each.shape) == 1]
        dense = all(each.in_c_order(2) for each in by_token)
        dense &= sequences.state.in_c_order(1) and sequences.state_out.in_c_order(1)
        layout = [(*each.strides, 0)[: 2 if dense else 4] for each in by_token]

        tiling = tiling_for(arguments.device.kind, height, width)
        macros = {"HEADS": heads or 1, "HEIGHT": height or 1, "WIDTH": width, "SHARING": sharing, "DENSE": int(dense)}
        macros |= {name.upper(): value for name, value in tiling._asdict().items()}
        macros |= sequences.trim(states_in_c_order=dense)
        types = {name: each.dtype for name, each in inputs.items()}
        self._kernel = kernel_in(source, **macros).specialize(**flags, **types)
        self._numbers, self._layout = numbers, (*layout, *(each.strides[0] for each in by_head))
        self._sequences = sequences
        outer = (
            *across[0].strides[:2],
            *across[1].strides[:2],
            sequences.state.strides[0],
            sequences.state_out.strides[0],
        )
        self._strides_align = all(stride % 4 == 0 for stride in outer)
        self._is_strided = not arguments.all_in_c_order()
        self._grid = sequences.launched * heads * -(-height // (tiling.teams * tiling.rows))
        self._block = tiling.teams * tiling.lanes

    def run(self, inputs: Sequence[Any], options: tuple[Any, ...]) -> tuple[Any, ...]:
        results, buffers = self._sequences.buffers(inputs[0], options)
        if self._is_strided:
            inputs = with_any_strides(inputs)
        # Spelled out, since a call with both a star and keywords takes half a microsecond longer.
        (a, b, c, d, e, f, g), (first, second) = inputs, self._numbers
        out, state, state_out, history, mask, cu_seqlens, indices, has_state, sequences = buffers
        self._kernel(
            a, b, c, d, e, f, g, first, second, self._layout,
            out, state, state_out, history, mask, cu_seqlens, indices, has_state, sequences, self._strides_align,
            grid=self._grid, block=self._block,
        )  # fmt: skip
        return results
