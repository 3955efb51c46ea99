"""Keeps a trial's launches from writing memory that was there before it and is no argument.

No library says when an array was made. So the trial is stopped before such a launch, the array is kept alive, and the
trial is run again. A temporary is then somewhere else; older memory is not.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

import numpy as np

import kernelkit as kk
from kernelkit import _native
from kernelkit._backends import base
from kernelkit._comparison.copies import locate
from kernelkit._comparison.formats import Values
from kernelkit._runtime import devices, dtypes
from kernelkit._runtime.kernel import Kernel
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.plan import Plan
from kernelkit._runtime.view import View
from kernelkit._runtime.watching import Launch
from kernelkit._runtime.wrappers import Pointer
from kernelkit._tuning.workspace import Workspace
from kernelkit.errors import Error

_PACKAGE = Path(__file__).parents[1]
_ADVICE = "pass it as an argument, allocate it inside the function, or use kk.readonly if it is only read"


class Again(BaseException):
    """Ends a run, to start it anew. Like the next, it is no Exception, so that the user's handlers let it pass."""


class Trespass(BaseException):
    """Says what the trial would have written."""


def _owner(view: View) -> Hashable:
    """The same for all views of one allocation."""
    source, (space, address) = view._source, locate(view)
    if isinstance(source, np.ndarray):
        while isinstance(source.base, np.ndarray):
            source = source.base
        return space, source.ctypes.data
    if (torch := sys.modules.get("torch")) and isinstance(source, torch.Tensor) and not source.is_mps:
        return space, source.untyped_storage().data_ptr()
    if (cupy := sys.modules.get("cupy")) and isinstance(source, cupy.ndarray):
        return space, source.data.mem.ptr
    return space, address - view._place.offset


def _is_pooled_flag(kernel: Kernel, parameter: str) -> bool:
    """Built-ins such as `ops.equal` report through flags that outlive the call, and that nobody else sees."""
    file = kernel._code.source.path
    return parameter == "findings" and file is not None and Path(file).is_relative_to(_PACKAGE)


class Guard:
    """For one candidate, over all its runs."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.written: set[int] = set()  # the arguments that its launches may write
        self._cleared: set[int] = set()  # the launches, by their place in a run, whose targets have proved new
        self._held: tuple[int, dict[Hashable, View]] = -1, {}
        self._new: set[Hashable] = set()
        self._variables: dict[int, tuple[str, kk.Array, Values]] = {}

    def check(self, place: int, kernel: Kernel, launch: Launch, plan: Plan) -> None:
        unknown: dict[Hashable, tuple[str, View]] = {}
        for parameter, target in plan.written(launch.arguments).items():
            what = f"{launch.name} would write {parameter!r}"
            if isinstance(target, Pointer):
                self._check_pointer(what, target, launch)
            elif not target._layout.nbytes or not target._writable or _is_pooled_flag(kernel, parameter):
                continue
            elif (arrays := self._workspace.arrays_at(*locate(target))) is not None:
                self.written |= arrays
            elif (owner := _owner(target)) not in self._new:
                unknown[owner] = what, target
        if unknown and place not in self._cleared:
            if self._held[0] != place:
                self._held = place, {owner: view for owner, (_, view) in unknown.items()}
                raise Again
            for owner in unknown.keys() & self._held[1].keys():
                raise Trespass(f"{unknown[owner][0]}, which is older than the call and no argument; {_ADVICE}")
            self._cleared.add(place)
            self._held = -1, {}
        self._new.update(unknown)
        self._save_variables(launch, plan)

    def _check_pointer(self, what: str, pointer: Pointer, launch: Launch) -> None:
        arrays = self._workspace.arrays_at((str(pointer._device or launch.device), 0), pointer._address)
        if arrays is None and pointer._address:
            raise Trespass(f"{what}, a kk.Pointer to memory that is no array argument; pass the array itself")
        self.written |= arrays or set()

    def _save_variables(self, launch: Launch, plan: Plan) -> None:
        """A kernel's type does not say whether it writes a `__device__` variable, so that is seen afterwards."""
        variables = plan._loaded.variables
        if launch.device is not devices.host():  # whose sanitized launches work on the CPU's copies of its variables
            variables = getattr(plan, "_variables_at_home", variables)
        for name, variable in variables.items():
            if variable.kernels_write and id(variable.home) not in self._variables:
                place, layout = base.Place(variable.home, 0), Layout.packed((variable.type.size,), 1)
                memory = kk.Array(launch.device, place, dtypes.code_of("uint8"), layout, _native.WRITABLE)
                self._variables[id(variable.home)] = name, memory, memory.numpy().copy()

    def end_run(self) -> list[str]:
        """Puts back the variables that the run has changed, and names them."""
        changed, variables = [], list(self._variables.values())
        self._new, self._variables = set(), {}
        for name, memory, before in variables:
            with suppress(Error):  # after a fault, which is reported anyway
                if not np.array_equal(memory.numpy(), before):
                    memory.copy_from(before)
                    changed.append(name)
        return changed
