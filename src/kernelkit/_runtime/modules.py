"""A program's loaded modules, and the variables that they have in common."""

from __future__ import annotations

import hashlib
import threading
import weakref
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._lang.outline import DeclaredVariable
from kernelkit._lang.types import FixedArray, Pointer, Struct, Type, parse_type
from kernelkit._runtime.cache import Built
from kernelkit.errors import UnsupportedError


@dataclass(frozen=True)
class Variable:
    type: Type
    storage: base.Allocation  # what this module's code uses
    home: base.Allocation  # where the program keeps the value
    kernels_write: bool


class Mirror:
    """The variables that one kernel of a further module uses, and which are copied to it and back."""

    def __init__(self, variables: dict[str, Variable], lock: AbstractContextManager[object]) -> None:
        self.variables = variables
        self.written = {name: each for name, each in variables.items() if each.kernels_write}
        # Another thread's copies must not come between this launch's.
        self.lock = lock if self.written else nullcontext()

    def fetch(self, queue: base.Queue) -> None:
        for each in self.variables.values():
            queue.copy(base.Place(each.storage, 0), base.Place(each.home, 0), each.type.size)

    def put_back(self, queue: base.Queue) -> None:
        for each in self.written.values():
            queue.copy(base.Place(each.home, 0), base.Place(each.storage, 0), each.type.size)


class LoadedModule:
    def __init__(
        self, module: base.Module, variables: dict[str, Variable], lock: AbstractContextManager[object]
    ) -> None:
        self.module = module
        self.variables = variables
        self._lock = lock

    def mirror_for(self, kernel: str, used: set[str]) -> Mirror:
        away = {name: each for name, each in self.variables.items() if name in used and each.home is not each.storage}
        for name, variable in away.items():
            if variable.kernels_write and has_pointer(variable.type):
                raise UnsupportedError(
                    f"{kernel} is compiled apart from other kernels of its source, and so cannot share the pointer "
                    f"in the variable {name} with them; pass it as an argument"
                )
        return Mirror(away, self._lock)

    def attach_variables(self, plan: _native.Plan, mirror: Mirror) -> None:
        """Orders launches with other uses of the variables."""
        for variable in self.variables.values():
            if variable.home.usage:
                plan.add_variable(variable.home.usage, variable.kernels_write)
            if variable.storage.usage and variable.storage is not variable.home:
                plan.add_variable(variable.storage.usage, True)
        if mirror.variables:
            plan.before, plan.after = mirror.fetch, mirror.put_back


def has_pointer(type_: Type) -> bool:
    if isinstance(type_, Struct):
        return any(has_pointer(field.type) for field in type_.fields)
    return has_pointer(type_.element) if isinstance(type_, FixedArray) else isinstance(type_, Pointer)


class Modules:
    """Every template instance and specialisation is a module of its own, with its own copy of each variable.

    The first copy that is loaded is the variable's home. A variable whose type or initial value differs
    between two modules is not the same variable.
    """

    def __init__(self, host_writes_variables: bool) -> None:
        self._host_writes = host_writes_variables
        self._loaded: weakref.WeakValueDictionary[tuple[int, str], LoadedModule] = weakref.WeakValueDictionary()
        self._homes: dict[tuple[int, str, Type, bytes | None], base.Allocation] = {}
        self._lock = threading.RLock()
        self._with_homes: list[LoadedModule] = []

    def load(self, device: base.Device, built: Built, declared: Mapping[str, DeclaredVariable]) -> LoadedModule:
        if loaded := self._loaded.get((device.key, built.key)):
            return loaded
        module, variables = device.load(built.artifact), {}
        for name, compiled in built.artifact.variables.items():
            type_, storage = parse_type(compiled.type), module.variable(compiled)
            kernels_write = not (declared[name].constant or type_.const)
            home = storage
            if kernels_write or (self._host_writes and not type_.const):
                initial = np.empty(type_.size, np.uint8)
                device.default_queue.download(initial, base.Place(storage, 0))
                # An initial address differs from module to module, but means the same.
                start = None if kernels_write and has_pointer(type_) else hashlib.sha256(initial.data).digest()
                identity = device.key, name, type_, start
                home = self._homes.setdefault(identity, storage)
            variables[name] = Variable(type_, storage, home, kernels_write)
        loaded = self._loaded.setdefault((device.key, built.key), LoadedModule(module, variables, self._lock))
        if any(variable.storage in self._homes.values() for variable in variables.values()):
            self._with_homes.append(loaded)
        return loaded
