"""Prepares a sanitized kernel's assembly: margins around shared arrays, and names by which the checker finds them."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from kernelkit._backends.cpu.assembly import DEFINITION, Assembly
from kernelkit._backends.cpu.toolchain import IS_MACOS, IS_X86

_MARGIN = 32 << 10  # as in native/sanitizer/memory_map.cpp
_PREFIX = "_" * IS_MACOS
_LIBRARY_CALL = re.compile(rf"^(\s+(?:callq?|bl)\s+{_PREFIX})(mem(?:cpy|move|set))\b", re.MULTILINE)
_ACCESS_HOOK = re.compile(r"__tsan_(?:unaligned_)?(?:volatile_)?(?:read|write|vptr)\w*|__kk_(?:event|atomic|fence)\b")
_PLAIN_HOOK = re.compile(rf"^\s+callq?\s+{_PREFIX}__tsan_((?:read|write)\d+)(?:@PLT)?[ \t]*(?:#.*)?$", re.MULTILINE)
# As in include/cpu/sanitizer/abi.h.
_ARENA_BYTES = 1 << 30
_NUMBERED_SITES = range(64 << 10, 1 << 20, 64)
_LAST_NAME = re.compile(r"(?=([1-9]\d*)([A-Za-z_]\w*))")


class Watched(NamedTuple):
    assembly: str
    locator: str  # C++ for `__kk_locate`, which lists the calling thread's addresses of the variables
    variables: list[tuple[str, int]]  # with their bytes; the engine's own have no name


def _plain_name(symbol: str) -> str:
    """The last name in a mangled one."""
    symbol = symbol.partition(".")[0]
    for found in _LAST_NAME.finditer(symbol):
        length, rest = int(found[1]), found[2]
        if len(rest) >= length and re.fullmatch(r"E?(_\d|__\d+_)?", rest[length:]):
            return rest[:length]
    return symbol


def _with_inline_checks(text: str) -> str:
    """Skips the hook for memory without cells. The fewer instructions, the more of the kernel's loads overlap."""
    sites = iter(_NUMBERED_SITES)

    def expand(call: re.Match[str]) -> str:
        site = next(sites)
        return f"""
            movq %rsp, %rcx; andq $-{_ARENA_BYTES}, %rcx
            movq %rdi, %rdx; subq {site}(%rcx), %rdx; cmpq {site + 8}(%rcx), %rdx; jb 99f
            leaq {site}(%rcx), %rsi; call {_PREFIX}__kk_tracked_{call[1]}
            99:"""

    return _PLAIN_HOOK.sub(expand, text, len(_NUMBERED_SITES)) if IS_X86 else text


def watch(text: str, entries: Collection[str]) -> Watched:
    assembly = Assembly(text)
    reached = set().union(*map(assembly.reached_from, entries))
    numbers = {symbol: number for number, symbol in enumerate(assembly.thread_locals)}
    definitions = list(DEFINITION.finditer(text))
    pieces = [text[: definitions[0].start()]]
    for definition, end in zip(definitions, [*(each.start() for each in definitions[1:]), len(text)], strict=True):
        symbol, body = definition[1], text[definition.start() : end]
        if symbol in numbers:
            alias = f"{_PREFIX}__kk_variable_of_thread_{numbers[symbol]}"
            head = f"\t.private_extern {alias}" if IS_MACOS else f"\t.zero {_MARGIN}\n\t.hidden {alias}"
            body = f"{head}\n\t.globl {alias}\n{alias}:\n{body}"
        elif symbol in reached:
            body = _LIBRARY_CALL.sub(r"\1__tsan_\2", body)
        else:
            # Such as a constructor of the library, on whose stack a hook would not find its worker.
            body = re.sub(r"__tsan_(?=mem)", "", _ACCESS_HOOK.sub("__kk_unwatched", body))
        pieces.append(body)
    text = re.sub(r"(\.tbss\s+\S+,\s*)(\d+)", lambda found: f"{found[1]}{int(found[2]) + _MARGIN}", "".join(pieces))
    names = [f"__kk_variable_of_thread_{number}" for number in numbers.values()]
    locator = "".join(f'extern "C" __thread char {name};\n' for name in names)
    locator += 'extern "C" __attribute__((visibility("default"))) void __kk_locate(void** addresses) {\n'
    locator += "".join(f"    *addresses++ = &{name};\n" for name in names) + "}\n"
    variables = [
        (_plain_name(symbol) if symbol in assembly.shared else "", size)
        for symbol, size in assembly.thread_locals.items()
    ]
    return Watched(_with_inline_checks(text), locator, variables)
