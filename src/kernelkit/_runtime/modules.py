"""A program's loaded modules, and the variables that they have in common."""

from __future__ import annotations

import hashlib
import weakref
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._lang.outline import DeclaredVariable
from kernelkit._lang.types import Type, parse_type
from kernelkit._runtime.cache import Built


@dataclass(frozen=True)
class Variable:
    type: Type
    storage: base.Allocation  # what this module's code uses
    home: base.Allocation  # where the program keeps the value
    kernels_write: bool


class LoadedModule:
    def __init__(self, module: base.Module, variables: dict[str, Variable]) -> None:
        self.module = module
        self.variables = variables

    def attach_variables(self, plan: _native.Plan) -> None:
        """Orders launches with other uses of the variables, and gives a second module their values."""
        away = [variable for variable in self.variables.values() if variable.home is not variable.storage]
        for variable in self.variables.values():
            if variable.home.usage:
                plan.add_variable(variable.home.usage, variable.kernels_write)
            if variable.storage.usage and variable.storage is not variable.home:
                plan.add_variable(variable.storage.usage, True)

        def fetch(queue: base.Queue) -> None:
            for each in away:
                queue.copy(base.Place(each.storage, 0), base.Place(each.home, 0), each.type.size)

        def put_back(queue: base.Queue) -> None:
            for each in away:
                if each.kernels_write:
                    queue.copy(base.Place(each.home, 0), base.Place(each.storage, 0), each.type.size)

        if away:
            plan.before, plan.after = fetch, put_back


class Modules:
    """Every template instance and specialisation is a module of its own, with its own copy of each variable.

    The first copy that is loaded is the variable's home. A variable whose type or initial value differs
    between two modules is not the same variable.
    """

    def __init__(self, host_writes_variables: bool) -> None:
        self._host_writes = host_writes_variables
        self._loaded: weakref.WeakValueDictionary[tuple[int, str], LoadedModule] = weakref.WeakValueDictionary()
        self._homes: dict[tuple[object, ...], base.Allocation] = {}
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
                identity = device.key, name, type_, hashlib.sha256(initial.data).digest()
                home = self._homes.setdefault(identity, storage)
            variables[name] = Variable(type_, storage, home, kernels_write)
        loaded = self._loaded.setdefault((device.key, built.key), LoadedModule(module, variables))
        if any(variable.storage in self._homes.values() for variable in variables.values()):
            self._with_homes.append(loaded)
        return loaded
