"""What the ops take for a number: Python's, NumPy's and those of ml_dtypes.

NumPy compares in the narrower operand's type, and warns if a bound overflows it. So a number is converted first.
"""

from __future__ import annotations

import math
import numbers
from typing import Any

# The largest that rounds to a finite float32, as 3.4028235e38 does.
LARGEST_FOR_FLOAT32 = math.nextafter(2.0**128 - 2.0**103, 0)


def number_kind(kind: type) -> type | None:
    """`int` or `float`, for the class of a number."""
    import numpy  # late, as everywhere in kernelkit, to keep importing quick

    if issubclass(kind, numpy.timedelta64):  # which passes for an integer
        return None
    if issubclass(kind, numbers.Integral | numpy.bool_):
        return int
    is_real = issubclass(kind, numbers.Real) or (issubclass(kind, numpy.generic) and "float" in kind.__name__)
    return float if is_real else None


def is_finite(number: Any) -> bool:
    """Unlike `math.isfinite`, also for one that is too large for a float."""
    return bool(number == number and number not in (math.inf, -math.inf))
