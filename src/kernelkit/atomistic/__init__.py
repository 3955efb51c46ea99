"""Checks and unit conversions for atomistic systems."""

from kernelkit.atomistic._convert import convert
from kernelkit.atomistic._errors import ValidationError
from kernelkit.atomistic._pairs import validate_pairs
from kernelkit.atomistic._system import validate_system
from kernelkit.atomistic._types import check_atomic_types
from kernelkit.atomistic._units import conversion_factor

__all__ = ["ValidationError", "check_atomic_types", "conversion_factor", "convert", "validate_pairs", "validate_system"]
