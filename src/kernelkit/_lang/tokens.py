"""C++ preprocessing tokens."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from kernelkit._lang.source import Source
from kernelkit.errors import CompileError

MOST_TOKENS = 10_000_000

# An unterminated comment or literal runs to its end instead of failing, which keeps the scan linear.
_TOKEN = re.compile(
    r"""
    ( (?: [ \t\f\v]++ | //[^\n]*+ | /\*.*?(?:\*/|\Z) )*+ )
    ( \n
    | (?:u8|[uUL])?R"([^\s()\\]{0,16})\(.*?(?:\)\3"|\Z)
    | (?:u8|[uUL])?(?: "(?:[^"\\\n]|\\.)*+"? | '(?:[^'\\\n]|\\.)*+'? )
    | (?:[^\W\d]|\$)[\w$]*+
    | \.?\d(?:[eEpP][+-]|'\w|[\w.])*+
    | <<= | >>= | \.\.\. | ->\* | :: | \#\# | -> | \+\+ | -- | && | \|\| | << | >> | \.\* | [-+*/%&|^<>=!]=
    | .
    | \Z )
    """,
    re.VERBOSE | re.DOTALL,
)

KEYWORDS = frozenset(
    """alignas alignof and asm auto bool break case catch char char8_t char16_t char32_t class concept const
    const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum
    explicit export extern false final float for friend goto if inline int long mutable namespace new noexcept
    not nullptr operator or override private protected public register reinterpret_cast requires return short
    signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename union unsigned using virtual void volatile wchar_t while xor __restrict
    __restrict__ __grid_constant__ __device__ __host__ __global__ __constant__ __shared__ __managed__
    __forceinline__ __noinline__ __int128""".split()  # noqa: SIM905
)


class Token:
    __slots__ = ("offset", "source", "spaced", "text")

    def __init__(self, text: str, spaced: bool, source: Source, offset: int) -> None:
        self.text = text
        self.spaced = spaced  # whether white space precedes it
        self.source = source
        self.offset = offset

    @property
    def start(self) -> int:
        """Its place in the source's own text."""
        return self.source.unspliced(self.offset)

    @property
    def end(self) -> int:
        return self.source.unspliced(self.offset + len(self.text) - 1) + 1

    @property
    def line(self) -> int:
        return self.source.line_at(self.start)

    def replaced(self, text: str) -> Token:
        return Token(text, self.spaced, self.source, self.offset)

    def error(self, message: str) -> CompileError:
        return self.source.error(self.start, message)


class Edit(NamedTuple):
    """Replaces `source.text[start:end]`."""

    source: Source
    start: int
    end: int
    text: str


def apply_edits(source: Source, edits: Iterable[Edit]) -> str:
    """The source's text with those edits that belong to it. Every line keeps its number."""
    pieces, done = [], 0
    own = dict.fromkeys(edit for edit in edits if edit.source is source)
    for edit in sorted(own, key=lambda edit: (edit.start, edit.end)):
        if edit.start < done:
            continue
        lost_lines = source.text.count("\n", edit.start, edit.end)
        pieces += [source.text[done : edit.start], edit.text, "\\\n" * lost_lines]
        done = edit.end
    return "".join([*pieces, source.text[done:]])


def is_name(text: str) -> bool:
    return text.isidentifier() and text not in KEYWORDS


def _check_count(source: Source) -> None:
    """Counting is several times as quick as making the tokens, and takes no memory."""
    text = source.spliced
    if len(text) > MOST_TOKENS and len(text) - sum(map(text.count, " \t\n")) > MOST_TOKENS:
        found = filter(str.strip, map(itemgetter(2), _TOKEN.finditer(text)))
        if next(islice(found, MOST_TOKENS, None), None):
            raise CompileError(f"{source.name} has more than the limit of 10 million tokens", file=source.name)


def split_lines(source: Source) -> list[list[Token]]:
    """The tokens of each logical line that has any."""
    lines: list[list[Token]] = []
    line: list[Token] = []
    _check_count(source)
    # All at once is quicker, but holds a tuple for every token and line.
    whole, offset = source.spliced, 0
    found = _TOKEN.findall(whole) if len(whole) < 1 << 20 else (each.groups() for each in _TOKEN.finditer(whole))
    for space, text, _ in found:
        offset += len(space)
        if text and text != "\n":
            line.append(Token(text, bool(space) or not line, source, offset))
        elif line:
            lines.append(line)
            line = []
        offset += len(text)
    return lines


def tokenize(text: str) -> list[Token]:
    return [token for line in split_lines(Source(text)) for token in line]


def spell(tokens: Iterable[Token]) -> str:
    """Tokens as text, with a space wherever the source had any or they would otherwise run together."""
    pieces: list[str] = []
    for token in tokens:
        if pieces and (token.spaced or (pieces[-1][-1] + token.text[0]).replace("_", "a").isalnum()):
            pieces.append(" ")
        pieces.append(token.text)
    return "".join(pieces)
