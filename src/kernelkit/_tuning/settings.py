"""What `autotune` was given, checked."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kernelkit._comparison.tolerance import Tolerance
from kernelkit._tuning.space import Space
from kernelkit.errors import ArgumentError


@dataclass(frozen=True)
class Settings:
    space: Space
    reference: Callable[..., Any] | None
    valid: Callable[..., Any] | None
    key: Callable[..., Any] | None
    buckets: bool
    tolerance: Tolerance | None
    max_trials: int | None
    max_seconds: float | None

    def __post_init__(self) -> None:
        for name in ("reference", "valid", "key"):
            if (function := getattr(self, name)) is not None and not callable(function):
                raise ArgumentError(f"autotune: {name} must be a function, not {type(function).__name__}")
        if not isinstance(self.buckets, bool):
            raise ArgumentError(f"autotune: buckets must be True or False, not {self.buckets!r}")
        for name, kind, noun in ("max_trials", numbers.Integral, "integer"), ("max_seconds", numbers.Real, "number"):
            limit: Any = getattr(self, name)
            is_number = isinstance(limit, kind) and not isinstance(limit, bool)
            if limit is not None and not (is_number and limit > 0):
                raise ArgumentError(f"autotune: {name} must be a positive {noun}, not {limit!r}")
