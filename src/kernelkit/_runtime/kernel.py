"""A kernel: lazy, specialisable and callable."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._lang import types
from kernelkit._lang.document import Document
from kernelkit._lang.unit import Unit
from kernelkit._runtime import (
    cache,
    devices,
    dtypes,
    interop,
    plan,
    specialization,
    streams,
    structs,
    targets,
)
from kernelkit._runtime.code import Code
from kernelkit._runtime.modules import Modules
from kernelkit._runtime.specialization import Selection
from kernelkit._runtime.wrappers import Constant
from kernelkit.errors import ArgumentError, CompileError, DeviceError, UnsupportedError

Extent = int | Sequence[int]
_RECENT_SPECIALIZATIONS = 256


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


class _Build(NamedTuple):
    document: Document
    unit: Unit
    built: cache.Built
    kernel: base.CompiledKernel
    name: str


def plain_kernels(document: Document) -> list[tuple[Any, str]]:
    """Those that a program's shared module holds."""
    return [
        (found[0], "") for found in document.definitions.values() if len(found) == 1 and not found[0].template
    ]


class Kernel(_native.Launcher):
    """Call it to launch it. Get one from `kk.kernel` or `kk.program`."""

    def __init__(self, code: Code, selection: Selection, modules: Modules, in_shared_module: bool) -> None:
        self._code, self._selection, self._modules = code, selection, modules
        self._in_shared_module = in_shared_module
        self._plans: dict[tuple[devices.Device, tuple[str, ...]], plan.Plan] = {}
        self._routed: set[tuple[object, ...]] = set()
        self._unsupported: dict[tuple[devices.Device, tuple[str, ...]], str] = {}
        self._deducible: dict[devices.Device, dict[str, list[int]]] = {}
        # A specialisation stays the same object while anybody holds it; the latest ones are held here.
        self._specialized: weakref.WeakValueDictionary[object, Kernel] = weakref.WeakValueDictionary()
        self._recent: dict[object, Kernel] = {}

    @property
    def devices(self) -> list[devices.Device]:
        """The devices present that take its language, best first."""
        return [
            each
            for each in devices.devices()
            if self._code.settings.language in each._backend.compiler.languages
        ]

    @cached_property
    def signature(self) -> types.Signature:
        """Its parameters, as the compiler sees them. An open template's are given as they are written."""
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
        *others, last = targets.compilers_for_signatures()
        for compiler in others:
            try:
                return self._signature_from(compiler)
            except (DeviceError, UnsupportedError):
                continue
        return self._signature_from(last)

    def _signature_from(self, compiler: base.Compiler) -> types.Signature:
        parameters = self._build(compiler, {}).kernel.parameters
        return plan.signature_of(
            [(n, types.parse_type(d)) for n, d in parameters if n not in self._selection.scalars]
        )

    def specialize(self, /, **values: Any) -> Kernel:
        """This kernel with template parameters, macros or scalar parameters fixed at compile time."""
        # By their reprs, since 1, 1.0 and True are equal, and so are 0.0 and -0.0.
        key = repr(sorted(values.items())) if len(values) > 1 else repr(values)
        if (known := self._recent.get(key)) is not None:
            return known
        if not values:
            return self
        if (known := self._specialized.get(key)) is None:
            selection, macros = specialization.extend(self._selection, self._code.document(), values)
            created = Kernel(self._code.with_macros(macros), selection, self._modules, False)
            known = self._specialized.setdefault(key, created)
        if len(self._recent) >= _RECENT_SPECIALIZATIONS:
            self._recent.pop(next(iter(list(self._recent))), None)
        return self._recent.setdefault(key, known)

    def compile(self, target: str | devices.Device | None = None) -> Compiled:
        """Compiles for a device, or for an architecture such as "sm_90", which needs no GPU."""
        compiler = targets.compiler_for(target)
        build = self._build(compiler, {})
        self._check_supported(build, compiler.target)
        kernel = build.kernel
        return Compiled(
            kernel.registers,
            kernel.shared_bytes,
            kernel.local_bytes,
            kernel.spill_bytes,
            kernel.max_threads,
            build.built.artifact.ptx,
            build.unit.text,
            build.built.from_cache,
        )

    def _build(self, compiler: base.Compiler, deduced: Mapping[str, str]) -> _Build:
        selection, options = self._selection, self._code.settings.options
        document = self._code.document(compiler)
        declaration = document.find(selection.name)
        arguments = specialization.template_arguments(selection, document, declaration, deduced)
        kernels = [(declaration, arguments)]
        if self._in_shared_module and not declaration.template:
            kernels = plain_kernels(document)
        *attempts, last = self._units(document, kernels)
        for unit in attempts:
            try:
                built = cache.build(compiler, unit, options)
                break
            except CompileError:
                continue
        else:
            unit, built = last, cache.build(compiler, last, options)
        kernel = built.artifact.kernels[kernels.index((declaration, arguments))]
        for name, description in kernel.parameters:
            if name in selection.scalars:
                plan.pack_fixed(
                    declaration.name, name, types.parse_type(description), selection.scalars[name]
                )
        return _Build(document, unit, built, kernel, declaration.name + arguments)

    def _units(self, document: Document, kernels: list[tuple[Any, str]]) -> Iterator[Unit]:
        """Not every fixed scalar can be `constexpr`: not a half, nor one that is passed by reference."""
        if not self._selection.scalars:
            yield document.unit(kernels)
            return
        for constant in (True, False):
            yield document.unit(
                kernels, specialization.scalar_edits(self._selection, document, kernels[0][0], constant)
            )

    def _check_supported(self, build: _Build, target: str) -> None:
        if build.kernel.unsupported:
            raise UnsupportedError(f"{build.name} cannot run on {target}: it uses {build.kernel.unsupported}")

    def _deduce(
        self, device: devices.Device, arguments: Sequence[object]
    ) -> tuple[dict[str, str], dict[int, int]]:
        """The open type parameters, and the dtype at each position that decided one."""
        if device not in self._deducible:
            declaration = self._code.document(device._backend.compiler).find(self._selection.name)
            self._deducible[device] = specialization.deducible(self._selection, declaration)
        deduced, deciders = {}, {}
        for name, positions in self._deducible[device].items():
            if len(arguments) != len(self.signature) and positions[-1] >= len(arguments):
                raise plan.count_error(self._label, self.signature, len(arguments))
            for position in positions:
                if (code := self._dtype_at(position, arguments[position])) is not None:
                    deduced[name], deciders[position] = dtypes.CXX_TYPES[dtypes.name_of(code)], code
                    break
            else:
                deciders[positions[0]] = -1
        return deduced, deciders

    def _dtype_at(self, position: int, value: object) -> int | None:
        """None for an argument that has no type to go by."""
        if value is None or (
            isinstance(value, _native.Buffer) and not isinstance(value, Constant | interop.View)
        ):
            return None
        try:
            code = (value._host if isinstance(value, Constant) else interop.view_of(value))._code
            if dtypes.name_of(code) not in dtypes.CXX_TYPES:
                raise ArgumentError(
                    f"no C++ type follows from {dtypes.name_of(code)}; give it with .specialize()"
                )
        except ArgumentError as error:
            parameter = self.signature[position]
            raise plan.refusals.argument_error(self._label, parameter.name, parameter.type, error) from None
        return code

    def _plan(self, device: devices.Device, arguments: Sequence[object]) -> plan.Plan:
        deduced, deciders = self._deduce(device, arguments)
        key = (device, tuple(f"{name}={text}" for name, text in deduced.items()))
        if key in self._unsupported:
            raise UnsupportedError(self._unsupported[key])
        if key not in self._plans:
            backend = device._backend
            try:
                build = self._build(backend.compiler, deduced)
                self._check_supported(build, backend.spec)
            except UnsupportedError as error:
                self._unsupported[key] = str(error)
                raise
            loaded = self._modules.load(backend, build.built, build.document.outline.variables)
            self._plans.setdefault(
                key, plan.Plan(build.name, device, build.kernel, loaded, self._selection.scalars)
            )
        found = self._plans[key]
        route = (key, *deciders.items())
        if found.is_flat and route not in self._routed and -1 not in deciders.values():
            self._routed.add(route)
            _native.add_route(self, found.native, list(deciders), list(deciders.values()))
        return found

    def _launch(
        self,
        /,
        *arguments: Any,
        grid: Extent | None = None,
        threads: Extent | None = None,
        block: Extent | None = None,
        shared: int | None = 0,
        cluster: Extent | None = None,
        stream: Any = None,
        device: str | devices.Device | None = None,
        **unknown: Any,
    ) -> None:
        """Every launch that the native call cannot finish alone."""
        if unknown:
            raise ArgumentError(
                f"{self._label}: a launch has no keyword {next(iter(unknown))!r}; kernel arguments are positional"
            )
        if cluster is not None:
            raise UnsupportedError(f"{self._label}: this release of kernelkit cannot launch clusters")
        chosen = devices.device(device) if device is not None else _device_for(arguments, stream)
        queue = None if stream is None else streams.queue_of(stream, chosen._backend)
        geometry = {"grid": grid, "threads": threads, "block": block, "shared": shared}
        self._plan(chosen, arguments).launch(
            arguments, geometry, queue, lend=not (device is None and stream is None)
        )

    if TYPE_CHECKING:
        __call__ = _launch

    @property
    def _label(self) -> str:
        return self._code.document().find(self._selection.name).name

    def __repr__(self) -> str:
        selection = self._selection
        fixed = {**selection.template_values, **selection.scalars}
        name = (
            selection.name
            or (next(iter(self._plans.values()), None)
            and next(iter(self._plans.values())).kernel)
        )
        values = "".join(f" {key}={value}" for key, value in fixed.items())
        return f"<kernelkit kernel {name or 'in ' + self._code.source.name}{values}>"


def _device_for(arguments: Sequence[object], stream: object) -> devices.Device:
    """That of the first array on a GPU, else the stream's, else the host if any array is there."""
    on_host = False
    for argument in arguments:
        for value in structs.nested_values(argument):
            found = plan.device_of(value)
            if found and found._backend.key != base.CPU_KEY:
                return found
            on_host |= found is not None or (interop.is_array(value))
    if stream is not None:
        return streams.device_of(stream)
    return devices.host() if on_host else devices.device()
