"""Asks the compiler for the types of parameters and variables, in the same compile. See include/probe.h."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from kernelkit._lang.includes import INCLUDE_DIRECTORY
from kernelkit._lang.metal.vocabulary import as_written
from kernelkit._lang.types import Description, parse_type
from kernelkit._lang.unit import TRAILER_NAME, Unit
from kernelkit.errors import CompileError

REPORT_SYMBOL = "__kk_report"
_START = b"kernelkit probe:["
_SCALAR, _FUNCTION, _NAME_ONLY, _NAMED, _POINTER, _REFERENCE, _CONST, _OTHER_QUALIFIER, _ARRAY = range(9)
_SCALARS = (
    *("bool", "char", "signed char", "unsigned char", "short", "unsigned short", "int", "unsigned int"),
    *("long", "unsigned long", "long long", "unsigned long long", "float", "double"),
)
_TYPE_IN_FUNCTION_NAME = re.compile(r"`[^`]*?_Tp ?= ?(.*?)\]`(?=[,\]])")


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
    return re.sub(r"\b__\d+::", "", as_written(name)).replace("> >", ">>").replace("__nv_bool", "bool").strip()


def _describe(code: list[Any], unit: Unit) -> Description:
    """Spells out the probe's terse form of a type."""
    kind, first, *rest = code
    if kind == _SCALAR:
        size, number = divmod(first, 100)
        return {"scalar": _SCALARS[number - 1], "size": size, "align": size}
    if kind in (_FUNCTION, _NAME_ONLY):
        return {"name": first, "function": kind == _FUNCTION}
    if kind == _ARRAY:
        element = _describe(rest[0], unit)
        return {"element": element, "size": first * element.get("size", 0), "align": element.get("align", 1)}
    if kind == _NAMED:
        return {"name": first, "size": rest[0], "align": rest[1], **_contents(first, rest[2:], unit)}
    inner = _describe(first, unit)
    if kind == _POINTER:
        return {"pointee": inner, "size": 8, "align": 8}
    if kind == _REFERENCE:
        return {"name": f"{parse_type(inner)}&", "reference": True}
    return inner | {"const": True} if kind == _CONST else inner


def _contents(name: str, code: list[Any], unit: Unit) -> Description:
    """Of an enum or a struct. A struct is partial if it declares fields that the probe cannot reach."""
    if not code:
        return {}
    if code[0] == -1:
        return {"underlying": _describe(code[1], unit)}
    names, offsets = [as_written(name) for name in code[1::3]], code[2::3]
    types = [_describe(each, unit) for each in code[3::3]]
    own_name = re.sub(r"<.*>", "", name).rpartition("::")[2]  # it may be a member of a template
    declared = unit.struct_fields.get(own_name, ())
    partial = bool(declared) and not any(set(names).issuperset(fields) for fields in declared)
    return {"empty": bool(code[0]), "partial": partial, "fields": list(zip(names, offsets, types, strict=True))}


def read_report(binary: bytes, unit: Unit) -> Report:
    start = binary.rfind(_START)
    if start < 0:
        raise CompileError("the compiler's output has no signature; a compiler flag must have removed it")
    text = binary[start + len(_START) - 1 : binary.index(b"\0", start)].decode(errors="replace")
    items: list[Any] = json.loads(_TYPE_IN_FUNCTION_NAME.sub(lambda m: json.dumps(_clean_name(m[1])), text))[1:]
    kernels, rest = items[: len(unit.kernels)], items[len(unit.kernels) :]
    parameters = [
        [
            (name, _describe(type_, unit))
            for name, type_ in zip(kernel.names_for(len(types) - 1), types[1:], strict=True)
        ]
        for kernel, types in zip(unit.kernels, kernels, strict=True)
    ]
    variables = [_describe(code, unit) for code in rest[: len(unit.variables)]]
    return Report(parameters, variables, rest[len(unit.variables) :])
