"""What a call should leave behind, and the comparison of a trial with it."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np

import kernelkit as kk
from kernelkit._comparison.differences import require_close
from kernelkit._comparison.formats import Values, kind_of
from kernelkit._comparison.results import Mismatch, Pair, is_array, map_arrays, pairs, to_numpy, view_of
from kernelkit._comparison.tolerance import Tolerance
from kernelkit._runtime import scope
from kernelkit._tuning import screening
from kernelkit._tuning.workspace import Image, Workspace, same_bytes
from kernelkit.errors import ArgumentError

_SLAB = 1 << 18  # elements; comparing takes many temporaries of float64


def kind_or_none(values: Values) -> str | None:
    try:
        return kind_of(values.dtype)
    except ArgumentError:
        return None


def _require_pair(pair: Pair, tolerance: Tolerance | None) -> None:
    kind = kind_or_none(pair.got)
    if kind is None or kind_or_none(pair.want) is None:
        if pair.got.tolist() != pair.want.tolist():
            raise Mismatch(pair.path, f"got {pair.got!s:.60}, want {pair.want!s:.60}")
        return
    if tolerance and kind in ("bool", "integer"):
        tolerance = Tolerance(atol=tolerance.atol)  # an index that is one percent off is just wrong
    if pair.got.size <= _SLAB:
        require_close(pair, tolerance)
        return
    rows = _SLAB // math.prod(pair.got.shape[1:])
    for start in range(0, len(pair.got), rows or 1):
        part, text = (slice(start, start + rows), f"{start}:{start + rows}") if rows else (start, str(start))
        _require_pair(Pair(f"{pair.path}[{text}]", pair.got[part], pair.want[part], pair.untyped), tolerance)


def require_match(got: Any, want: Any, path: str, tolerance: Tolerance | None) -> None:
    for pair in pairs(got, want, path):
        _require_pair(pair, tolerance)


def arrays_in(result: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    map_arrays(result, lambda array, path: found.setdefault(path, array), "")
    return found


def host_copy(result: Any) -> Any:
    return map_arrays(result, lambda array, _: to_numpy(array).copy(), "")


class Outcome:
    """From the image `start`, a right trial leaves `end`, with only the `outputs` changed, and returns `result`."""

    def __init__(self, start: Image, end: Image, outputs: Collection[int], result: Any) -> None:
        self.start, self.end, self.outputs, self.result = start, end, outputs, result
        self._resident: dict[tuple[object, ...], kk.Array] = {}

    def require(self, workspace: Workspace, result: Any, tolerance: Tolerance | None) -> None:
        """Raises a Mismatch unless the workspace and the result are as they should be."""
        with scope.outside(streams_too=True):
            for block in range(len(self.end)):
                self._require_block(workspace, block, tolerance)
            if self.result is not None:
                self._require_result(result, tolerance)
            elif any(workspace.is_foreign(array) for array in arrays_in(result).values()):
                raise Mismatch("", "it returns a new array, but the reference returns none to compare it with")

    def _require_block(self, workspace: Workspace, block: int, tolerance: Tolerance | None) -> None:
        members = {number: each for number, each in enumerate(workspace.placements) if each.block == block}
        if screening.is_worthwhile(workspace.blocks[block]):
            # The filler is NaN, and so has to keep its bits, but only in a block of one dtype.
            (first, *others) = members.values()
            is_loose = all(number in self.outputs for number in members) and not any(
                each.dtype != first.dtype or each.offset % first.dtype.itemsize for each in (first, *others)
            )
            dtype = first.dtype if is_loose else None
            if screening.is_surely_close(workspace.blocks[block], self.end[block].resident, dtype, tolerance):
                return
        got, want = workspace.blocks[block].numpy(), self.end[block].host
        if same_bytes(got, want):
            return
        for number, each in members.items():
            if number in self.outputs:
                require_match(each.within(got), each.within(want), workspace.paths[number], tolerance)
            elif each.bits_within(got).tobytes() != each.bits_within(want).tobytes():
                raise Mismatch("", f"it changes {workspace.paths[number]}, which the reference leaves alone")
        rest = got.copy()
        for each in members.values():
            each.bits_within(rest)[...] = each.bits_within(want)
        if not same_bytes(rest, want):
            raise Mismatch("", f"it writes outside the elements of {workspace.paths[min(members)]}")

    def _require_result(self, result: Any, tolerance: Tolerance | None) -> None:
        wanted = arrays_in(self.result)
        settled = {
            path
            for path, array in arrays_in(result).items()
            if path in wanted and self._is_surely_close(path, array, wanted[path], tolerance)
        }

        def unsettled(value: Any) -> Any:
            return map_arrays(value, lambda array, path: None if path in settled else array, "")

        require_match(unsettled(result), unsettled(self.result), "the result", tolerance)

    def _is_surely_close(self, path: str, array: Any, want: Values, tolerance: Tolerance | None) -> bool:
        if not is_array(array) or (isinstance(array, np.ndarray) and not array.flags.c_contiguous):
            return False
        try:
            got = view_of(array)
        except ArgumentError:
            return False
        if not screening.is_worthwhile(got) or got.shape != want.shape:
            return False
        is_rounded = got.dtype != want.dtype
        if is_rounded and not (kind_or_none(want) == "real" == kind_or_none(np.empty(0, got.dtype))):
            return False
        if (key := (path, got.device, got.dtype)) not in self._resident:
            with np.errstate(all="ignore"):
                self._resident[key] = kk.asarray(np.ascontiguousarray(want, got.dtype), got.device)
        return screening.is_surely_close(got, self._resident[key], got.dtype, tolerance, is_rounded)
