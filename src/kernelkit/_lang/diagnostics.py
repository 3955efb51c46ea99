"""Turns a compiler's log into an error that points at the user's own file, line and text."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

from kernelkit._lang import columns
from kernelkit._lang.metal.vocabulary import as_written
from kernelkit._lang.quoting import quote
from kernelkit._lang.unit import TRAILER_NAME, Unit
from kernelkit.errors import CompileError, UnsupportedError

# NVRTC writes `file(12): error: ...`, and the host compilers `file:12:5: error: ...`.
_ERROR = re.compile(
    r"^(?P<file>.*?)(?:\((?P<line>\d+)\)|:(?P<line2>\d+)(?::(?P<column>\d+))?)"
    r": (?:\w+ )?error(?: #[\w-]+)?: (?P<message>.*)$",
    re.MULTILINE,
)
_OF_THE_TRANSLATION = re.compile(r"(?<=\()(?:const )?_Lanes&?(?:, )?|; did you mean '_[^']*'\?")
_HELPER = re.compile(r"__kk|\b_(arm|Lanes|Parameter|Referred|Decayed|Held)\b")
_TOO_MUCH_SHARED = re.compile(r"too much shared data \(0x(\w+) bytes, 0x(\w+) max")
_PACKAGE = Path(__file__).parents[1]
_MOST_ERRORS, _MOST_LOG_LINES = 5, 40


def _user_place(log: str, unit: Unit) -> tuple[str, int] | None:
    """The first line of the user's that a log mentions."""
    labels = "|".join(map(re.escape, sorted(unit.sources, key=len, reverse=True)))
    found = re.search(rf"({labels})[:(](\d+)|at line (\d+) of \"?({labels})", log)
    return (found[1] or found[4], int(found[2] or found[3])) if found else None


def without_our_headers(unit: Unit) -> Unit:
    """A source that kernelkit generates around the user's text includes some, as if they were the user's."""
    ours = {label for label, each in unit.sources.items() if each.path and _PACKAGE in each.path.parents}
    if next(iter(unit.sources)) in ours:
        return unit
    return replace(unit, sources={label: each for label, each in unit.sources.items() if label not in ours})


def threadgroup_error(unit: Unit, size: int, limit: int) -> CompileError:
    name = as_written(unit.kernels[0].expression).replace("__kernel", "")
    problem = (
        f"declares {size} bytes of threadgroup memory, and the limit is {limit}; a [[threadgroup(n)]] can have more"
    )
    return CompileError(f"{name} {problem}", file=next(iter(unit.sources.values())).name)


def constants_error(unit: Unit) -> UnsupportedError:
    name = as_written(unit.kernels[0].expression).replace("__kernel", "")
    advice = "declare the largest as `const device T&`, which takes the same values"
    return UnsupportedError(f"the `constant T&` parameters of {name} take more than 32 KiB together; {advice}")


def _pointer(error: re.Match[str], preprocessed: str) -> columns.Pointer | None:
    if preprocessed and error["column"]:
        return columns.looked_up(preprocessed, error["file"], int(error["line2"]), int(error["column"]))
    return columns.echoed(error.string, error.end(), in_bytes=bool(error["line"]))


def compile_error(log: str, unit: Unit, compiler: str, preprocessed: str = "") -> CompileError | UnsupportedError:
    """`preprocessed` is what the compiler was given, if that was not the unit's own text."""
    unit = without_our_headers(unit)
    # Before the log is reworded, which would move the carets in it.
    pointers = [_pointer(error, preprocessed) for error in islice(_ERROR.finditer(log), _MOST_ERRORS)]
    wanted = ", ".join(kernel.expression for kernel in unit.kernels[:3]) or next(iter(unit.sources.values())).name
    if unit.metal:
        log, wanted = _OF_THE_TRANSLATION.sub("", as_written(log)), as_written(wanted).replace("__kernel", "")
        for error in _ERROR.finditer(log):
            for name, refusal in unit.metal.ambiguous_functions.items():
                if "deleted" in error["message"] and name in error["message"]:
                    return UnsupportedError(refusal)
        if re.search(r"(?i)parameter space|parameters.* too large", log):
            return constants_error(unit)
        if too_much := _TOO_MUCH_SHARED.search(log):
            return threadgroup_error(unit, *(int(number, 16) for number in too_much.groups()))
    lines = [f"{compiler} cannot compile {wanted}:"]
    places: list[tuple[str, int, str]] = []
    for error, pointer in zip(_ERROR.finditer(log), pointers, strict=False):
        if places and unit.metal and _HELPER.search(error["message"]):
            continue  # it only follows from the first
        place: tuple[str, int] | None = error["file"], int(error["line"] or error["line2"])
        if error["file"] not in unit.sources:
            # Inside a header of ours or NVIDIA's. Compilers differ in whether the cause follows or precedes.
            before = "\n".join(reversed(log[: error.start()].splitlines()))
            place, pointer = _user_place(log[error.start() :], unit) or _user_place(before, unit), None
        if place is None:
            lines.append(error["message"])
            continue
        source = unit.sources[place[0]]
        places.append((source.name, place[1], source.line_text(place[1])))
        whole = source.whole_line(place[1])
        column = pointer and columns.column_in(whole, pointer)
        if error["column"] and not preprocessed and not pointer and error["file"] in unit.sources:
            column = int(error["column"]) - 1  # from the host's preprocessor, which reads the user's own line
        lines.append(f"{source.name}:{place[1]}: error: {error['message']}{quote(whole, column)}")
    first = _ERROR.search(log)
    if (
        first
        and first["file"] == TRAILER_NAME
        and "__kk_kernel_" in log
        and any(kernel.template_arguments for kernel in unit.kernels)
    ):
        lines[1:] = ["the template arguments do not fit the kernel's template parameters, or one is out of range"]
        places = []
    elif not places:
        lines[1:] = log.strip().splitlines()[:_MOST_LOG_LINES]
    if not unit.metal and (not unit.words.isdisjoint(("main", "cudaMalloc")) or "<<<" in unit.text):
        lines.append("note: only device code can be compiled; put host code inside `#ifndef __CUDACC_RTC__`")
    file, line, text = places[0] if places else (next(iter(unit.sources.values())).name, None, None)
    return CompileError("\n".join(dict.fromkeys(lines)), file=file, line=line, text=text)
