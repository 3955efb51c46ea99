"""Source files as editors save them, and places in them."""

from __future__ import annotations

import codecs
import re
from bisect import bisect_right
from functools import cached_property
from pathlib import Path

from kernelkit._lang.quoting import quote
from kernelkit.errors import CompileError

MOST_SOURCE_BYTES = 16 << 20

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_SPLICE = re.compile(r"\\[ \t]*(?:\n|\Z)")


def _too_large(name: str) -> CompileError:
    return CompileError(f"{name} is larger than the limit of 16 MiB for a source", file=name)


def _decode(data: bytes, name: str) -> str:
    encoding = next((encoding for mark, encoding in _BYTE_ORDER_MARKS if data.startswith(mark)), None)
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding is None:
            return data.decode("latin-1")
        message = f"{name} starts as {encoding.removesuffix('-sig')}, but byte {error.start} is not"
        raise CompileError(message, file=name) from None


class Source:
    """One file's text, with Unix line ends."""

    def __init__(self, text: str, name: str = "<source>", path: Path | None = None) -> None:
        if len(text) > MOST_SOURCE_BYTES or len(text.encode(errors="replace")) > MOST_SOURCE_BYTES:
            raise _too_large(name)
        # Files that were joined together keep their marks, and DOS editors end a file with Ctrl-Z.
        text = text.replace("\ufeff", "").removesuffix("\x1a")
        self.text = text.replace("\r\n", "\n").replace("\r", "\n").encode(errors="replace").decode()
        # A file's name may be bytes that are no text, and a message with those could not be printed.
        self.name = name.encode(errors="backslashreplace").decode()
        self.path = path
        if "\0" in text:
            raise self.error(self.text.index("\0"), "a NUL character; save the file as UTF-8, or as UTF-16 with a BOM")

    @classmethod
    def generated(cls, text: str) -> Source:
        """Text that a program wrote: taken as it is, at any size."""
        source = cls("")
        source.text = text
        return source

    @classmethod
    def read(cls, path: Path) -> Source:
        try:
            with path.open("rb") as file:
                data = file.read(MOST_SOURCE_BYTES + 1)
        except OSError as error:
            raise CompileError(f"cannot read {path}: {error.strerror}", file=str(path)) from None
        except ValueError:
            raise CompileError(f"cannot read {str(path)!r}: no file can have that name", file=str(path)) from None
        if len(data) > MOST_SOURCE_BYTES:
            raise _too_large(str(path))
        return cls(_decode(data, str(path)), str(path), path.absolute())

    @cached_property
    def label(self) -> str:
        """Its name in generated code: plain ASCII, which every compiler and assembler passes through unchanged."""
        return re.sub(r"[^\w ./<>+@~=,-]", "_", self.name, flags=re.ASCII)

    @cached_property
    def spliced(self) -> str:
        """The text with continued lines joined. Tokens' offsets count in this."""
        return _SPLICE.sub("", self.text)

    @cached_property
    def _splices(self) -> tuple[list[int], list[int]]:
        places, removed = [], [0]
        for splice in _SPLICE.finditer(self.text):
            places.append(splice.start() - removed[-1])
            removed.append(removed[-1] + len(splice[0]))
        return places, removed

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]

    def unspliced(self, offset: int) -> int:
        places, removed = self._splices
        return offset + removed[bisect_right(places, offset)]

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def whole_line(self, line: int) -> str:
        if not 1 <= line <= len(self._line_starts):
            return ""
        start, *following = self._line_starts[line - 1 : line + 1]
        return self.text[start : following[0] - 1 if following else None]

    def line_text(self, line: int) -> str:
        """Cut short if it is very long."""
        if not 1 <= line <= len(self._line_starts):
            return ""
        start = self._line_starts[line - 1]
        return self.text[start : start + 1000].partition("\n")[0]

    def error(self, offset: int, message: str) -> CompileError:
        line = self.line_at(offset)
        shown = quote(self.whole_line(line), offset - self._line_starts[line - 1])
        return CompileError(
            f"{self.name}:{line}: {message}{shown}", file=self.name, line=line, text=self.line_text(line)
        )
