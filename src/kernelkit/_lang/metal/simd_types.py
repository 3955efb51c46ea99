"""What <simd/simd.h> gives to Metal: the names by which a header that the host shares knows vectors and matrices."""

from __future__ import annotations

from collections.abc import Set

from kernelkit._lang.metal.vocabulary import SCALARS

_VECTORS = [f"{element}{width}" for element in SCALARS for width in "234"]
_MATRICES = [f"{element}{columns}x{rows}" for element in ("half", "float") for columns in "234" for rows in "234"]
_ALIASES = {
    **{f"{prefix}_{name}": name for prefix in ("simd", "vector") for name in _VECTORS},
    **{f"{prefix}_{name}": name for prefix in ("simd", "matrix") for name in _MATRICES},
    **{f"simd_packed_{name}": f"packed_{name}" for name in _VECTORS},
}


def declarations_for(words: Set[str]) -> str:
    """Only those of the `words` that a source has, since each type costs compile time."""
    aliases = (f"typedef metal::{_ALIASES[name]} {name};" for name in sorted(words & _ALIASES.keys()))
    return "namespace simd { using namespace metal; }" * ("simd" in words) + "".join(aliases)
