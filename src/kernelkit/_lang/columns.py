"""The column of a compiler's error in the user's own line.

A compiler points into the line that it was given, in which macros may be expanded and tokens rewritten.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from kernelkit._lang.metal.vocabulary import as_written
from kernelkit._lang.source import Source
from kernelkit._lang.tokens import Token, is_name, split_lines

_ECHO = re.compile(r"\n(.*)\n([ \t~]*)\^[ ~]*$", re.MULTILINE)
_MARKER = re.compile(r'# (\d+) "(.*)"')
_LONGEST_COMPARED = 4000  # characters; matching two lines takes quadratic time


class Pointer(NamedTuple):
    line: str  # as the compiler saw it
    column: int  # from 0


def _at_byte(line: str, byte: int) -> Pointer:
    return Pointer(line, len(line.encode()[:byte].decode(errors="ignore")))


def echoed(log: str, end: int, in_bytes: bool) -> Pointer | None:
    """NVRTC and clang follow an error, which ends at `end`, with the line and a caret."""
    echo = _ECHO.match(log, end)
    return (_at_byte if in_bytes else Pointer)(echo[1], len(echo[2])) if echo else None


def _lines_at(preprocessed: str, file: str, line: int) -> Iterator[str]:
    current, number = "", 0
    for text in preprocessed.split("\n"):
        if marker := _MARKER.match(text):
            current, number = marker[2], int(marker[1])
            continue
        if number == line and current == file:
            yield text
        number += 1


def looked_up(preprocessed: str, file: str, line: int, byte: int) -> Pointer | None:
    """The host's compilers give a column, counted from 1, in their preprocessor's output.

    That may break a line into several, each padded to its column.
    """
    for text in _lines_at(preprocessed, file, line):
        if text[:byte].strip() and byte <= len(text.encode()) + 1:
            return _at_byte(text, byte - 1)
    return None


def _tokens(line: str) -> list[Token]:
    return [token for tokens in split_lines(Source.generated(line)) for token in tokens]


def column_in(line: str, pointer: Pointer) -> int | None:
    """None if the two lines have too little in common to tell."""
    if line.strip() == pointer.line.strip():
        return pointer.column + len(line.rstrip()) - len(pointer.line.rstrip())
    if max(len(line), len(pointer.line)) > _LONGEST_COMPARED:
        return None
    from difflib import SequenceMatcher

    own, seen = _tokens(line), _tokens(pointer.line)
    if (index := bisect_right(seen, pointer.column, key=lambda token: token.offset) - 1) < 0:
        return None
    matcher = SequenceMatcher(None, [as_written(each.text) for each in seen], [each.text for each in own], False)
    macro = None
    for kind, start, stop, own_start, own_stop in matcher.get_opcodes():
        if kind != "equal":
            # What the line lacks came from a macro, whose name the compiler's line lacks in turn.
            macro = next((each.offset for each in own[own_start:own_stop] if is_name(each.text)), macro)
        if start <= index < stop:
            if kind != "equal":
                return macro
            token, is_past = (
                own[own_start + index - start],
                pointer.column >= seen[index].offset + len(seen[index].text),
            )
            return token.offset + len(token.text) * is_past
    return None
