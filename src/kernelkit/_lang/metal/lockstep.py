"""Keeps the lanes of a SIMD group in step on the CPU, where real code needs it most.

A GPU runs them together, so sources let one lane overwrite what all have just read, or write what all read next,
with no barrier. The CPU runs each lane as far as it can go, and so has to be told to wait around such a write.
"""

from __future__ import annotations

from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.uniformity import head_of
from kernelkit._lang.statements import Statement
from kernelkit._lang.tokens import is_name
from kernelkit._lang.uses import ASSIGNMENTS

# Other conditions are mostly bounds checks in inner loops, which the waiting would slow down several times.
_CHOOSE_A_LANE = ("==", "!", "simd_is_first", "quad_is_first")


def _only_written(part: Part, function: range) -> set[str]:
    """The pointers to device memory through which a function and its parameters never read."""
    stream, texts = part.stream, part.stream.texts
    declared = {
        i for i in function if texts[i - 1] == "*" and "device" in texts[max(i - 4, 0) : i] and is_name(texts[i])
    }
    names = {texts[index] for index in declared}
    for index in function:
        if texts[index] in names and index not in declared:
            is_element, is_pointee = texts[index + 1] == "[", texts[index - 1] == "*"
            following = texts[stream.closing(index + 1) + 1 if is_element else index + 1]
            if following not in (("=",) if is_element or is_pointee else ("=", "+=", "-=")):
                names.remove(texts[index])
    return names


def _may_write_memory(part: Part, statement: Statement, outputs: set[str]) -> bool:
    if statement.kind != ";":
        return any(_may_write_memory(part, inner, outputs) for inner in statement.parts)
    words = part.stream.words(statement.span)
    is_declaration = words[0].isidentifier() and words[1:2] != [] and words[1].isidentifier()
    count = sum(word in ASSIGNMENTS for word in words)
    return not is_declaration and count > (words[words[0] == "*"] in outputs)


def wait_around_lone_writes(part: Part, edits: Edits, body: Statement, start: int, divergent: set[int]) -> None:
    """The function begins at `start`. `divergent` has the first tokens of the statements whose lanes may part."""
    _wait(part, edits, body, divergent, _only_written(part, range(start, body.span.stop)))


def _wait(part: Part, edits: Edits, statement: Statement, divergent: set[int], outputs: set[str]) -> None:
    if statement.kind == "if" and statement.span.start in divergent:
        condition = part.stream.words(head_of(part, statement).condition)
        if any(word in _CHOOSE_A_LANE for word in condition) and _may_write_memory(part, statement, outputs):
            edits.wrap(statement.span, "{ __KK_LOCKSTEP ", " __KK_LOCKSTEP }")
    for inner in statement.parts:
        _wait(part, edits, inner, divergent, outputs)
