"""Keeps the lanes of a SIMD group in step on the CPU, where real code needs it most.

A GPU runs them together, so sources let one lane overwrite what all have just read, or write what all read next,
with no barrier. The CPU runs each lane as far as it can go, and so has to be told to wait around such a write.
"""

from __future__ import annotations

from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.uniformity import head_of
from kernelkit._lang.statements import Statement
from kernelkit._lang.uses import ASSIGNMENTS

# Other conditions are mostly bounds checks in inner loops, which the waiting would slow down several times.
_CHOOSE_A_LANE = ("==", "!", "simd_is_first", "quad_is_first")


def _may_write_memory(part: Part, statement: Statement) -> bool:
    if statement.kind != ";":
        return any(_may_write_memory(part, inner) for inner in statement.parts)
    words = part.stream.words(statement.span)
    is_declaration = words[0].isidentifier() and words[1:2] != [] and words[1].isidentifier()
    return not is_declaration and any(word in ASSIGNMENTS for word in words)


def wait_around_lone_writes(part: Part, edits: Edits, statement: Statement, divergent: set[int]) -> None:
    """`divergent` has the first tokens of the statements whose lanes may part."""
    if statement.kind == "if" and statement.span.start in divergent:
        condition = part.stream.words(head_of(part, statement).condition)
        if any(word in _CHOOSE_A_LANE for word in condition) and _may_write_memory(part, statement):
            edits.wrap(statement.span, "{ __KK_LOCKSTEP ", " __KK_LOCKSTEP }")
    for inner in statement.parts:
        wait_around_lone_writes(part, edits, inner, divergent)
