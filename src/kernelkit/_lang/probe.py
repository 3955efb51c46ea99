"""Asks the compiler for the types of parameters and variables, in the same compile. See include/probe.h."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from kernelkit._lang.includes import INCLUDE_DIRECTORY
from kernelkit._lang.types import Description
from kernelkit._lang.unit import Unit
from kernelkit.errors import CompileError

TRAILER_NAME = "<kernelkit>"
REPORT_SYMBOL = "__kk_report"
_START = b"kernelkit probe:["
_TYPE_IN_FUNCTION_NAME = re.compile(r"`[^`]*?_Tp ?= ?([^`]*)\]`")


@dataclass(frozen=True)
class Report:
    parameters: list[list[tuple[str, Description]]]  # for each kernel
    variables: list[Description]
    numbers: list[int]


@cache
def header() -> str:
    return '#line 1 "<kernelkit/probe.h>"\n' + (INCLUDE_DIRECTORY / "probe.h").read_text().replace("#pragma once", "")


def kernel_pointer(index: int, unit: Unit) -> str:
    """An expression for a kernel's address, valid after the trailer."""
    return f"static_cast<__kk_kernel_{index}>(&::{unit.kernels[index].expression})"


def trailer(unit: Unit, qualifiers: str, numbers: Sequence[str] = ()) -> str:
    """Goes after the source. `numbers` are constant expressions to evaluate as well."""
    lines = [f'#pragma push_macro("{name}")\n#undef {name}' for name in unit.shadowed_fields]
    lines += [f"__KK_MEMBER(__kk_member_{index}, {name})" for index, name in enumerate(unit.fields)]
    lines += [f'#pragma pop_macro("{name}")' for name in unit.shadowed_fields]
    for index, kernel in enumerate(unit.kernels):
        lines.append(f"using __kk_kernel_{index} = decltype(__kk::__probe::__pointer_to(&::{kernel.expression}));")
    members = ", ".join(f"__kk_member_{index}" for index in range(len(unit.fields)))
    items = [f"_Members<{members}>"]
    items += [f"_Kernel<__kk_kernel_{index}>" for index in range(len(unit.kernels))]
    items += [f"_Variable<decltype(::{name})>" for name in unit.variables]
    items += [f"_Number<({number})>" for number in numbers]
    arguments = ", ".join(f"__kk::__probe::{item}" for item in items)
    lines.append(f"{qualifiers} const auto {REPORT_SYMBOL} = __kk::__probe::__report<{arguments}>();")
    return "\n".join(["", f'#line 1 "{TRAILER_NAME}"', *lines, ""])


def _clean_name(name: str) -> str:
    name = re.sub(r"\b(struct|class|union|enum) |\{anonymous\}::|\(anonymous namespace\)::|<unnamed>::", "", name)
    return re.sub(r"\b__\d+::", "", name).replace("> >", ">>").replace("__nv_bool", "bool").strip()


def _finish(description: Description, unit: Unit) -> Description:
    """Drops the lists' leading zeros, and marks structs with declared fields that the probe cannot reach."""
    for key in ("pointee", "element"):
        if key in description:
            _finish(description[key], unit)
    if "fields" in description:
        fields = description["fields"] = description["fields"][1:]
        found = {name for name, _, _ in fields}
        declared = unit.struct_fields.get(description["name"].partition("<")[0].rpartition("::")[2])
        description["partial"] = bool(declared) and not any(found.issuperset(names) for names in declared or ())
        for _, _, inner in fields:
            _finish(inner, unit)
    return description


def read_report(binary: bytes, unit: Unit) -> Report:
    start = binary.rfind(_START)
    if start < 0:
        raise CompileError("the compiler's output has no signature; a compiler flag must have removed it")
    text = binary[start + len(_START) - 1 : binary.index(b"\0", start)].decode(errors="replace")
    items: list[Any] = json.loads(_TYPE_IN_FUNCTION_NAME.sub(lambda m: json.dumps(_clean_name(m[1])), text))[1:]
    kernels, rest = items[: len(unit.kernels)], items[len(unit.kernels) :]
    parameters = [
        [(name, _finish(type_, unit)) for name, type_ in zip(kernel.names_for(len(types) - 1), types[1:], strict=True)]
        for kernel, types in zip(unit.kernels, kernels, strict=True)
    ]
    variables = [_finish(description, unit) for description in rest[: len(unit.variables)]]
    return Report(parameters, variables, rest[len(unit.variables) :])
