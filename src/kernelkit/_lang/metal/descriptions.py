"""Descriptions of Metal's types, in the form that the compiler's probe gives them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from kernelkit._lang.metal.vocabulary import OTHER_SPELLINGS, SCALAR_BYTES, SCALARS
from kernelkit._lang.sizes import align_up
from kernelkit._lang.types import Description

_ELEMENT = "|".join(SCALARS)
_VECTOR = re.compile(rf"(packed_)?({_ELEMENT})([234])")
_MATRIX = re.compile(r"(half|float)([234])x([234])")
_ATOMIC = re.compile(r"atomic_(bool|int|uint|ulong|float)")
INTEGER_WORDS = frozenset({"signed", "unsigned", "char", "short", "int", "long"})


class Uncertain(Exception):
    """Only a compiler can tell this layout."""


class Member(NamedTuple):
    name: str | None  # none for an anonymous struct or union
    type: Description
    align: int  # of its own `alignas`


def require(condition: object) -> None:
    if not condition:
        raise Uncertain


def name_of(description: Description) -> str:
    if "element" in description or "pointee" in description:
        inner = description.get("element") or description["pointee"]
        return name_of(inner) + (f"[{description['size'] // inner['size']}]" if "element" in description else "*")
    return "const " * bool(description.get("const")) + str(description.get("scalar") or description["name"])


def without_const(description: Description) -> Description:
    plain = {key: value for key, value in description.items() if key != "const"}
    return plain | ({"element": without_const(plain["element"])} if "element" in plain else {})


def holds_pointer(description: Description) -> bool:
    inner = [field[2] for field in description.get("fields", ())] + [description.get("element", {})]
    return "pointee" in description or "reference" in description or any(map(holds_pointer, filter(None, inner)))


def integer_range(description: Description) -> range | None:
    """The values of an integer type, of `bool` or of an enum."""
    name = description.get("underlying", description).get("scalar", "float")
    bits = 8 * description.get("size", 0)
    if name in ("float", "bool"):
        return range(2) if name == "bool" else None
    return range(1 << bits) if "unsigned" in name else range(-(1 << bits - 1), 1 << bits - 1)


def scalar(name: str) -> Description:
    size = SCALAR_BYTES[name]
    if name in ("half", "bfloat"):
        return {"name": f"metal::{name}", "size": size, "align": size}
    return {"scalar": f"unsigned {name[1:]}" if name[0] == "u" else name, "size": size, "align": size}


def spelled_integer(words: Sequence[str]) -> Description:
    """Of keywords such as `long unsigned int`."""
    base = next((word for word in words if word in ("char", "short", "long")), "int")
    found = scalar("u" * ("unsigned" in words) + base)
    return found | {"scalar": "signed char"} if base == "char" and "signed" in words else found


def pointer_to(pointee: Description) -> Description:
    return {"pointee": pointee, "size": 8, "align": 8}


def array_of(element: Description, count: int) -> Description:
    require(count > 0 and element.get("size"))
    return {"element": element, "size": count * element["size"], "align": element["align"]}


def _own(name: str, element: Description, counts: Sequence[int], size: int, align: int) -> Description:
    arguments = ", ".join([name_of(element), *map(str, counts)])
    return {"name": f"metal::{name}<{arguments}>", "size": size, "align": align}


def standard_template(name: str, element: Description, counts: Sequence[int]) -> Description:
    size = element.get("size", 0)
    if name == "array" and len(counts) == 1:
        elements = array_of(element, counts[0])
        own = _own(name, element, counts, elements["size"], elements["align"])
        return own | {"empty": False, "partial": False, "fields": [("__elements", 0, elements)]}
    is_scalar = "scalar" in element or element.get("name") in ("metal::half", "metal::bfloat")
    require(is_scalar and not element.get("const") and all(2 <= count <= 4 for count in counts))
    require(len(counts) == {"atomic": 0, "vec": 1, "packed_vec": 1, "matrix": 2}.get(name))
    if name in ("atomic", "packed_vec"):
        return _own(name, element, counts, size * (counts[0] if counts else 1), size)
    column = size * (4 if counts[-1] == 3 else counts[-1])
    return _own(name, element, counts, column * (counts[0] if name == "matrix" else 1), column)


def standard_type(name: str) -> Description:
    if name == "void":
        return {"name": name, "function": False}
    if name == "int8_t":
        return spelled_integer(["signed", "char"])
    name = OTHER_SPELLINGS.get(name, name)
    if name in SCALARS:
        return scalar(name)
    if found := _VECTOR.fullmatch(name):
        return standard_template(f"{found[1] or ''}vec", scalar(found[2]), [int(found[3])])
    if found := _MATRIX.fullmatch(name):
        return standard_template("matrix", scalar(found[1]), [int(found[2]), int(found[3])])
    if found := _ATOMIC.fullmatch(name):
        return standard_template("atomic", scalar(found[1]), [])
    raise Uncertain


def record(name: str, members: Sequence[Member], align: int, is_union: bool, is_partial: bool) -> Description:
    """Lays a struct or a union out. It is partial if some of its members are private."""
    fields, size = [], 0
    for member in members:
        require(member.type.get("size"))
        own_align = max(member.type["align"], member.align)
        offset = 0 if is_union else align_up(size, own_align)
        size, align = max(size, offset + member.type["size"]), max(align, own_align)
        inner = member.type["fields"] if member.name is None else [(member.name, 0, member.type)]
        fields += [(field, offset + place, type_) for field, place, type_ in inner]
    contents = {"empty": not members and not is_union, "partial": is_partial, "fields": fields}
    return {"name": name, "size": align_up(max(size, 1), align), "align": align, **contents}
