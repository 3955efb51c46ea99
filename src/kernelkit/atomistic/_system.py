"""validate_system."""

from __future__ import annotations

from typing import Any

import kernelkit as kk
from kernelkit.atomistic._errors import ValidationError
from kernelkit.atomistic._rows import CheckArguments, fetch_row, reported_row, show
from kernelkit.atomistic._sources import REALS, kernel_in
from kernelkit.ops._calls import BOOLEANS, memoised
from kernelkit.ops._findings import search
from kernelkit.ops._gradients import detached


@memoised
def _plan(types: Any, positions: Any, cell: Any, pbc: Any) -> tuple[Any, Any, tuple[object, ...]]:
    arguments = CheckArguments("validate_system")
    arguments.array("types", types, "atoms", ("int32",))
    dtype = arguments.array("positions", positions, "atoms 3", REALS).dtype
    strides = arguments.array("cell", cell, "3 3", (dtype.name,)).strides
    (pbc_stride,) = arguments.array("pbc", pbc, "3", BOOLEANS).strides
    scalars = tuple(stride * dtype.itemsize for stride in strides), pbc_stride, dtype.itemsize
    return arguments.device, kernel_in("cell.metal"), scalars


def validate_system(types: Any, positions: Any, cell: Any, pbc: Any) -> None:
    """Checks shapes, dtypes and devices, and that each direction that is not periodic has a cell vector of zero."""
    cell = detached(cell)
    device, kernel, scalars = _plan(types, detached(positions), cell, pbc)
    if finding := search(device, kernel, kk.strided(cell), kk.strided(pbc), *scalars, threads=3):
        row = reported_row(finding)
        raise ValidationError(
            f"validate_system: row {row} of cell must be zero, since pbc[{row}] is false, "
            f"but it is {show(fetch_row(cell, row))}"
        )
