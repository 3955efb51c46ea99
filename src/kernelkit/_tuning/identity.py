"""What a stored result depends on: the function and all that it names, the space, the reference and the tolerances."""

from __future__ import annotations

import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import numbers
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from kernelkit._comparison.results import is_array, to_numpy
from kernelkit._runtime.code import Code
from kernelkit._runtime.kernel import Kernel
from kernelkit._runtime.program import Program
from kernelkit._runtime.specialization import identity_of
from kernelkit._tuning.kernels import digest, instance_digest, settings_digest
from kernelkit._tuning.settings import Settings
from kernelkit._tuning.space import label_of

_CONSTANTS = (type(None), numbers.Number, str, bytes, range, enum.Enum, np.generic, np.dtype)
_LARGEST_TABLE = 256

Binding = tuple[CellType | dict[Any, Any], Any, object]  # a holder, a name and its value


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _bytecode(code: CodeType) -> str:
    def constants(each: CodeType) -> list[object]:
        plain = (constant for constant in each.co_consts if not isinstance(constant, CodeType))
        return [sorted(map(repr, value)) if isinstance(value, frozenset) else value for value in plain]

    return digest([(each.co_code, each.co_names, each.co_varnames, constants(each)) for each in _codes_in(code)])


def _text(code: CodeType) -> str:
    """The source, which unlike bytecode is the same under every Python."""
    try:
        return inspect.getsource(code)
    except Exception:  # there is no file, or it has been edited into something that does not parse
        return _bytecode(code)


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_code(value: object) -> bool:
    return isinstance(value, Program) or (callable(value) and not isinstance(value, type))


class Identity:
    """`portable` is the same on every machine. `local` covers the bytecode that this process really runs."""

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        self.codes: list[Code] = []  # of the kernels that it names
        self._package = _package(getattr(function, "__module__", None))
        self._parts: list[object] = []
        self._bytecodes: list[str] = []
        self._seen: dict[int, object] = {}
        self.bindings: list[Binding] = []  # of the names that stand for kernels and functions
        for value in (function, settings.reference, settings.space.values, settings.tolerance):
            self._add_given(value)
        self.portable = digest(self._parts)
        self.local = digest(self._bytecodes)
        self._parts.clear()
        self._seen.clear()

    def is_current(self) -> bool:
        """False once one of its names stands for another kernel or function, as when a notebook's cell runs again."""
        try:
            return all(
                value is (holder.cell_contents if isinstance(holder, CellType) else holder.get(name))
                for holder, name, value in self.bindings
            )
        except ValueError:  # a cell has been emptied
            return False

    def _is_new(self, value: object) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new

    def _is_own(self, module: object, file: object) -> bool:
        """Whether it is the user's code rather than a library's."""
        package = _package(module)
        is_library = package in ("kernelkit", *sys.stdlib_module_names) or "-packages" in str(file)
        return package == self._package or not is_library

    def _add_given(self, value: Any) -> None:
        """A value that was handed to us, all of which counts."""
        if isinstance(value, list | tuple | dict) or dataclasses.is_dataclass(type(value)):
            self._add_parts(value)
        elif is_array(value):
            values = to_numpy(value)
            self._parts.append((str(values.dtype), values.shape, hashlib.sha256(values.tobytes()).hexdigest()))
        elif not self._add_named(value):
            text = repr(sorted(map(repr, value))) if isinstance(value, set) else repr(value)
            self._parts.append(label_of(value) if " at 0x" in text else text)
            if " at 0x" in text and self._is_new(value):
                self._add_named(tuple(getattr(value, "__dict__", {}).items()))

    def _add_parts(self, value: Any) -> None:
        if not isinstance(value, tuple) and not self._is_new(value):
            return
        if dataclasses.is_dataclass(type(value)):
            self._add_named(type(value))
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        self._parts.append(len(value))
        for part in value.items() if isinstance(value, dict) else value:
            self._add_given(part)

    def _add_named(self, value: Any) -> bool:
        """A value that code refers to. Mutable data is state, such as a log or a cache, and does not count."""
        if isinstance(value, _CONSTANTS):
            self._parts.append(identity_of(value))
        elif isinstance(value, tuple):
            self._parts.append(len(value))
            for part in value:
                self._add_named(part)
        elif isinstance(value, Kernel | Program):
            self.codes.append(value._code)
            choice = instance_digest(value) if isinstance(value, Kernel) else settings_digest(value._code)
            self._parts.append(digest(value._code.source.text, choice))
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif isinstance(value, MethodType):
            self._add_named((value.__func__, type(value.__self__)))
        elif isinstance(value, functools.partial):
            self._add_named((value.func, value.args, tuple(value.keywords.items())))
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, dict):
            self._add_table(value)
            return False
        else:
            if callable(value) and self._is_new(value):
                self._add_named((type(value), getattr(value, "__dict__", {}).get("__wrapped__")))
            return False
        return True

    def _add_class(self, kind: type) -> None:
        self._parts.append(kind.__qualname__)
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        if self._is_own(kind.__module__, file) and self._is_new(kind):
            members = (value for name, value in vars(kind).items() if name == "__call__" or name[:2] != "__")
            self._add_named(tuple(filter(_is_code, members)))

    def _add_table(self, table: dict[Any, Any]) -> None:
        """One of functions is code. One of kernels may be a cache that fills later, so it is only watched."""
        if 0 < len(table) <= _LARGEST_TABLE and self._is_new(table):
            self._watch(table, list(table))
            if all(isinstance(value, FunctionType) for value in table.values()):
                self._add_named(tuple(table.items()))

    def _watch(self, namespace: dict[Any, Any], names: list[Any]) -> None:
        self.bindings += [(namespace, name, namespace[name]) for name in names if _is_code(namespace[name])]

    def _add_function(self, function: FunctionType) -> None:
        code = function.__code__
        self._parts.append(function.__name__)
        if not self._is_new(function):
            return
        is_own = self._is_own(function.__globals__.get("__name__"), code.co_filename)
        steps = [step for each in _codes_in(code) for step in dis.get_instructions(each)] if is_own else []
        state = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is empty
                value = cell.cell_contents
                # A library's wrapper counts for what it wraps.
                if name not in state and (is_own or _is_code(value) or isinstance(value, tuple)):
                    self.bindings += [(cell, name, value)] * _is_code(value)
                    self._add_named(value)
        if is_own:
            self._parts.append(_text(code))
            self._bytecodes.append(_bytecode(code))
            self._add_named((function.__defaults__, tuple((function.__kwdefaults__ or {}).items())))
            attributes = {name for each in _codes_in(code) for name in each.co_names}
            read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
            self._add_namespace(function.__globals__, read - state, attributes)

    def _add_namespace(self, namespace: dict[str, Any], names: set[str], attributes: set[str]) -> None:
        present = sorted(name for name in names if name in namespace and not name.startswith("__"))
        self._watch(namespace, present)
        for value in map(namespace.get, present):
            if not isinstance(value, ModuleType):
                self._add_named(value)
            elif self._is_own(value.__name__, vars(value).get("__file__")):
                self._add_namespace(vars(value), attributes, attributes.difference(present))
