"""A launch for any device, run on the CPU under the sanitizer."""

from __future__ import annotations

import logging
import math
import operator
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._backends.inspection import Reach, Region
from kernelkit._lang import types
from kernelkit._lang.sizes import align_up
from kernelkit._runtime import devices, interop, scope, transfers
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.lending import runs_of
from kernelkit._runtime.modules import LoadedModule, Modules, Variable, has_pointer
from kernelkit._runtime.plan import Plan
from kernelkit._runtime.recipe import Build, Recipe
from kernelkit._runtime.sanitizing import report
from kernelkit._runtime.sanitizing.twins import Twins
from kernelkit._runtime.view import View, host_bytes
from kernelkit._runtime.wrappers import Pointer
from kernelkit.errors import CompileError, Error, KernelFault, LaunchError, UnsupportedError

_log = logging.getLogger("kernelkit")
_THREADGROUP_MARGIN = 1024
_THREADS_WORTH_REHEARSING = 1 << 14

# A launch uses all cores, and two at once could undo each other's writes when their copies come back.
_one_at_a_time = threading.RLock()
os.register_at_fork(after_in_child=_one_at_a_time._at_fork_reinit)  # type: ignore[attr-defined]


def _region(array: report.Array, is_writable: bool) -> Region:
    layout, runs = array.layout, runs_of(array.layout)
    reach = runs.length
    for extent, stride in reversed(runs.axes):
        if stride < reach:  # its axes interleave, so nothing simple tells its holes
            runs = base.Runs(len(layout.span), [])
            break
        reach += (extent - 1) * stride
    numbers = (array.address, layout.itemsize, *(stride for _, stride in runs.axes), 8 if array.is_of_scalars else 4)
    granule = min(number & -number for number in numbers if number)
    return Region(array.address + layout.span.start, runs, is_writable, granule, array.is_variable)


def _is_large(geometry: Mapping[str, Any]) -> bool:
    """Enough to be worth two more compiles. A malformed launch is refused later."""
    try:
        counts = [geometry["threads"]] if geometry["grid"] is None else [geometry["grid"], geometry["block"]]
        return bool(math.prod(np.prod(each, dtype=float) for each in counts) >= _THREADS_WORTH_REHEARSING)
    except (TypeError, ValueError, OverflowError):
        return False


def _never_careful() -> NoReturn:
    raise AssertionError("sanitized code assumes nothing about overlap")


