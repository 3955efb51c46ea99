"""What the runtime knows of a Metal source without reading it, and what it asks of the translator.

All of it can be written as JSON, so that a warm start neither preprocesses nor translates.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from kernelkit._lang.conditions import evaluate

# The translator passes for Apple's compiler at this version, which has everything but tensors.
MACROS = {
    "__METAL__": "1",
    "__METAL_MACOS__": "1",
    "__METAL_VERSION__": "320",
    "__HAVE_BFLOAT__": "1",
    "__cplusplus": "201402L",
    "__KERNELKIT_TRANSLATED__": "1",
}
IS_DEFINED = "is_function_constant_defined"
_LOGIC = {"(", ")", "!", "&&", "||", "==", "!=", "<", ">", "<=", ">=", "&", "|", "?", ":"}


class TemplateParameter(NamedTuple):
    name: str
    is_type: bool
    is_pack: bool
    default: str | None


class Buffer(NamedTuple):
    """A parameter that takes an argument."""

    name: str
    type: str  # as it is written
    is_pointer: bool  # it takes an array
    writable: bool
    pointee: str | None  # the `T` of `device T*`, `device vec<T, 4>*` and `device atomic<T>*`
    condition: list[str] | None  # of `[[function_constant]]`, in terms of function constants alone

    def is_absent(self, constants: Mapping[str, str]) -> bool:
        """Whether its condition is known to be false. Arithmetic depends on types, and so is never known."""
        texts = list(self.condition or ["1"])
        while IS_DEFINED in texts:
            place = texts.index(IS_DEFINED)
            texts[place : place + 4] = [str(int(texts[place + 2] in constants))]
        values = [{"true": "1", "false": "0"}.get(value := constants.get(text, text), value) for text in texts]
        try:
            return all(value in _LOGIC or value.rstrip("uU").isdigit() for value in values) and not evaluate(values)
        except ValueError:
            return False


class Definition(NamedTuple):
    name: str  # qualified
    template: list[TemplateParameter]
    parameters: list[Buffer]


class Entry(NamedTuple):
    """What a name can launch: a definition, or an instance of one under its `host_name`."""

    definition: int
    arguments: list[str]  # of the template, as far as they are fixed
    is_listed: bool  # a template that has named instances is found by its own name, but not listed


class FunctionConstant(NamedTuple):
    type: str  # a scalar or a vector, such as "float" or "uint2"
    number: int | None  # of `[[function_constant(n)]]`


class Catalog(NamedTuple):
    definitions: list[Definition]
    entries: dict[str, Entry]
    constants: dict[str, FunctionConstant]
    macros: list[str]  # the names that are, or could be, macros

    @classmethod
    def from_json(cls, data: Any) -> Catalog:
        definitions, entries, constants, macros = data
        return cls(
            [
                Definition(name, [TemplateParameter(*each) for each in template], [Buffer(*each) for each in buffers])
                for name, template, buffers in definitions
            ],
            {name: Entry(*entry) for name, entry in entries.items()},
            {name: FunctionConstant(*constant) for name, constant in constants.items()},
            macros,
        )


class Request(NamedTuple):
    """One kernel, with all that is fixed for it. Values are Metal text."""

    entry: str
    arguments: list[str]  # of the template: all of them, or all but those at the end that have defaults
    constants: dict[str, str]  # a vector's is its components, with commas between them
    scalars: dict[str, str]
    may_overlap: bool = False  # whether an array that it reads may share memory with one that it writes


class Interface(NamedTuple):
    """How a launch serves a Metal kernel.

    The compiled kernel's parameters are all its buffers in the order of their declaration, absent ones too.
    Unsigned integers of 32 bits follow, named by `hidden_parameters`.
    """

    threadgroups: list[int]  # the `n` of each `[[threadgroup(n)]]`, ascending
    unset_constants: list[str]  # it compiles without them, but cannot be launched
    most_threads: int  # along an axis, so that positions fit their types
    most_groups: int
    assumes_no_overlap: bool = False
    ambiguous_functions: Mapping[str, str] = {}  # declared as deleted; why a call of each is refused
    native: Any = None  # what Apple's API needs besides; None in a translation

    @property
    def hidden_parameters(self) -> list[str]:
        """The threads in all along each axis, a bit for each axis that ends in a smaller group, and then where
        each threadgroup argument ends in the block's dynamic shared memory, as a multiple of 16 bytes."""
        ends = [f"__kk_end_{number}" for number in self.threadgroups]
        return ["__kk_threads_x", "__kk_threads_y", "__kk_threads_z", "__kk_ragged", *ends]
