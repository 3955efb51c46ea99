"""The kernels of PTX text, and the C declarations that a user gives for them."""

from __future__ import annotations

import re
from typing import NamedTuple

from kernelkit._lang.source import Source
from kernelkit._lang.tokens import Edit, Token, apply_edits, split_lines

_COMMENT = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
# It matches a head without a body too, since failing there would scan the same text again from the next one.
_HEAD = re.compile(r"\.(entry|func)\b\s*(?:\([^()]*\)\s*)?([\w$%]+)\s*(?:\(([^()]*)\))?[^{;]*(\{)?")
_NUMBER_TYPE = re.compile(r"\.([bsuf])(\d+)\b")
_NAME = re.compile(r"[\w$%]+")
# sinf and its relatives scale huge arguments so.
_RANGE_REDUCTION = re.compile(
    r"cvt\.rn\.f64\.s64[^;]*;\s*mul(?:\.rn)?\.f64[^;]*0d3BF921FB54442D19;\s*cvt\.rn\.f32\.f64"
)
_DOUBLE_ARITHMETIC = re.compile(r"(?<![\w.$%])(?!ld|st\.|mov\.|selp\.)[a-z]\w*(?:\.[\w:]+)*?\.f64\b[\w.]*")
ANY_NAME = "__kk_ptx"  # of a declaration that gives only the parameters


class Parameter(NamedTuple):
    text: str
    size: int
    align: int
    is_float: bool | None  # None for plain bits


class Routine(NamedTuple):
    is_kernel: bool
    parameters: list[Parameter]
    body: str  # and whatever follows it, up to the next


def _parameter(text: str) -> Parameter:
    found = _NUMBER_TYPE.search(text)
    kind, size = (found[1], int(found[2]) // 8) if found else ("b", 8)
    count, align = re.search(r"\[\s*(\d+)\s*\]", text), re.search(r"\.align\s+(\d+)", text.partition(".ptr")[0])
    is_float = None if kind == "b" or count else kind == "f"
    return Parameter(
        " ".join(text.split()), size * int(count[1] if count else 1), int(align[1]) if align else size, is_float
    )


def routines(text: str) -> dict[str, Routine]:
    text = _COMMENT.sub(" ", text)
    heads = [head for head in _HEAD.finditer(text) if head[4]]
    ends = [*(head.start() for head in heads[1:]), len(text)]
    return {
        head[2]: Routine(
            head[1] == "entry",
            [_parameter(each) for each in (head[3] or "").split(",") if each.strip()],
            text[head.end() : end],
        )
        for head, end in zip(heads, ends, strict=False)
    }


def double_instruction(found: dict[str, Routine], kernel: str) -> str | None:
    """The first that computes in double precision, in the kernel or in what it calls."""
    waiting, seen = [kernel] * (kernel in found), {kernel}
    while waiting:
        body = found[waiting.pop()].body
        if instruction := _DOUBLE_ARITHMETIC.search(_RANGE_REDUCTION.sub("", body)):
            return instruction[0]
        called = {name for name in _NAME.findall(body) if name in found and not found[name].is_kernel} - seen
        waiting += sorted(called)
        seen |= called
    return None


def is_entry_of(entry: str, declared: str) -> bool:
    """By its plain name, or by the start of the name that a C++ compiler gives it."""
    parts = declared.split("::")
    mangled = "_Z" + "N" * (len(parts) > 1) + "".join(f"{len(part)}{part}" for part in parts)
    return entry == declared or entry.startswith(mangled)


def _statements(source: Source) -> list[list[Token]]:
    """Those outside all brackets, without their semicolons."""
    statements: list[list[Token]] = [[]]
    depth = 0
    for token in (token for line in split_lines(source) if line[0].text != "#" for token in line):
        depth += (token.text in "({[") - (token.text in ")}]")
        if token.text == ";" and not depth:
            statements.append([])
        else:
            statements[-1].append(token)
    return [each for each in statements if each]


def as_cuda(signature: str) -> str:
    """Declarations as kernels with empty bodies. Types may be defined before them, and headers included."""
    source, edits = Source(signature), []
    statements = _statements(source)
    for tokens in statements:
        words, start, end = [token.text for token in tokens], tokens[0].start, tokens[-1].end
        if words[0] in ("typedef", "using", "static_assert") or "{" in words:
            continue
        if words[-1] != ")":
            is_last = tokens is statements[-1]
            before, after = (f"__global__ void {ANY_NAME}(", ") {}") if is_last else ("", "")
        elif "__global__" in words:
            before, after = "", " {}"
        else:
            start = tokens[2].start if words[:2] == ["extern", '"C"'] else start
            lacking = {0: f"void {ANY_NAME}", 1: "void "}.get(words.index("("), "")
            before, after = f"__global__ {lacking}", " {}"
        edits += [Edit(source, start, start, before), Edit(source, end, end, after)]
    return apply_edits(source, edits) if statements else f"{source.text}\n__global__ void {ANY_NAME}() {{}}"