class SanitizedPlan(Plan):
    def __init__(
        self,
        build: Build,
        home: devices.Device,
        loaded: LoadedModule,
        fixed: Mapping[str, object],
        variables_at_home: Mapping[str, Variable],
        build_for: Callable[[base.Compiler, bool], Build],
    ) -> None:
        super().__init__(build, devices.host(), loaded, fixed, _never_careful)
        self.device, self._unit, self._variables_at_home = home, build.unit, variables_at_home
        self._variables = {name: each for name, each in loaded.variables.items() if name in build.used_variables}
        # The other builds have variables of their own, which are only set before a launch.
        only_reads = not any(each.kernels_write for each in self._variables.values())
        self._copies: list[tuple[Variable, base.Allocation]] = []
        assert self._function.inspector
        self._inspector = self._function.inspector
        self._build_for = build_for if only_reads and self._inspector.could_rehearse else None
        pointees = [leaf.type.pointee for leaf in self._leaves if isinstance(leaf.type, types.Pointer)]
        self._follows_pointers = any(map(has_pointer, [*pointees, *(each.type for each in self._variables.values())]))

    @property
    def _place(self) -> str:
        return "the sanitizer"

    def teach(self, launcher: _native.Launcher, deciders: Mapping[int, int]) -> None:
        """Every launch needs Python."""

    def launch(
        self, arguments: Sequence[object], geometry: dict[str, Any], queue: base.Queue | None, lend: bool
    ) -> None:
        values = self._flatten(arguments)
        self._lower_pointers(values, lend)
        has_unknown_memory = self._lower_bare_pointers(values)
        views = {slot: values[slot] for slot in self._pointers if isinstance(values[slot], View)}
        written = [slot for slot, view in views.items() if self._writes(slot) and not view._flags & _native.ONLY_READ]
        self._wait_for(views, written, queue or scope.queue_on(self.device))
        with _one_at_a_time:
            twins = Twins(views, written, may_move=not has_unknown_memory)
            try:
                self._copy_variables(to_home=False)
                values = [twins.views.get(slot, value) for slot, value in enumerate(values)]
                fault = self._inspect(values, written, geometry, has_unknown_memory)
                twins.bring_back()
                self._copy_variables(to_home=True)
            finally:
                twins.release()
        if fault:
            raise fault

    def _lower_bare_pointers(self, values: list[Any]) -> bool:
        """Makes views of those with a size. True if the kernel may reach memory that no view tells of."""
        bare = [slot for slot in self._pointers if isinstance(values[slot], Pointer) and values[slot]._address]
        if self.device is not devices.host() and (bare or self._follows_pointers):
            what = (
                f"{self._leaves[bare[0]].path} has no device= and nbytes=" if bare else "it reads pointers from memory"
            )
            raise UnsupportedError(f"{self.kernel} cannot be sanitized with memory of {self.device}: {what}")
        for slot in bare:
            pointer = values[slot]
            if pointer._nbytes is not None:
                values[slot] = Pointer(pointer._address, device=self.device, nbytes=pointer._nbytes)._as_view()
        return self._follows_pointers or any(isinstance(values[slot], Pointer) for slot in bare)

    def _wait_for(self, views: Mapping[int, View], written: list[int], stream: base.Queue | None) -> None:
        backend = self.device._backend
        adapters = {interop.adapter_of(view) for view in views.values() if view._device is self.device}
        queues = [stream or backend.default_queue, *(each.current_queue(backend) for each in adapters if each)]
        if scope.recorder() or any(each.capturing for each in queues):
            raise LaunchError(f"{self.kernel} cannot be sanitized while a graph is being captured")
        queues[0].synchronize()
        for slot, view in views.items():
            transfers.queue_for(view, writes=slot in written).synchronize()

    def _copy_variables(self, to_home: bool) -> None:
        queue = self.device._backend.default_queue
        for name, theirs in self._variables_at_home.items():
            ours = self._variables[name]
            if theirs.home.usage:
                theirs.home.usage.use(queue, ours.kernels_write)
            data, place = host_bytes(ours.storage.address, ours.type.size, ours), base.Place(theirs.home, 0)
            if not to_home:
                queue.download(data, place)
            elif ours.kernels_write:
                queue.upload(place, data)

    def _inspect(
        self, values: list[Any], written: list[int], geometry: dict[str, Any], has_unknown_memory: bool
    ) -> Error | None:
        arrays = {}
        for slot in self._pointers:
            path, pointer, _ = self._leaves[slot]
            assert isinstance(pointer, types.Pointer)
            if isinstance(view := values[slot], View):
                arrays[report.Array(path, view._place.address, view._layout, pointer.pointee)] = slot in written
        for name, variable in self._variables.items():
            element = variable.type
            while isinstance(element, types.FixedArray):
                element = element.element
            layout = Layout.packed((variable.type.size // element.size,), element.size)
            arrays[report.Array(name, variable.storage.address, layout, element, True)] = variable.kernels_write
        shared, parts = self._dynamic_shared(geometry["shared"])
        regions = [_region(array, is_writable) for array, is_writable in arrays.items() if array.layout.nbytes]
        reach = Reach(regions, parts, self._parameter_bytes, has_unknown_memory)
        launch = partial(self._run, values, geometry | {"shared": shared}, devices.host()._backend.default_queue)
        if self._build_for and _is_large(geometry):
            self._add_rehearsal(self._build_for)
        self._set_other_builds_constants()
        try:
            finding = self._inspector.run(launch, reach)
        except KernelFault as fault:
            return fault
        return finding and report.fault_for(finding, self.kernel, self._unit, list(arrays))

    def _add_rehearsal(self, build_for: Callable[[base.Compiler, bool], Build]) -> None:
        self._build_for, host = None, devices.host()._backend
        try:
            builds = [build_for(each, True) for each in (host.rehearsing_compiler, host.compiler) if each]
        except (CompileError, UnsupportedError) as error:
            _log.debug("%s has no rehearsal: %s", self.kernel, error)
            return
        codes = [(host.load(each.built.artifact), each.kernel) for each in builds]
        self._inspector.add_rehearsal(*codes)
        self._copies = [
            (variable, module.variable(build.built.artifact.variables[name]))
            for (module, _), build in zip(codes, builds, strict=True)
            for name, variable in self._variables.items()
            if not variable.type.const
        ]

    def _set_other_builds_constants(self) -> None:
        queue = devices.host()._backend.default_queue
        for variable, copy in self._copies:
            if variable.home.usage:
                variable.home.usage.use(queue, False)
            queue.download(host_bytes(copy.address, variable.type.size, copy), base.Place(variable.home, 0))

    def _dynamic_shared(self, shared: Any) -> tuple[Any, list[tuple[str, int, int]]]:
        """`shared`, with margins between threadgroup arrays where they fit, and each array's bytes and offset."""
        indices = self._unit.metal.threadgroups if self._unit.metal else None
        try:
            if indices is None:
                return shared, [("the dynamic shared memory", max(operator.index(shared or 0), 0), 0)]
            by_index = shared if isinstance(shared, tuple | list) else {indices[0]: shared or 0}
            sizes = {index: max(operator.index(by_index[index]), 0) for index in indices}
        except (TypeError, LookupError):
            return shared, []  # the launch has none, or will say what is wrong
        spare = self._function.max_dynamic_shared_bytes - sum(align_up(size, 16) for size in sizes.values())
        has_margins = len(sizes) > 1 and spare >= _THREADGROUP_MARGIN * len(sizes) and all(sizes.values())
        parts, offset, margin = [], 0, _THREADGROUP_MARGIN * has_margins
        for index, size in sizes.items():
            parts.append((f"the memory of [[threadgroup({index})]]", size, offset))
            offset += align_up(size + margin, 16)
        return [sizes.get(index, 0) + margin for index in range(indices[-1] + 1)] if margin else shared, parts


def plan_for(recipe: Recipe, home: devices.Device, build_for: Callable[[base.Compiler, bool], Build]) -> SanitizedPlan:
    """`build_for(compiler, may_overlap)` gives code that is fit to launch."""
    host, backend = devices.host()._backend, home._backend
    recipe.code.check_language(backend.compiler)
    assert host.sanitizing_compiler
    try:
        build = build_for(host.sanitizing_compiler, True)
    except UnsupportedError as error:
        raise error if backend is host else UnsupportedError(f"{error}; sanitized launches run on the CPU") from None
    modules, at_home = recipe.code.modules, {}
    if backend is not host:
        # A GPU's variables are copied to a module of the sanitizer's own, for each launch.
        modules = Modules(host_writes_variables=False)
        changeable = [
            name
            for name, variable in build.built.artifact.variables.items()
            if name in build.used_variables and not types.parse_type(variable.type).const
        ]
        if changeable:
            theirs = build_for(backend.compiler, False)
            variables = recipe.code.modules.load(backend, theirs.built, theirs.variables).variables
            at_home = {name: variables[name] for name in changeable if name in variables}
    loaded = modules.load(host, build.built, build.variables)
    return SanitizedPlan(build, home, loaded, recipe.selection.scalars, at_home, build_for)
