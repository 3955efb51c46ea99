"""C++ types as the compiler laid them out, and the signature that users see."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from kernelkit._lang.metal.vocabulary import SCALAR_BYTES, SCALARS
from kernelkit._lang.sizes import align_up

Description = dict[str, Any]  # a type as JSON, which the cache can store

# Element types by NumPy's names.
_INTEGERS = {"signed char", "char", "short", "int", "long", "long long"}
_OTHER_SCALARS = {"bool": "bool", "float": "float32", "double": "float64"}
_SCALAR_STRUCTS = {
    "__half": "float16",
    "__nv_bfloat16": "bfloat16",
    "__nv_fp8_e4m3": "float8_e4m3fn",
    "__nv_fp8_e5m2": "float8_e5m2",
}
_PAIRS = {"__half2": "__half", "__nv_bfloat162": "__nv_bfloat16"}
_VECTOR = re.compile(r"(u?(char|short|int|long|longlong)|float|double)[1-4](_16a|_32a)?|dim3")
# Templates whose members are private or vary by library, but whose layout is known.
_WRAPPER = re.compile(r"(?:\w+::)*(complex|atomic)<\s*([\w ]+?)\s*(?:,.*)?>")
# Metal's own types are known by their names too.
_METAL_TYPE = re.compile(r"metal::(?:(half|bfloat)|(vec|packed_vec|matrix|array|atomic)<(.+?)((?:, ?\d+\w*){0,2})>)")


@dataclass(frozen=True)
class Type:
    """The base class is a type without a known layout, such as `void`."""

    name: str
    size: int
    align: int
    const: bool

    def __str__(self) -> str:
        return "const " * self.const + self.name


@dataclass(frozen=True)
class Scalar(Type):
    element: str


@dataclass(frozen=True)
class Pointer(Type):
    pointee: Type

    def __str__(self) -> str:
        if isinstance(self.pointee, FixedArray) and not self.pointee.name:
            element, bracket, extents = str(self.pointee).partition("[")
            return f"{element} (*){bracket}{extents}"
        const_pointer = isinstance(self.pointee, Pointer) and self.pointee.const
        return f"{self.pointee}{' const' * const_pointer}*"

    @property
    def writable(self) -> bool:
        return not self.pointee.const and not isinstance(self.pointee, Function)


@dataclass(frozen=True)
class FixedArray(Type):
    element: Type
    count: int

    def __str__(self) -> str:
        if self.name:
            return super().__str__()  # a Metal matrix
        element, bracket, extents = str(self.element).partition("[")
        return f"{element}[{self.count}]{bracket}{extents}"


@dataclass(frozen=True)
class Field:
    name: str
    offset: int
    type: Type


@dataclass(frozen=True)
class Struct(Type):
    fields: tuple[Field, ...]
    is_vector: bool = False  # a built-in one, such as float4, or a complex number

    @property
    def is_padded_vector(self) -> bool:
        """True of Metal's float3, which takes the room of four floats."""
        return self.is_vector and self.size > sum(field.type.size for field in self.fields)


@dataclass(frozen=True)
class Opaque(Type):
    """Its size is known, but not all that it holds: a union, bit-fields, private members."""


@dataclass(frozen=True)
class TensorMap(Opaque):
    pass


@dataclass(frozen=True)
class Function(Type):
    pass


@dataclass(frozen=True)
class Reference(Type):
    pass


@dataclass(frozen=True)
class Parameter:
    """One of a kernel's parameters."""

    name: str
    type: str
    writable: bool


class Signature(tuple[Parameter, ...]):
    """A kernel's parameters, in order."""

    def __repr__(self) -> str:
        return "(" + ", ".join(f"{parameter.type} {parameter.name}" for parameter in self) + ")"


def _scalar(name: str, size: int, const: bool) -> Scalar | None:
    plain = name.replace("unsigned", "").replace("long int", "long").replace("short int", "short").strip() or "int"
    element = _OTHER_SCALARS.get(name) or _SCALAR_STRUCTS.get(name)
    if plain in _INTEGERS:
        element = f"{'u' * ('unsigned' in name)}int{8 * size}"
    return Scalar(name, size, size, const, element) if element else None


