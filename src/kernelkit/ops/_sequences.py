"""The options that every op with a state takes. `sequences.h` is the kernels' half of this.

An op gathers them as `options = (state, mask, cu_seqlens, state_out, state_indices, has_state, all_states, out)`. Its
planner makes a `Sequences` from them, once its own arguments are checked, and each call asks that for its `buffers`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from kernelkit import empty
from kernelkit._tracing.traceable import Function, traceable
from kernelkit.ops._calls import BOOLEANS, INDICES, Arguments, Operand, packed_strides, with_any_strides

_STATE_AXES = 4


class Options(NamedTuple):
    state: Any
    mask: Any
    cu_seqlens: Any
    state_out: Any
    state_indices: Any
    has_state: Any
    all_states: Any
    out: Any


class Sequences:
    """How a call's tokens form sequences, and where their states and results go.

    `arguments` must know the extents B and T, and those of `out_axes` (the whole result's) and of `state_axes` (one
    sequence's state, at most three).
    """

    def __init__(
        self,
        arguments: Arguments,
        options: Options,
        *,
        out_axes: str,
        out_dtype: Any,
        state_axes: str,
        state_dtype: Any,
    ) -> None:
        batch, tokens = arguments.shape("B T")
        mask = arguments.optional("mask", options.mask, "B T", BOOLEANS)
        cu_seqlens = _boundaries(arguments, options.cu_seqlens)
        each = "n" if cu_seqlens.given else "B"
        indices = arguments.optional("state_indices", options.state_indices, each, INDICES)
        has_state = arguments.optional("has_state", options.has_state, each, BOOLEANS)
        if indices.given and options.state is None:
            raise arguments.error("state_indices needs state, the pool that they index")

        axes = f"{'rows' if indices.given else each} {state_axes}"
        state = arguments.result("state", options.state, axes, state_dtype)
        state_out = arguments.result("state_out", options.state_out, axes, state_dtype)
        self.out = arguments.result("out", options.out, out_axes, out_dtype)
        arguments.check_written("out", self.out)
        arguments.check_written("state_out", state_out, may_be=["state"])
        self.in_place = arguments.overlap("state", "state_out") == "same"
        if indices.given and not self.in_place:
            if state_out.given and 0 not in state.shape:
                raise arguments.error("with state_indices the pool is updated in place, so state_out must be state")
            arguments.check_written("state", state)
            self.in_place, state_out = True, state

        self.state, self.state_out = state, state_out
        self._out_shape, self._out_dtype = self.out.shape, self.out.dtype
        self._state_shape, self._state_dtype = state.shape, state.dtype
        self.all_states = arguments.flag("all_states", options.all_states)
        self._all_shape = (tokens, batch, *state.shape[1:])
        self.count = arguments.sizes[each]
        #: The sequences that a kernel must run. Two more than there are hold any tokens outside `cu_seqlens`.
        self.launched = self.count + 2 * cu_seqlens.given
        columns = cu_seqlens, indices, has_state
        self._has_options = self.all_states or any(each.given for each in (mask, *columns))
        self._is_strided = not all(each.in_c_order() for each in (self.out, state, state_out, mask, *columns))
        self._layout: tuple[Any, ...] = (
            tokens,
            _padded(state.strides, _STATE_AXES),
            _padded(state_out.strides, _STATE_AXES),
            state.given,
            self.in_place,
            mask.given,
            self.all_states,
            arguments.sizes[each],
            state.shape[0],
            _padded(packed_strides(self._all_shape), _STATE_AXES + 1),
            mask.strides,
            *map(_column, columns),
        )

    def trim(self, *, states_in_c_order: bool) -> dict[str, int]:
        """Drops what this call does not need from the kernel's arguments. Gives the macros that tell the kernel."""
        tokens, state, state_out, given, in_place, *options = self._layout
        strides = 1 if states_in_c_order else _STATE_AXES
        self._layout = (tokens, state[:strides], state_out[:strides], given, in_place, *options * self._has_options)
        return {"SEQUENCE_OPTIONS": int(self._has_options), "STATE_STRIDES": strides}

    def buffers(self, like: Any, options: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Allocates what is missing. Gives the op's results, and the kernel's last arguments."""
        state, mask, cu_seqlens, state_out, state_indices, has_state, all_states, out = options
        if out is None:
            out = empty(self._out_shape, self._out_dtype, like=like)
        if state_out is None:
            state_out = state if self.in_place else empty(self._state_shape, self._state_dtype, like=like)
        history = empty(self._all_shape, self._state_dtype, like=like) if all_states else None
        results = (out, state_out, history) if all_states else (out, state_out)
        if self.in_place:
            state = None  # passed once, so that no pointer aliases another
        buffers = out, state, state_out, history, mask, cu_seqlens, state_indices, has_state, self._layout
        return results, (*with_any_strides(buffers[:-1]), self._layout) if self._is_strided else buffers


def traceable_recurrence(results: Callable[..., Any], *by_token: str) -> Callable[[Function], Function]:
    """`traceable`, for an op with these options. `by_token` names its own inputs that start with the axes B and T."""

    def by_sequence(arguments: Mapping[str, Any]) -> tuple[str, ...]:
        is_batch = not (arguments["cu_seqlens"] or arguments["state_indices"] or arguments["all_states"])
        return (*by_token, "state", "mask", "has_state") if is_batch else ()

    return traceable(results, receivers=_receivers, by_sequence=by_sequence)


def _receivers(arguments: Mapping[str, Any]) -> tuple[str | None, ...]:
    is_pool = arguments["state_indices"] is not None and arguments["state_out"] is None
    names = "out", "state" if is_pool else "state_out"
    return (*names, None) if arguments["all_states"] else names


def results_of(
    y: tuple[Any, Any],
    one_state: tuple[Any, ...],
    dtype: Any,
    state: Any,
    cu_seqlens: Any,
    state_indices: Any,
    all_states: Any,
) -> list[Any]:
    """For tracing: the shape and dtype of each result, from those of the first and of one sequence's state."""
    batch, tokens = y[0][:2]
    rows = state.shape[0] if state_indices else cu_seqlens.shape[0] - 1 if cu_seqlens else batch
    results = [y, ((rows, *one_state), dtype)]
    return [*results, ((tokens, batch, *one_state), dtype)] if all_states else results


def _boundaries(arguments: Arguments, value: Any) -> Operand:
    cu_seqlens = arguments.optional("cu_seqlens", value, "n+1", INDICES)
    if cu_seqlens.given:
        if arguments.sizes["B"] != 1:
            raise arguments.error(
                f"with cu_seqlens the sequences are packed, so B must be 1, not {arguments.sizes['B']}"
            )
        if not cu_seqlens.shape[0]:
            raise arguments.error("cu_seqlens must have the shape [n+1], so it cannot be empty")
        arguments.sizes["n"] = cu_seqlens.shape[0] - 1
    return cu_seqlens


def _column(operand: Operand) -> tuple[int, int]:
    return operand.strides[0], operand.dtype.itemsize if operand.given else 0


def _padded(strides: tuple[int, ...], length: int) -> tuple[int, ...]:
    return strides + (0,) * (length - len(strides))
