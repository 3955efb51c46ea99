"""A Metal source as one text, since Apple's compiler takes no headers.

The text stays the user's own, and Apple's compiler preprocesses it. Only the includes follow our reading of it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kernelkit._lang.includes import header_name
from kernelkit._lang.metal.library import Library
from kernelkit._lang.source import Source
from kernelkit._lang.tokens import Edit, Token

_INCLUDES = ("include", "import")
_UNEXPECTED = '#error "kernelkit took this branch to be inactive, and so has not supplied the header"'


@dataclass
class _Reading:
    """One pass through a file. Directives are known by their `#`."""

    source: Source
    obeyed: set[Token] = field(default_factory=set)
    entered: dict[Token, _Reading] = field(default_factory=dict)


def _first_reading(library: Library) -> _Reading:
    open_files: list[_Reading] = []
    latest: Token | None = None
    for depth, step in library.preprocessor.trail:
        if isinstance(step, Source):
            open_files[depth:] = [_Reading(step)]
            if latest is not None:
                open_files[depth - 1].entered[latest] = open_files[depth]
        else:
            latest = step[0]
            open_files[depth].obeyed.add(latest)
    return open_files[0]


def _name_of(line: list[Token]) -> str | None:
    """Of a directive."""
    return line[1].text if line[0].text == "#" and len(line) > 1 else None


def _has_guard(sections: list[list[Token]]) -> bool:
    """Whether all of a file is one conditional without alternatives, which starts by defining a macro."""
    names, depth = [_name_of(line) or "" for line in sections], 0
    for name in names[:-1]:
        depth += name.startswith("if") - (name == "endif")
        if not depth or (depth == 1 and name.startswith("el")):
            return False
    return names[1:2] == ["define"]


class _Inliner:
    def __init__(self, library: Library, edits: Sequence[Edit]) -> None:
        self._includes, self._edits = library.includes, edits
        self._labels = {source: label for label, source in library.sources.items()}
        self._overruled = {line[0] for line in library.preprocessor.overruled}
        self._computed = library.preprocessor.computed_includes

    def text_of(self, reading: _Reading) -> str:
        source = reading.source
        if not reading.obeyed and _has_guard(self._includes.sections(source)):
            return ""
        pieces, done = [f'#line 1 "{self._labels[source]}"\n'], 0
        edits = [*self._edits_of(reading), *(edit for edit in self._edits if edit.source is source)]
        for edit in sorted(edits, key=lambda edit: edit.start):
            pieces += [source.text[done : edit.start], edit.text]
            done = edit.end
        # The blank line ends a last line that a backslash would continue.
        return "".join([*pieces, source.text[done:], "\n\n"])

    def _edits_of(self, reading: _Reading) -> Iterator[Edit]:
        source = reading.source
        for line in self._includes.sections(source):
            if (name := _name_of(line)) is None:
                continue
            start, end = line[0].start, line[-1].end
            if line[0] in reading.entered:
                # The directive's own line goes on, in case a comment starts on it.
                resumption = f'#line {source.line_at(end - 1)} "{self._labels[source]}"\n'
                yield Edit(source, start, end, self.text_of(reading.entered[line[0]]) + resumption)
            elif (replacement := self._replacement(name, line, reading)) is not None:
                yield Edit(source, start, end, replacement + "\n" * source.text.count("\n", start, end))
            else:
                yield from self._answers(line)

    def _replacement(self, name: str, line: list[Token], reading: _Reading) -> str | None:
        if name in _INCLUDES and self._names_own_header(line):
            return "" if line[0] in reading.obeyed else _UNEXPECTED
        is_once = name == "pragma" and [token.text for token in line[2:]] == ["once"]
        # Without the source's own `#line`, errors have the places that they have on other devices.
        return "" if is_once or name == "line" or name.isdigit() or line[0] in self._overruled else None

    def _names_own_header(self, line: list[Token]) -> bool:
        if header := header_name(line[2:]):
            return self._includes.find(line[0].source, header) is not None
        return line[0] in self._computed and any(isinstance(each, Source) for each in self._computed[line[0]][1])

    def _answers(self, line: list[Token]) -> Iterator[Edit]:
        """To `__has_include`, for the user's headers."""
        source = line[0].source
        for place, token in enumerate(line):
            header = header_name(line, place + 2) if token.text == "__has_include" else None
            if header and place + header.length + 2 < len(line) and self._includes.find(source, header):
                end = line[place + header.length + 2].end
                yield Edit(source, token.start, end, " 1 " + "\\\n" * source.text.count("\n", token.start, end))


def inlined(library: Library, edits: Sequence[Edit] = ()) -> str:
    """With the library's defines before it. `#line` gives each file its label in `library.sources`."""
    defines = "".join(f"#define {name} {value}\n" for name, value in library.defines.items())
    return defines + _Inliner(library, edits).text_of(_first_reading(library))
