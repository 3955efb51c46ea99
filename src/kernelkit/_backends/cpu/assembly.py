"""Reads from the optimised assembly what each kernel can reach, and so what it needs in order to run."""

from __future__ import annotations

import re
from dataclasses import dataclass

from kernelkit._backends.cpu.rewrite import DYNAMIC_SHARED_TAG
from kernelkit._backends.cpu.toolchain import IS_MACOS

# A definition starts at a label that is not local (`.L` in ELF, `L` or `l` in Mach-O), or at an alias.
DEFINITION = re.compile(
    rf"^(?:(?![\d{'Ll' * IS_MACOS}])([\w$][\w.$]*):|\s*\.set\s+(?!__kk_mark)([\w.$]+)\s*,)", re.MULTILINE
)
_SYMBOL = re.compile(r"[A-Za-z_][\w.$]*")
# Comments, and all directives but those that define an alias or store an address.
_NO_REFERENCES = re.compile(r"^[ \t]+\.(?!(?:set|quad|xword|long|word|[48]byte)\b).*|(?:#[ \t]|//).*", re.MULTILINE)
_DEBUG_SECTION = re.compile(r"^\s*\.section\s+(?:\.debug_info|__DWARF,__debug_info)", re.MULTILINE)
_ELF_THREAD_LOCAL = re.compile(
    r"^\s*\.section\s+\.t(?:bss|data)\b.*\n((?:(?!\s*\.(?:section|text|data|bss)\b).*\n)*)", re.MULTILINE
)
_ELF_SIZE = re.compile(r"\.size\s+([\w.$]+),\s*(\d+)")
_MACH_O_THREAD_LOCAL = re.compile(r"\.tbss\s+([\w.$]+?)\$tlv\$init,\s*(\d+)")
# Thread-local, but not the user's __shared__ variables.
_NOT_SHARED = re.compile(
    rf"^_*(ZGV|ZL\d(threadIdx|blockIdx|blockDim|gridDim)|ZN4__kk|tls_guard)|{DYNAMIC_SHARED_TAG}|__kk_offers|__kk_private"
)
_MARK = "__kk_mark_"
_ALIGNED_MOVE = re.compile(r"^(\tv?mov(?:dq)?)a(?=(?:p[sd]|32|64)?\t)", re.MULTILINE)


def with_unaligned_moves(text: str) -> str:
    """Lets x86-64's vector moves take any address, which costs nothing for an aligned one.

    Where one branch loads an aligned vector and the other its elements, g++ may keep only the aligned load.
    -fno-if-conversion stops that too, but takes conditional moves from sorts and searches.
    """
    return _ALIGNED_MOVE.sub(r"\1u", text)


@dataclass(frozen=True)
class Needs:
    marks: frozenset[str]  # see __KK_MARK in include/cpu/builtin/thread.h; and "volatile" and "fences"
    shared_bytes: int


class Assembly:
    def __init__(self, text: str) -> None:
        sizes = _MACH_O_THREAD_LOCAL.findall(text)
        for section in _ELF_THREAD_LOCAL.findall(text):
            sizes += _ELF_SIZE.findall(section)
        self.thread_locals = {symbol: int(size) for symbol, size in sizes}
        self.shared = {symbol: size for symbol, size in self.thread_locals.items() if not _NOT_SHARED.search(symbol)}
        code = _NO_REFERENCES.sub("", _DEBUG_SECTION.split(text)[0])
        pieces = DEFINITION.split(code)
        self._bodies = {
            label or alias: body for label, alias, body in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True)
        }

    def reached_from(self, entry: str) -> set[str]:
        pending = [entry, f"_{entry}"]  # Mach-O adds an underscore
        reached = set(pending)
        while pending:
            symbol = pending.pop()
            # The compiler may move a function's unlikely paths to a part of their own.
            found = {f"{symbol}.cold", *_SYMBOL.findall(self._bodies[symbol])} if symbol in self._bodies else set()
            pending += found - reached
            reached |= found
        return reached

    def needs_of(self, entry: str) -> Needs:
        reached = self.reached_from(entry)
        marks = {symbol.removeprefix(_MARK) for symbol in reached if symbol.startswith(_MARK)}
        if any("__tsan_" in symbol and "volatile" in symbol for symbol in reached):
            marks.add("volatile")
        if any(symbol.endswith("__kk_fence") for symbol in reached):
            marks.add("fences")
        return Needs(frozenset(marks), sum(self.shared.get(symbol, 0) for symbol in reached))
