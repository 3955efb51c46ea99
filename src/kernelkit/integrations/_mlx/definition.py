"""The arguments of `metal_kernel` itself, checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kernelkit.integrations._mlx.errors import ArgumentError

_MATH_MODES = ("safe", "relaxed", "fast")


class Definition(NamedTuple):
    name: str
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    source: str
    header: str
    ensure_row_contiguous: bool
    atomic_outputs: bool
    math_mode: str


def _names(argument: str, names: Any) -> tuple[str, ...]:
    if isinstance(names, str) or not isinstance(names, Sequence):
        raise ArgumentError(f"{argument} takes a list of names, not {names!r}")
    for name in names:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ArgumentError(f"{name!r} in {argument} cannot be the name of a parameter")
    return tuple(names)


def _math_mode(options: Any) -> str:
    if not isinstance(options, Mapping):
        raise ArgumentError(f"compile_options takes a dict, not {type(options).__name__}")
    for option in options.keys() - {"math_mode"}:
        raise ArgumentError(f"there is no compile option {option!r}; the only one is 'math_mode'")
    mode: str = options.get("math_mode", "safe")
    if mode not in _MATH_MODES:
        raise ArgumentError(f"math_mode is 'safe', 'relaxed' or 'fast', not {mode!r}")
    return mode


def read_definition(
    name: Any, inputs: Any, outputs: Any, source: Any, header: Any, contiguous: Any, atomic: Any, options: Any
) -> Definition:
    try:
        for argument, text in (("name", name), ("source", source), ("header", header)):
            if not isinstance(text, str):
                raise ArgumentError(f"{argument} is text, not {type(text).__name__}")
        if not f"_{name}".isidentifier():
            raise ArgumentError("the name becomes part of a function's, and so takes only letters, digits and _")
        inputs, outputs = _names("input_names", inputs), _names("output_names", outputs)
        if not outputs:
            raise ArgumentError("output_names must name at least one output")
        names = inputs + outputs
        if len(set(names)) < len(names):
            raise ArgumentError(f"two parameters are named {max(names, key=names.count)!r}")
        mode = "safe" if options is None else _math_mode(options)
    except ArgumentError as error:
        raise ArgumentError(f"metal_kernel {name!r}: {error}") from None
    return Definition(name, inputs, outputs, source, header, bool(contiguous), bool(atomic), mode)
