"""Changes to a stream's tokens, and the text that results."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from kernelkit._lang.metal.stream import Stream
from kernelkit._lang.source import Source

_MOST_BLANK_LINES = 4
_NEEDS_NO_SPACE = frozenset("()[]{},;")


def _is_within(inner: range, outer: range) -> bool:
    return inner.start in outer and inner.stop - 1 in outer


class Edits:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._instead: dict[int, str] = {}
        self._openings: dict[int, list[tuple[range, str]]] = {}
        self._closings: dict[int, list[tuple[range, str]]] = {}

    def current(self, index: int) -> str:
        return self._instead.get(index, self.stream.texts[index])

    def replace(self, index: int, text: str) -> None:
        self._instead[index] = text

    def erase(self, indices: Iterable[int]) -> None:
        self._instead.update(dict.fromkeys(indices, ""))

    def replace_all(self, span: range, text: str) -> None:
        self.erase(span)
        self.replace(span.start, text)

    def prepend(self, index: int, text: str) -> None:
        self.replace(index, text + self.current(index))

    def append(self, index: int, text: str) -> None:
        self.replace(index, self.current(index) + text)

    def wrap(self, span: range, opening: str, closing: str = "") -> None:
        """Wrappings nest as their spans do. Of two around one span, the earlier is the outer."""
        self._openings.setdefault(span.start, []).append((span, opening))
        self._closings.setdefault(span.stop - 1, []).append((span, closing))

    def _wrapped(self, index: int, within: range) -> str:
        def outermost_first(wraps: list[tuple[range, str]]) -> list[str]:
            inner = [(span, text) for span, text in wraps if _is_within(span, within)]
            return [text for _, text in sorted(inner, key=lambda wrap: -len(wrap[0]))]

        if index not in self._openings and index not in self._closings:
            return self.current(index)
        before, after = (outermost_first(wraps.get(index, [])) for wraps in (self._openings, self._closings))
        return "".join([*before, self.current(index), *reversed(after)])

    def _append_piece(self, pieces: list[str], index: int, text: str, spaced: bool) -> None:
        """Tokens that did not touch in the source must not run together."""
        if pieces and not pieces[-1][-1].isspace():
            token, previous = self.stream.tokens[index], self.stream.tokens[index - 1]
            touched = token.source is previous.source and token.offset == previous.offset + len(previous.text)
            is_intact = touched and not (
                index in self._instead or index - 1 in self._instead or index in self._openings
            )
            is_safe = text[0] in _NEEDS_NO_SPACE or pieces[-1][-1] in _NEEDS_NO_SPACE or pieces[-1] == "."
            if spaced or not (is_intact or is_safe):
                pieces.append(" ")
        pieces.append(text)

    def render(self, span: range, without: int | None = None) -> str:
        """On one line."""
        pieces: list[str] = []
        for index in span:
            if index != without and (text := self._wrapped(index, span)):
                self._append_piece(pieces, index, text, self.stream.tokens[index].spaced)
        return "".join(pieces)

    def take(self, span: range) -> str:
        """Its text, which is then gone from its place."""
        text = self.render(span)
        self.erase(span)
        for index in span:
            for wraps in (self._openings, self._closings):
                wraps[index] = [each for each in wraps.get(index, []) if not _is_within(each[0], span)]
        return text

    def write(self, spans: Iterable[range], labels: Mapping[Source, str]) -> str:
        """With each token on the line that it, or the macro call that made it, has in the user's file."""
        pieces: list[str] = []
        source, line, last_site = None, 0, None
        for span in spans:
            for index in span:
                if not (text := self._wrapped(index, span)):
                    continue
                if (site := self.stream.sites[index]) is not last_site:
                    last_site, wanted = site, site.line
                    if site.source is not source or not 0 <= wanted - line <= _MOST_BLANK_LINES:
                        pieces.append(f'\n#line {wanted} "{labels[site.source]}"\n')
                    elif wanted > line:
                        pieces.append("\n" * (wanted - line))
                    if site.source is not source or wanted != line:
                        original = site.source.line_text(wanted)
                        pieces[-1] += original[: len(original) - len(original.lstrip(" \t"))]
                    source, line = site.source, wanted
                self._append_piece(pieces, index, text, self.stream.tokens[index].spaced)
        return "".join([*pieces, "\n"])
