"""A source together with all that searches for its headers found, for a machine that has other files or none."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from kernelkit._lang.includes import INCLUDE_DIRECTORY, HeaderName, Includes, header_name, is_supplied
from kernelkit._lang.source import Source
from kernelkit._lang.tokens import Token, tokenize
from kernelkit.errors import CompileError

Files = Mapping[str, Source | None]  # what was at each path that a search tried

_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".cu", ".cuh", ".metal", ".inc", ".inl")


def _is_ours(path: Path) -> bool:
    """Every installation has these, in a place of its own."""
    return path.is_relative_to(INCLUDE_DIRECTORY / "kernelkit")


class BundledSource(Source):
    def __init__(self, text: str, name: str, path: Path | None, files: Files) -> None:
        super().__init__(text, name, path)
        self.files = files


class _BundledIncludes(Includes):
    """Reads none of the user's files: those of this machine may be of another version."""

    def __init__(self, directories: Sequence[Path], files: Files) -> None:
        super().__init__(directories)
        self._files = files

    def look_at(self, path: Path) -> Source | None:
        if _is_ours(path):
            return super().look_at(path)
        return self.looked_at.setdefault(str(path), self._files.get(str(path)))

    def _candidates(self, includer: Source, header: HeaderName) -> Iterator[Path]:
        for path in super()._candidates(includer, header):
            if not (str(path) in self._files or _is_ours(path) or is_supplied(header.name)):
                raise CompileError(
                    f"{includer.name}: the header {header.name} did not come with this pickled kernel; "
                    "specialise the kernel before it is pickled, or spell the name out in an #include",
                    file=includer.name,
                )
            yield path


def includes_for(source: Source, directories: Sequence[Path]) -> Includes:
    return _BundledIncludes(directories, source.files) if isinstance(source, BundledSource) else Includes(directories)


def _operands(line: list[Token]) -> Iterator[list[Token]]:
    if line[1:2] and line[1].text in ("include", "import"):
        yield line[2:]
    yield from (line[n + 2 :] for n, token in enumerate(line) if token.text == "__has_include")


def _names_in(definition: list[Token]) -> Iterator[HeaderName]:
    for index, token in enumerate(definition):
        header = header_name(definition[index:]) if token.text[0] in '"<' else None
        if header and header.name.endswith(_HEADER_SUFFIXES):
            yield header


def gather(source: Source, directories: Sequence[Path], defines: Iterable[str], read: Files) -> Files:
    """For every branch, since the target and later macros are not known. What is `read` already stays as it was."""
    includes = Includes(directories)
    for path, found in read.items():
        includes.looked_at[path] = found and includes._sources.setdefault(os.path.realpath(path), found)
    definitions = [tokenize(text) for text in defines]
    with_computed: list[Source] = []
    walked: set[Source] = set()

    def search(includer: Source, headers: Iterable[HeaderName]) -> None:
        for header in headers:
            with suppress(CompileError):  # an unreadable header matters only to a compile that needs it
                includes.find(includer, header)

    while pending := [each for each in (source, *includes.looked_at.values()) if each and each not in walked]:
        for each in pending:
            walked.add(each)
            lines = [line for line in includes.sections(each) if line[0].text == "#"]
            definitions += [line[2:] for line in lines if line[1:2] and line[1].text == "define"]
            headers = [header_name(operand) for line in lines for operand in _operands(line)]
            with_computed += [each] * (None in headers)
            search(each, filter(None, headers))
        # On another target, `#include MACRO` may stand for any header that a definition names.
        for each in with_computed:
            search(each, (header for definition in definitions for header in _names_in(definition)))
    return {path: found for path, found in includes.looked_at.items() if not _is_ours(Path(path))}
