"""What one kernel becomes: a build for each target and set of deduced types, and a plan for each device."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._lang import types
from kernelkit._runtime import (
    devices,
    dtypes,
    foreign_streams,
    interop,
    lints,
    plan,
    refusals,
    sanitizing,
    scope,
    structs,
    targets,
    watching,
)
from kernelkit._runtime.recipe import Build, Recipe
from kernelkit._runtime.view import View
from kernelkit._runtime.wrappers import Constant, Pointer
from kernelkit.errors import ArgumentError, DeviceError, UnsupportedError

_Variant = tuple[devices.Device, tuple[tuple[str, str], ...], bool]  # the deduced types, and whether it is sanitized

# `kernelkit compile` hears here of each instance that a launch needs, with its deduced types.
build_listeners: list[Callable[[Recipe, base.Compiler, Mapping[str, str]], None]] = []


@dataclass(frozen=True)
class Compiled:
    """What a compiler made of a kernel. A figure is None where the target has no such thing."""

    registers: int | None
    shared_bytes: int | None
    local_bytes: int | None
    spill_bytes: int | None
    max_threads: int | None
    ptx: str | None = field(repr=False)
    source: str = field(repr=False)
    from_cache: bool


class Instances:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._scalars = recipe, recipe.selection.scalars
        self._plans: dict[_Variant, plan.Plan] = {}
        self._unsupported: dict[_Variant, str] = {}
        self._routed: set[object] = set()
        self._deducible: dict[devices.Device, dict[str, list[int]]] = {}

    @property
    def name(self) -> str:
        return self._recipe.name

    @cached_property
    def signature(self) -> types.Signature:
        if (written := self._recipe.open_signature()) is not None:
            return written
        for known in self._plans.values():
            return plan.signature_of(known.parameters)
        nvrtc, host = targets.compilers_for_signatures()
        with suppress(DeviceError):
            return self.signature_from(nvrtc)
        try:
            return self.signature_from(host)
        except DeviceError:
            # A Mac needs neither for Metal source.
            return self.signature_from(self._recipe.code.default_device()._backend.compiler)

    def signature_from(self, compiler: base.Compiler) -> types.Signature:
        build = self.build(compiler, {})
        listed = (each for each in build.kernel.parameters if each[0] not in (*self._scalars, *build.unlisted))
        return plan.signature_of([(name, types.parse_type(description)) for name, description in listed])

    def compile(self, target: str | devices.Device | None) -> Compiled:
        compiler = targets.compiler_for(self._recipe.code.default_device() if target is None else target)
        build = self.build(compiler, {})
        build.check_supported(compiler.target)
        lints.check(self._recipe, compiler, {}, build)
        kernel, built = build.kernel, build.built
        figures = (kernel.registers, kernel.shared_bytes, kernel.local_bytes, kernel.spill_bytes, kernel.max_threads)
        return Compiled(*figures, built.artifact.ptx, build.unit.text, built.from_cache)

    def build(self, compiler: base.Compiler, deduced: Mapping[str, str]) -> Build:
        build = self._recipe.build(compiler, deduced)
        for name, description in build.kernel.parameters:
            if name in self._scalars:
                plan.pack_fixed(build.name, name, types.parse_type(description), self._scalars[name])
        return build

    def launch(
        self,
        launcher: _native.Launcher,
        arguments: Sequence[object],
        geometry: dict[str, Any],
        device: str | devices.Device | None,
        stream: object,
    ) -> None:
        """Also teaches `launcher` the plan, so that the next such call needs no Python."""
        arguments = self._recipe.listed(arguments)
        chosen = _device_for(arguments, stream) if device is None else devices.device_to_use(device)
        chosen = chosen or self._recipe.code.default_device(for_use=True)
        queue = None if stream is None else foreign_streams.queue_of(stream, chosen._backend)
        deduced, deciders = self._deduce(chosen, arguments)
        variant = chosen, tuple(deduced.items()), sanitizing.is_on()
        lend = bool(device or queue or scope.queue_on(chosen))
        if watcher := watching.current.get():
            plan_of = partial(self._plan_of, variant)
            return watcher(watching.Launch(self.name, chosen, plan_of, arguments, geometry, queue, lend))
        found = self._plan_of(variant)
        route = variant, tuple(deciders.items())
        # A type left to its default holds only while its arguments are null, which a route cannot express.
        if route not in self._routed and len(deduced) == len(self._deducible[chosen]):
            self._routed.add(route)
            found.teach(launcher, deciders)
        return found.launch(arguments, geometry, queue, lend)

    def _plan_of(self, variant: _Variant) -> plan.Plan:
        return self._plans.get(variant) or self._make_plan(variant)

    def _make_plan(self, variant: _Variant) -> plan.Plan:
        if variant in self._unsupported:
            raise UnsupportedError(self._unsupported[variant])
        try:
            return self._plans.setdefault(variant, _plan_for(self._recipe, variant, may_overlap=False))
        except UnsupportedError as error:
            self._unsupported[variant] = str(error)  # first_of asks again on every call
            raise

    def _deduce(self, device: devices.Device, arguments: Sequence[object]) -> tuple[dict[str, str], dict[int, int]]:
        """The open type parameters, and the dtype at each position that decided one."""
        if device not in self._deducible:
            self._deducible[device] = self._recipe.deducible(device._backend.compiler)
        deduced, deciders = {}, {}
        for name, positions in self._deducible[device].items():
            if positions[-1] >= len(arguments):
                raise plan.count_error(self.name, self.signature, len(arguments))
            for position in positions:
                if (code := self._dtype_at(position, arguments[position])) is not None:
                    deduced[name], deciders[position] = self._recipe.type_for(dtypes.name_of(code)), code
                    break
        return deduced, deciders

    def _dtype_at(self, position: int, value: object) -> int | None:
        """None for an argument that has no type to go by."""
        if value is None or isinstance(value, Pointer):
            return None
        try:
            view: View = value._host if isinstance(value, Constant) else interop.view_of(value)
            self._recipe.type_for(dtypes.name_of(view._code))
        except ArgumentError as error:
            parameter = self.signature[position]
            raise refusals.argument_error(self.name, parameter.name, parameter.type, error) from None
        return view._code


def _launchable(recipe: Recipe, variant: _Variant, compiler: base.Compiler, may_overlap: bool) -> Build:
    device, deduced, is_sanitized = variant
    for listener in build_listeners:
        listener(recipe, compiler, dict(deduced))
    build = recipe.build(compiler, dict(deduced), may_overlap)
    build.check_supported(compiler.target if is_sanitized else device._backend.spec)
    if unset := build.unit.metal and build.unit.metal.unset_constants:
        values = ", ".join(f"{name}=..." for name in unset)
        raise ArgumentError(f"{build.name}: a function constant has no value; give it with .specialize({values})")
    return build


def _plan_for(recipe: Recipe, variant: _Variant, may_overlap: bool) -> plan.Plan:
    device, deduced, is_sanitized = variant
    if is_sanitized:
        from kernelkit._runtime.sanitizing.plan import plan_for

        return plan_for(recipe, device, partial(_launchable, recipe, variant))
    backend = device._backend
    build = _launchable(recipe, variant, backend.compiler, may_overlap)
    if not may_overlap:
        lints.check(recipe, backend.compiler, dict(deduced), build)
    loaded = recipe.code.modules.load(backend, build.built, build.variables)
    return plan.Plan(build, device, loaded, recipe.selection.scalars, partial(_plan_for, recipe, variant, True))


def _device_for(arguments: Sequence[object], stream: object) -> devices.Device | None:
    """That of the first array on a GPU, else the stream's, else the host if any array is there, else the capture's."""
    on_host = False
    for argument in arguments:
        for value in structs.nested_values(argument):
            found = plan.device_of(value)
            if found and found._backend.key != base.CPU_KEY:
                return found
            on_host |= found is not None or interop.is_array(value)
    if stream is not None:
        return foreign_streams.device_of(stream)
    if current := scope.innermost_stream():
        return current.device
    recorder = scope.recorder()
    return devices.host() if on_host else recorder.device if recorder else None
