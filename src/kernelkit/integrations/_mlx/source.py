"""The Metal source of one variant of a kernel, and the way back from its lines to the user's."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from kernelkit import errors
from kernelkit._lang.quoting import quote
from kernelkit.integrations._mlx.definition import Definition
from kernelkit.integrations._mlx.errors import CompileError, UnsupportedError

PRELUDE_DIRECTORY = Path(__file__).with_name("prelude")

# A `cell` is an array without axes on a GPU. It is passed by address, since reading it would mean waiting.
Passing = Literal["number", "cell", "small", "large"]
_SUFFIXES = {"number": "s", "cell": "s", "small": "c", "large": ""}
_LAYOUT_TYPES = {"shape": "int*", "strides": "int64_t*", "ndim": "int&"}
_VECTORS = (
    *("thread_position_in_grid", "thread_position_in_threadgroup", "threadgroup_position_in_grid"),
    *("threadgroups_per_grid", "threads_per_grid", "threads_per_threadgroup", "dispatch_threads_per_threadgroup"),
    *("grid_origin", "grid_size"),
)
_SCALARS = (
    *(f"thread_index_in_{group}" for group in ("threadgroup", "simdgroup", "quadgroup")),
    *(f"{group}_index_in_threadgroup" for group in ("simdgroup", "quadgroup")),
    *(f"{start}{group}s_per_threadgroup" for start in ("", "dispatch_") for group in ("simdgroup", "quadgroup")),
    *("thread_execution_width", "threads_per_simdgroup"),
)
_TILE_CORRECTIONS = {
    "thread_position_in_grid": "+= kk_tile.first_thread",
    "threadgroup_position_in_grid": "+= kk_tile.first_group",
    "threads_per_grid": "= kk_tile.all_threads",
    "grid_size": "= kk_tile.all_threads",
    "threadgroups_per_grid": "= kk_tile.all_groups",
}
_MAIN_FILE = "<source>"
_PLACE = re.compile(rf"{_MAIN_FILE}:(\d+)")
_QUOTATION = re.compile(rf"{_MAIN_FILE}:(?P<line>\d+)(?P<message>.*)(?P<text>\n    .*\n +\^~*)?")


class Form(NamedTuple):
    """All of a call that the source depends on."""

    inputs: Sequence[tuple[str, Passing]]
    outputs: Sequence[str]
    template: Sequence[tuple[str, str, str]]
    is_tiled: bool = False  # each launch covers a part of the grid
    most_threads: int | None = None  # in a group, for the compiler to make room for


def layout_parameters(definition: Definition, name: str) -> list[str]:
    """Which of shape, strides and ndim follow an input. MLX searches the body's text, comments and all."""
    return [each for each in _LAYOUT_TYPES if f"{name}_{each}" in definition.source]


def _function_name(definition: Definition, form: Form) -> str:
    digits = {"true": "1", "false": "0"}
    values = ["", *(digits.get(value, value.replace("-", "m")) for _, _, value in form.template)]
    inputs = [type_ + _SUFFIXES[passing] for type_, passing in form.inputs]
    return "_".join(["custom_kernel", definition.name, *(values if form.template else ()), *inputs, *form.outputs])


