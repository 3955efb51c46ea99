"""The host preprocessor's output, with the user's part of it as tokens."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator

from kernelkit._lang.outline import Outline
from kernelkit._lang.source import Source
from kernelkit._lang.tokens import Edit, split_lines
from kernelkit._lang.unit import Unit

_LINE_MARKER = re.compile(r'^# (\d+) "(.*)".*\n', re.MULTILINE)
_OUR_FILE = re.compile(r"/kernelkit/include/|^<|^unit.cpp$")


class Preprocessed:
    def __init__(self, text: str, unit: Unit) -> None:
        self.whole, self._markers = Source.generated(text), list(_LINE_MARKER.finditer(text))
        # Our own headers are blanked, not cut, so that places in both texts agree.
        pieces, ends = [], [*(marker.start() for marker in self._markers[1:]), len(text)]
        for marker, end in zip(self._markers, ends, strict=True):
            own = text[marker.end() : end] if not _OUR_FILE.search(marker[2]) or marker[2] in unit.sources else ""
            pieces.append(own.rjust(end - marker.start()))
        source = Source.generated("".join(pieces).rjust(len(text)))
        self.outline = Outline([token for line in split_lines(source) if line[0].text != "#" for token in line])
        self.syntax = self.outline.syntax

    def occurrences(self, *words: str) -> Iterator[int]:
        return (index for index, text in enumerate(self.syntax.texts) if text in words)

    def place(self, index: int) -> tuple[str, int]:
        """A token's file and line."""
        start = self.syntax.tokens[index].start
        marker = self._markers[bisect_right(self._markers, start, key=re.Match.start) - 1]
        return marker[2], int(marker[1]) + self.whole.text.count("\n", marker.end(), start)

    def replacing(self, index: int, text: str) -> Edit:
        token = self.syntax.tokens[index]
        return Edit(self.whole, token.start, token.end, text)

    def prepending(self, file: str, text: str) -> Edit:
        start = next(marker.end() for marker in self._markers if marker[2] == file)
        return Edit(self.whole, start, start, text)
