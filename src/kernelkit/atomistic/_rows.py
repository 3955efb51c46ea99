"""What the checks share: their arguments, the search for the lowest bad row, and fetching it for the message."""

from __future__ import annotations

from typing import Any

import kernelkit as kk
from kernelkit.atomistic._errors import MalformedInput
from kernelkit.atomistic._sources import kernel_in
from kernelkit.ops._calls import Arguments
from kernelkit.ops._findings import search

_ROWS_IN_LAUNCH = 1 << 31  # Metal's atomics have 32 bits


class CheckArguments(Arguments):
    def error(self, message: str) -> MalformedInput:
        return MalformedInput(f"{self.op}: {message}")


def reported_row(finding: int) -> int:
    """Undoes `report` of rows.h."""
    return finding ^ 0xFFFFFFFF


def lowest_bad_row(device: Any, kernel: Any, *arguments: object, rows: int) -> int | None:
    """For a kernel with one thread for each row, whose next argument is the row of its first thread."""
    for start in range(0, rows, _ROWS_IN_LAUNCH):
        if finding := search(device, kernel, *arguments, start, threads=min(rows - start, _ROWS_IN_LAUNCH)):
            return start + reported_row(finding)
    return None


def fetch_row(table: Any, row: int) -> Any:
    """As a NumPy vector. Nothing else of the table leaves its device."""
    array = kk.asarray(table)
    size, width = array.dtype.itemsize, array.shape[1] if len(array.shape) > 1 else 1
    values = kk.empty(width, array.dtype, device=array.device)
    offset, stride = row * array.strides[0] * size, array.strides[-1] * size
    kernel_in("fetch_row.metal")(kk.strided(table), offset, stride, size, values, threads=width * size)
    return values.numpy()


def show(vector: Any) -> str:
    return f"[{', '.join(map(str, vector))}]"
