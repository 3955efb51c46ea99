"""What one kernel becomes: a build for each target and set of deduced types, and a plan for each device."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._lang import types
from kernelkit._lang.document import Document
from kernelkit._lang.outline import KernelDeclaration
from kernelkit._lang.tokens import Edit
from kernelkit._lang.unit import Unit
from kernelkit._runtime import (
    cache,
    devices,
    dtypes,
    interop,
    plan,
    refusals,
    specialization,
    streams,
    structs,
    targets,
)
from kernelkit._runtime.code import Code
from kernelkit._runtime.view import View
from kernelkit._runtime.wrappers import Constant, Pointer
from kernelkit.errors import ArgumentError, CompileError, DeviceError, UnsupportedError

_Variant = tuple[devices.Device, tuple[tuple[str, str], ...]]  # with the deduced types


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


class Build(NamedTuple):
    document: Document
    unit: Unit
    built: cache.Built
    kernel: base.CompiledKernel
    name: str
    declaration: KernelDeclaration

    def check_supported(self, target: str) -> None:
        if self.kernel.unsupported:
            raise UnsupportedError(f"{self.name} cannot run on {target}: it uses {self.kernel.unsupported}")


class Instances:
    def __init__(self, code: Code, selection: specialization.Selection, in_shared_module: bool) -> None:
        self._code, self._selection, self._in_shared_module = code, selection, in_shared_module
        self._plans: dict[_Variant, plan.Plan] = {}
        self._unsupported: dict[_Variant, str] = {}
        self._routed: set[object] = set()
        self._deducible: dict[devices.Device, dict[str, list[int]]] = {}

    @property
    def name(self) -> str:
        return self._code.document().find(self._selection.name).name

    @cached_property
    def signature(self) -> types.Signature:
        document = self._code.document()
        declaration = document.find(self._selection.name)
        try:
            specialization.template_arguments(self._selection, document, declaration, {})
            is_open = bool(specialization.deducible(self._selection, declaration))
        except ArgumentError:
            is_open = True
        if is_open:
            free = (p for p in declaration.parameters if p.name not in self._selection.scalars)
            return types.Signature(types.Parameter(p.name, p.type, p.writable) for p in free)
        for known in self._plans.values():
            return plan.signature_of(known.parameters)
        nvrtc, host = targets.compilers_for_signatures()
        try:
            return self.signature_from(nvrtc)
        except DeviceError:
            return self.signature_from(host)

    def signature_from(self, compiler: base.Compiler) -> types.Signature:
        parameters = self.build(compiler, {}).kernel.parameters
        return plan.signature_of([(n, types.parse_type(d)) for n, d in parameters if n not in self._selection.scalars])

    def compile(self, target: str | devices.Device | None) -> Compiled:
        compiler = targets.compiler_for(target)
        build = self.build(compiler, {})
        build.check_supported(compiler.target)
        kernel, built = build.kernel, build.built
        figures = (kernel.registers, kernel.shared_bytes, kernel.local_bytes, kernel.spill_bytes, kernel.max_threads)
        return Compiled(*figures, built.artifact.ptx, build.unit.text, built.from_cache)

    def build(self, compiler: base.Compiler, deduced: Mapping[str, str]) -> Build:
        selection, options = self._selection, self._code.settings.options
        document = self._code.document(compiler)
        declaration = document.find(selection.name)
        arguments, edits = specialization.template_arguments(selection, document, declaration, deduced)
        is_shared = self._in_shared_module and not declaration.template
        kernels = document.plain_kernels if is_shared else [(declaration, arguments)]
        unit, *fallback = self._units(document, kernels, edits)
        try:
            built = cache.build(compiler, unit, options)
        except CompileError:
            if not fallback:
                raise
            built = cache.build(compiler, unit := fallback[0], options)
        kernel = built.artifact.kernels[kernels.index((declaration, arguments))]
        for name, description in kernel.parameters:
            if name in selection.scalars:
                plan.pack_fixed(declaration.name, name, types.parse_type(description), selection.scalars[name])
        return Build(
            document,
            unit,
            built,
            kernel,
            declaration.name + re.sub(r"[\w:]*__kk_default_.*::__kk_it", "...", arguments),
            declaration,
        )

    def _units(
        self, document: Document, kernels: list[tuple[KernelDeclaration, str]], edits: list[Edit]
    ) -> Iterator[Unit]:
        """Not every fixed scalar can be `constexpr`: not a half, nor one that is passed by reference."""
        if not self._selection.scalars:
            yield document.unit(kernels, edits)
            return
        for constant in (True, False):
            yield document.unit(
                kernels, edits + specialization.scalar_edits(self._selection, document, kernels[0][0], constant)
            )

    def launch(
        self,
        launcher: _native.Launcher,
        arguments: Sequence[object],
        geometry: dict[str, Any],
        device: str | devices.Device | None,
        stream: object,
    ) -> None:
        """Also teaches `launcher` the plan, so that the next such call needs no Python."""
        chosen = _device_for(arguments, stream) if device is None else devices.device_to_use(device)
        queue = None if stream is None else streams.queue_of(stream, chosen._backend)
        deduced, deciders = self._deduce(chosen, arguments)
        variant = chosen, tuple(deduced.items())
        found = self._plans.get(variant) or self._make_plan(variant)
        route = variant, tuple(deciders.items())
        # A type left to its default holds only while its arguments are null, which a route cannot express.
        if route not in self._routed and len(deduced) == len(self._deducible[chosen]):
            self._routed.add(route)
            found.teach(launcher, deciders)
        found.launch(arguments, geometry, queue, lend=not (device is None and stream is None))

    def _make_plan(self, variant: _Variant) -> plan.Plan:
        if variant in self._unsupported:
            raise UnsupportedError(self._unsupported[variant])
        device, deduced = variant
        backend = device._backend
        try:
            build = self.build(backend.compiler, dict(deduced))
            build.check_supported(backend.spec)
        except UnsupportedError as error:
            self._unsupported[variant] = str(error)  # first_of asks again on every call
            raise
        loaded = self._code.modules.load(backend, build.built, build.document.outline.variables)
        mirror = loaded.mirror_for(build.name, build.document.outline.variables_for(build.declaration.name))
        created = plan.Plan(build.name, device, build.kernel, loaded, mirror, self._selection.scalars)
        return self._plans.setdefault(variant, created)

    def _deduce(self, device: devices.Device, arguments: Sequence[object]) -> tuple[dict[str, str], dict[int, int]]:
        """The open type parameters, and the dtype at each position that decided one."""
        if device not in self._deducible:
            declaration = self._code.document(device._backend.compiler).find(self._selection.name)
            self._deducible[device] = specialization.deducible(self._selection, declaration)
        deduced, deciders = {}, {}
        for name, positions in self._deducible[device].items():
            if positions[-1] >= len(arguments):
                raise plan.count_error(self.name, self.signature, len(arguments))
            for position in positions:
                if (code := self._dtype_at(position, arguments[position])) is not None:
                    deduced[name], deciders[position] = dtypes.CXX_TYPES[dtypes.name_of(code)], code
                    break
        return deduced, deciders

    def _dtype_at(self, position: int, value: object) -> int | None:
        """None for an argument that has no type to go by."""
        if value is None or isinstance(value, Pointer):
            return None
        try:
            view: View = value._host if isinstance(value, Constant) else interop.view_of(value)
            if (name := dtypes.name_of(view._code)) not in dtypes.CXX_TYPES:
                raise ArgumentError(f"no C++ type follows from {name}; give it with .specialize()")
        except ArgumentError as error:
            parameter = self.signature[position]
            raise refusals.argument_error(self.name, parameter.name, parameter.type, error) from None
        return view._code


def _device_for(arguments: Sequence[object], stream: object) -> devices.Device:
    """That of the first array on a GPU, else the stream's, else the host if any array is there."""
    on_host = False
    for argument in arguments:
        for value in structs.nested_values(argument):
            found = plan.device_of(value)
            if found and found._backend.key != base.CPU_KEY:
                return found
            on_host |= found is not None or interop.is_array(value)
    if stream is not None:
        return streams.device_of(stream)
    return devices.host() if on_host else devices.device_to_use(None)