def _signature(definition: Definition, form: Form, function: str) -> str:
    """Up to the body's opening brace, and the statements that have to precede the user's."""
    buffers, statements = [], []
    for name, (type_, passing) in zip(definition.input_names, form.inputs, strict=True):
        if passing == "number":
            buffers.append(f"const constant {type_}& {name}")
        elif passing == "cell":
            buffers.append(f"const constant {type_}* kk_address_of_{name}")
            statements.append(f"const constant {type_}& {name} = *kk_address_of_{name};")
        else:
            buffers.append(f"const {'constant' if passing == 'small' else 'device'} {type_}* {name}")
            buffers += [
                f"const constant {_LAYOUT_TYPES[each]} {name}_{each}" for each in layout_parameters(definition, name)
            ]
    for name, type_ in zip(definition.output_names, form.outputs, strict=True):
        buffers.append(f"device {f'atomic<{type_}>' if definition.atomic_outputs else type_}* {name}")
    attributes = [name for name in sorted(_VECTORS + _SCALARS) if name in definition.source]
    if form.is_tiled:
        buffers.append("const constant kk_prelude::Tile& kk_tile")
        statements += [f"{name} {_TILE_CORRECTIONS[name]};" for name in attributes if name in _TILE_CORRECTIONS]
    parameters = [f"{buffer} [[buffer({index})]]" for index, buffer in enumerate(buffers)]
    parameters += [f"{'uint3' if name in _VECTORS else 'uint'} {name} [[{name}]]" for name in attributes]
    lines = [f"template <{', '.join(f'{kind} {name}' for kind, name, _ in form.template)}>"] * bool(form.template)
    lines += [f"[[max_total_threads_per_threadgroup({form.most_threads})]]"] * bool(form.most_threads)
    lines += [f"[[kernel]] void {function}(", "  " + ",\n  ".join(parameters) + ") {"]
    return "\n  ".join(["\n".join(lines), *statements])


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n|\r|\n", text.removesuffix("\r"))


class Generated:
    def __init__(self, definition: Definition, form: Form) -> None:
        self._definition, self.function = definition, _function_name(definition, form)
        signature, end = _signature(definition, form, self.function), "}\n"
        if form.template:
            instance = f"{self.function}<{', '.join(value for _, _, value in form.template)}>"
            end += f'\ntemplate [[host_name("{self.function}")]] [[kernel]] decltype({instance}) {instance};\n'
        self._parts = {"prelude": "#include <mlx_prelude.h>", "header": definition.header, "signature": signature}
        self._parts["source"] = definition.source
        self.text = "\n".join([*self._parts.values(), end])

    def _file(self, part: str) -> str:
        return f"<{part} of {self._definition.name}>"

    def _end_of_source(self) -> tuple[str, int, str]:
        lines = _lines(self._definition.source.rstrip())
        return self._file("source"), len(lines), lines[-1]

    def _place(self, line: int) -> tuple[str, int, str]:
        """The file, line and text. What goes wrong after the body is the fault of something missing at its end."""
        for part, text in self._parts.items():
            if line <= len(lines := _lines(text)):
                return self._file(part), line, lines[line - 1]
            line -= len(lines)
        return self._end_of_source()

    def _quotation(self, found: re.Match[str]) -> str:
        file, line, text = self._place(int(found["line"]))
        is_same_line = _lines(self.text)[int(found["line"]) - 1 :][:1] == [text]
        return f"{file}:{line}{found['message']}" + (
            (found["text"] if is_same_line else quote(text)) if found["text"] else ""
        )

    def relocate(self, fault: errors.KernelFault) -> None:
        message = str(fault)
        if fault.line and fault.file == _MAIN_FILE:
            fault.file, fault.line, _ = self._place(fault.line)
        fault.args = (_PLACE.sub(lambda found: "{}:{}".format(*self._place(int(found[1]))), message),)

    def relocated(self, error: errors.CompileError | errors.UnsupportedError) -> errors.Error:
        """The error, with lines counted in `source` and `header` as the user gave them."""
        message = _QUOTATION.sub(self._quotation, str(error)).replace(_MAIN_FILE, self._file("source"))
        if isinstance(error, errors.UnsupportedError):
            return UnsupportedError(message)
        if error.file != _MAIN_FILE:
            return CompileError(message, file=error.file, line=error.line, text=error.text)
        if error.line is None:
            return CompileError(message, file=self._file("source"))
        file, line, text = self._place(error.line)
        if file == self._file("signature") and "never closed" in message:
            file, line, text = self._end_of_source()
            message = f"{file}:{line}: the source ends with a {{ still open{quote(text, len(text))}"
        return CompileError(message, file=file, line=line, text=text)
