"""validate_pairs."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import kernelkit as kk
from kernelkit.atomistic._errors import ValidationError
from kernelkit.atomistic._rows import CheckArguments, fetch_row, lowest_bad_row, show
from kernelkit.atomistic._sources import REALS, kernel_for
from kernelkit.ops._calls import INDICES, memoised
from kernelkit.ops._gradients import detached

_TOLERANCES = {"float32": 1e-4, "float64": 1e-6}


class _Plan(NamedTuple):
    device: Any
    kernel: Any
    scalars: tuple[object, ...]
    pairs: int
    atoms: int
    tolerance: float


@memoised
def _plan(pairs: Any, shifts: Any, vectors: Any, positions: Any, cell: Any) -> _Plan:
    arguments = CheckArguments("validate_pairs")
    coordinates = arguments.array("positions", positions, "atoms 3", REALS)
    dtype = coordinates.dtype.name
    tables = (
        arguments.array("pairs", pairs, "pairs 2", INDICES),
        arguments.array("shifts", shifts, "pairs 3", INDICES),
        arguments.array("vectors", vectors, "pairs 3", (dtype,)),
        coordinates,
        arguments.array("cell", cell, "3 3", (dtype,)),
    )
    count, atoms = arguments.shape("pairs atoms")
    layout = (*(table.strides for table in tables), atoms)
    bound = (count,) if dtype == "float64" else ()  # CUDA source runs whole blocks
    kernel, tolerance = kernel_for("pairs", dtype, arguments), _TOLERANCES[dtype]
    return _Plan(arguments.device, kernel, (layout, tolerance, *bound), count, atoms, tolerance)


def _explain(plan: _Plan, row: int, pairs: Any, shifts: Any, vectors: Any, positions: Any, cell: Any) -> str:
    first, second = atoms = fetch_row(pairs, row).tolist()
    for atom in atoms:
        if not 0 <= atom < plan.atoms:
            return f"row {row} of pairs is {atoms}, but there is no atom {atom} in a system of {plan.atoms}"
    shift, vector = fetch_row(shifts, row).tolist(), fetch_row(vectors, row)
    # Python's floats, because NumPy would warn about infinities.
    start, end = (fetch_row(positions, atom).tolist() for atom in atoms)
    columns = kk.asarray(cell).numpy().T.tolist()
    expected = [
        b - a + sum(count * step for count, step in zip(shift, column, strict=True))
        for a, b, column in zip(start, end, columns, strict=True)
    ]
    return (
        f"row {row} of vectors is {show(vector)}, but positions[{second}] - positions[{first}] + {shift} @ cell is "
        f"{show(f'{part:.9g}' for part in expected)}; they are {math.dist(vector.tolist(), expected):.3g} apart, "
        f"and {vector.dtype} allows {plan.tolerance:g}"
    )


def validate_pairs(pairs: Any, shifts: Any, vectors: Any, positions: Any, cell: Any) -> None:
    """Checks that the atoms of each pair (i, j) exist, and its vector is positions[j] - positions[i] + shift @ cell."""
    tables = pairs, shifts, detached(vectors), detached(positions), detached(cell)
    plan = _plan(*tables)
    if plan.atoms:
        row = lowest_bad_row(plan.device, plan.kernel, *map(kk.strided, tables), *plan.scalars, rows=plan.pairs)
    else:
        row = 0 if plan.pairs else None
    if row is not None:
        raise ValidationError(f"validate_pairs: {_explain(plan, row, *tables)}")
