"""Function constants, from Metal literals to the bytes that Apple's API takes."""

from __future__ import annotations

from kernelkit import _native
from kernelkit._backends.metal import api
from kernelkit._lang.conditions import evaluate
from kernelkit._lang.metal.apple import NativeConstant
from kernelkit._lang.tokens import tokenize

_SIGNED, _UNSIGNED = _native.SlotKind.signed_integer, _native.SlotKind.unsigned_integer
_ELEMENTS = {
    "bool": (api.MTLDataTypeBool, _native.SlotKind.boolean, 1),
    "char": (api.MTLDataTypeChar, _SIGNED, 1),
    "uchar": (api.MTLDataTypeUChar, _UNSIGNED, 1),
    "short": (api.MTLDataTypeShort, _SIGNED, 2),
    "ushort": (api.MTLDataTypeUShort, _UNSIGNED, 2),
    "int": (api.MTLDataTypeInt, _SIGNED, 4),
    "uint": (api.MTLDataTypeUInt, _UNSIGNED, 4),
    "long": (api.MTLDataTypeLong, _SIGNED, 8),
    "ulong": (api.MTLDataTypeULong, _UNSIGNED, 8),
    "half": (api.MTLDataTypeHalf, _native.SlotKind.floating, 2),
    "bfloat": (api.MTLDataTypeBFloat, _native.SlotKind.bfloat, 2),
    "float": (api.MTLDataTypeFloat, _native.SlotKind.floating, 4),
}


def _number(literal: str) -> int | float:
    text = literal.strip("() ")
    if text.lstrip("-") in ("INFINITY", "NAN"):
        return float(text)
    if "0x" in text and "p" in text:
        return float.fromhex(text.rstrip("bfh"))
    return evaluate([token.text for token in tokenize(literal)])


def encode(constant: NativeConstant) -> api.Constant:
    data_type, kind, size = _ELEMENTS[constant.type.rstrip("234")]
    numbers = [_number(literal) for literal in constant.value.split(",")]
    if kind == _native.SlotKind.boolean:
        numbers = [bool(number) for number in numbers]
    value = b"".join(_native.pack_scalar(kind, size, number) for number in numbers)
    # A vector of three takes the room of four.
    return api.Constant(constant.name, constant.number, data_type + len(numbers) - 1, value.ljust(4 * size, b"\0"))