def _is_tiled_by(fields: list[Field], size: int, align: int) -> bool:
    """Whether the fields neither overlap nor leave room for one that the probe did not see."""
    end = 0
    for field in fields:
        # A member's own alignas is not visible in its type, but shows in the struct's.
        allowed = max(field.type.align, min(align, field.offset & -field.offset))
        if not field.type.size or field.offset < end or align_up(end, allowed) < field.offset:
            return False
        end = field.offset + field.type.size
    return bool(fields) and align_up(end, align) == size


def _struct(description: Description, name: str, size: int, align: int, const: bool) -> Type:
    wrapper = _WRAPPER.fullmatch(name)
    if wrapper and wrapper[1] == "atomic" and (held := _scalar(wrapper[2], size, const)):
        return Scalar(name, size, align, const, held.element)
    is_complex = wrapper is not None and wrapper[1] == "complex"
    part = _scalar(wrapper[2] if wrapper and is_complex else _PAIRS.get(name, "?"), size // 2, False)
    if part:
        first, second = ("real", "imag") if is_complex else ("x", "y")
        return Struct(name, size, align, const, (Field(first, 0, part), Field(second, part.size, part)), True)
    fields = [Field(field, offset, parse_type(inner)) for field, offset, inner in description["fields"]]
    fields.sort(key=lambda field: field.offset)
    if description["empty"] or (_is_tiled_by(fields, size, align) and not description.get("partial")):
        return Struct(name, size, align, const, tuple(fields), bool(_VECTOR.fullmatch(name)))
    return Opaque(name, size, align, const)


def _metal_scalar(spelling: str, const: bool) -> Scalar | None:
    words = spelling.removeprefix("metal::").split()
    # g++ writes `short unsigned int`.
    base = next((word for word in words if word in SCALARS and word != "int"), "int" if "int" in words else "")
    name = "u" * ("unsigned" in words) + (base or "int" * ("unsigned" in words))
    if name not in SCALARS:
        return None
    size = SCALAR_BYTES[name]
    return Scalar(name, size, size, const, SCALARS[name])


def _metal_type(description: Description, name: str, size: int, align: int, const: bool) -> Type | None:
    found = _METAL_TYPE.fullmatch(name)
    if found and found[2] == "array" and description.get("fields"):
        return parse_type(description["fields"][0][2] | {"const": const})
    scalar = found and _metal_scalar(found[1] or found[3], const and not found[4])
    if not found or not scalar or found[1] or found[2] == "array":
        return scalar if found and found[1] else None
    if found[2] == "atomic":
        return Scalar(f"atomic<{scalar.name}>", size, align, const, scalar.element)
    *columns, count = map(int, re.findall(r"\d+", found[4]))
    fields = tuple(Field(axis, n * scalar.size, scalar) for n, axis in enumerate("xyzw"[:count]))
    if not columns:
        return Struct(f"{found[2].removesuffix('vec')}{scalar.name}{count}", size, align, const, fields, True)
    column = Struct(f"{scalar.name}{count}", size // columns[0], align, const, fields, True)
    return FixedArray(f"{scalar.name}{columns[0]}x{count}", size, align, const, column, columns[0])


def parse_type(description: Description) -> Type:
    size, align, const = (description.get("size", 0), description.get("align", 1), description.get("const", False))
    name = description.get("scalar") or description.get("name", "")
    if "pointee" in description:
        return Pointer("", size, align, const, parse_type(description["pointee"]))
    if "element" in description:
        element = parse_type(description["element"] | ({"const": True} if const else {}))
        return FixedArray("", size, align, element.const, element, size // max(element.size, 1))
    if "underlying" in description:
        underlying = parse_type(description["underlying"])
        assert isinstance(underlying, Scalar)
        return Scalar(name, size, align, const, underlying.element)
    if size and (own := _metal_type(description, name, size, align, const)):
        return own
    if size and (scalar := _scalar(name, size, const)):
        return scalar
    if name in ("CUtensorMap_st", "CUtensorMap") and size == 128:
        return TensorMap("CUtensorMap", size, align, const)
    if "fields" in description:
        return _struct(description, name, size, align, const)
    kind = Function if description.get("function") else Reference if "reference" in description else None
    return (kind or (Opaque if size else Type))(name, size, align, const)
