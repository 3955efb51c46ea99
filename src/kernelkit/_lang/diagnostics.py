"""Turns a compiler's log into an error that points at the user's own file, line and text."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from kernelkit._lang.metal.vocabulary import as_written
from kernelkit._lang.probe import TRAILER_NAME
from kernelkit._lang.unit import Unit
from kernelkit.errors import CompileError, UnsupportedError

# NVRTC writes `file(12): error: ...`, and the host compilers `file:12:5: error: ...`.
_ERROR = re.compile(
    r"^(?P<file>.*?)(?:\((?P<line>\d+)\)|:(?P<line2>\d+)(?::\d+)?): (?:\w+ )?error(?: #[\w-]+)?: (?P<message>.*)$",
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


def compile_error(log: str, unit: Unit, compiler: str) -> CompileError | UnsupportedError:
    unit = without_our_headers(unit)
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
    for error in list(_ERROR.finditer(log))[:_MOST_ERRORS]:
        if places and unit.metal and _HELPER.search(error["message"]):
            continue  # it only follows from the first
        place: tuple[str, int] | None = error["file"], int(error["line"] or error["line2"])
        if error["file"] not in unit.sources:
            # Inside a header of ours or NVIDIA's. Compilers differ in whether the cause follows or precedes.
            before = "\n".join(reversed(log[: error.start()].splitlines()))
            place = _user_place(log[error.start() :], unit) or _user_place(before, unit)
        if place is None:
            lines.append(error["message"])
            continue
        source = unit.sources[place[0]]
        places.append((source.name, place[1], source.line_text(place[1])))
        lines.append(f"{source.name}:{place[1]}: error: {error['message']}\n    {places[-1][2].strip()}")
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
