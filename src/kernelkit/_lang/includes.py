"""Finds and reads the user's headers. Each is read once, and no compiler ever reads one itself."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernelkit._lang.source import Source
from kernelkit._lang.tokens import Token, spell, split_lines
from kernelkit._lang.unit import Unit

INCLUDE_DIRECTORY = Path(__file__).parent.parent / "include"


_NVIDIA_HEADER = re.compile(
    r"(cuda|cub|thrust|nv|crt|cooperative_groups)/.*"
    r"|(mma|curand_kernel|cuda_(fp[468]|pipeline\w*|awbarrier\w*)|(texture|surface|sm_\d+)_\w+)\.h"
)


def digest_of_headers(unit: Unit, *folders: str) -> str:
    """Of the contents of kernelkit's own headers, as far as the unit can reach them."""
    return digest_of_folders(*folders, *["metal"] * any(map(is_metal_header, unit.system_headers)))


@cache
def digest_of_folders(*folders: str) -> str:
    digest = hashlib.sha256((INCLUDE_DIRECTORY / "probe.h").read_bytes())
    for folder in folders:
        for path in sorted((INCLUDE_DIRECTORY / folder).rglob("*")):
            if path.is_file():
                digest.update(path.read_bytes())
    return digest.hexdigest()


def is_nvidia_header(name: str) -> bool:
    """Whether it is one of the toolkit's headers for device code."""
    return bool(_NVIDIA_HEADER.fullmatch(name))


def is_metal_header(name: str) -> bool:
    """Whether it is a part of the standard library that translated Metal includes."""
    return name.startswith("metal/") and os.path.isfile(INCLUDE_DIRECTORY / name)


def is_supplied(name: str) -> bool:
    """Whether the back ends bring this header, each in its own way."""
    return (
        is_nvidia_header(name)
        or is_metal_header(name)
        or any(os.path.isfile(INCLUDE_DIRECTORY / d / name) for d in ("std", "cpu"))
    )


class HeaderName(NamedTuple):
    name: str
    quoted: bool
    length: int  # in tokens


def header_name(tokens: Sequence[Token], start: int = 0) -> HeaderName | None:
    """The `"name"` or `<name>` at `start`."""
    first = tokens[start].text if start < len(tokens) else ""
    if len(first) > 1 and first[0] == first[-1] == '"':
        return HeaderName(first[1:-1], True, 1)
    for index in range(start + 1, len(tokens)) if first == "<" else ():
        if tokens[index].text == ">":
            return HeaderName(spell(tokens[start + 1 : index]), False, index + 1 - start)
        if tokens[index].text == "<":
            break
    return None


class Includes:
    def __init__(self, directories: Sequence[Path]) -> None:
        self._directories = directories
        self.looked_at: dict[str, Source | None] = {}  # what was at each path that a search tried
        self._sources: dict[str, Source] = {}
        self._found: dict[tuple[Source, str, bool], Source | None] = {}
        self._sections: dict[Source, list[list[Token]]] = {}

    def find(self, includer: Source, header: HeaderName) -> Source | None:
        """None leaves the header to the compiler."""
        key = (includer, header.name, header.quoted)
        if key not in self._found:
            self._found[key] = next(filter(None, map(self.look_at, self._candidates(includer, header))), None)
        return self._found[key]

    def look_at(self, path: Path) -> Source | None:
        if str(path) not in self.looked_at:
            self.looked_at[str(path)] = self._read(path) if os.path.isfile(path) else None
        return self.looked_at[str(path)]

    def exists(self, includer: Source, header: HeaderName) -> bool:
        return self.find(includer, header) is not None or is_supplied(header.name)

    def _candidates(self, includer: Source, header: HeaderName) -> Iterator[Path]:
        if os.path.isabs(header.name):
            yield Path(header.name)
        if header.name.startswith("kernelkit/"):
            yield INCLUDE_DIRECTORY / header.name  # read as a user's header is, so that Apple's compiler gets it too
        beside = [includer.path.parent] if header.quoted and includer.path else []
        for directory in (*beside, *self._directories):
            # People add the toolkit's folder out of habit, but its headers are no use to the CPU.
            if not (is_supplied(header.name) and os.path.isfile(directory / "cuda_runtime_api.h")):
                yield directory / header.name

    def _read(self, path: Path) -> Source:
        real = os.path.realpath(path)
        if real not in self._sources:
            self._sources[real] = Source.read(path)
        return self._sources[real]

    def sections(self, source: Source) -> list[list[Token]]:
        """A file's directives, one by one, and the runs of text between them."""
        if source not in self._sections:
            sections: list[list[Token]] = []
            for line in split_lines(source):
                if line[0].text == "#" or not sections or sections[-1][0].text == "#":
                    sections.append(line)
                else:
                    sections[-1] += line
            self._sections[source] = sections
        return self._sections[source]
