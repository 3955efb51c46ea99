"""Decides how one compiled kernel's arguments are checked and packed; the native launcher repeats it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._lang import types
from kernelkit._lang.sizes import align_up
from kernelkit._runtime import elements, interop, refusals, scope, structs
from kernelkit._runtime.devices import Device
from kernelkit._runtime.lending import Loan
from kernelkit._runtime.modules import LoadedModule
from kernelkit._runtime.recipe import Build
from kernelkit._runtime.view import View
from kernelkit._runtime.wrappers import Constant, Pointer, constant
from kernelkit.errors import ArgumentError, LaunchError, UnsupportedError

Parameters = list[tuple[str, types.Type]]
_SLOT_KINDS = {
    "bool": "boolean",
    "int": "signed_integer",
    "uint": "unsigned_integer",
    "float": "floating",
    "bfloat": "bfloat",
}


def _slot_kind(type_: types.Type) -> _native.SlotKind:
    if isinstance(type_, types.Scalar) and not structs.is_raw(type_):
        return _native.SlotKind[_SLOT_KINDS[type_.element.rstrip("0123456789")]]
    if isinstance(type_, types.TensorMap):
        return _native.SlotKind.tensor_map
    return _native.SlotKind.pointer if isinstance(type_, types.Pointer) else _native.SlotKind.raw


def _slot(leaf: structs.Leaf) -> _native.Slot:
    type_, kind = leaf.type, _slot_kind(leaf.type)
    if not isinstance(type_, types.Pointer):
        return _native.Slot(kind, leaf.position, type_.size, False, 1, 1, None, False)
    pointee = type_.pointee
    accepts = partial(elements.accepts, pointee)
    is_padded = isinstance(pointee, types.Struct) and pointee.is_padded_vector
    sizes = pointee.align, pointee.size or 1
    return _native.Slot(kind, leaf.position, type_.size, type_.writable, *sizes, accepts, is_padded)


def pack_fixed(kernel: str, name: str, type_: types.Type, value: object) -> bytes:
    if not isinstance(type_, types.Scalar) or structs.is_raw(type_):
        raise refusals.argument_error(kernel, name, type_, "only a scalar parameter can be fixed")
    try:
        return _native.pack_scalar(_slot_kind(type_), type_.size, value)
    except _native.Refusal as refusal:
        raise refusals.argument_error(
            kernel, name, type_, refusals.number_problem(refusal.args[0], type_, value)
        ) from None


def _may_write(type_: types.Type) -> bool:
    """A tensor map's type does not say whether the kernel loads or stores through it."""
    return isinstance(type_, types.TensorMap) or (isinstance(type_, types.Pointer) and type_.writable)


def signature_of(parameters: Parameters) -> types.Signature:
    def writable(type_: types.Type) -> bool:
        return any(_may_write(leaf.type) for leaf in structs.leaves_of(type_, "", 0))

    return types.Signature(types.Parameter(name, str(type_), writable(type_)) for name, type_ in parameters)


def count_error(kernel: str, signature: types.Signature, count: int) -> ArgumentError:
    missing = ", ".join(parameter.name for parameter in signature[count:])
    plural = "s" * (len(signature) != 1)
    return ArgumentError(
        f"{kernel}{signature!r} takes {len(signature)} argument{plural}, got {count}"
        + f"; missing {missing}" * bool(missing)
    )


class Plan:
    def __init__(
        self,
        build: Build,
        device: Device,
        loaded: LoadedModule,
        fixed: Mapping[str, object],
        make_careful: Callable[[], Plan],
    ) -> None:
        """`make_careful` gives the plan for arguments that overlap, should this one's code assume that none do."""
        kernel, compiled, metal = build.name, build.kernel, build.unit.metal
        mirror = loaded.mirror_for(kernel, build.used_variables)
        self.cache_key = build.built.key
        self._make_careful, self._references = make_careful, build.references
        self.kernel, self.device, self._loaded, self._mirror = kernel, device, loaded, mirror
        self.parameters: Parameters = []
        self._leaves: list[structs.Leaf] = []
        packed, offsets = bytearray(), []
        for name, description in compiled.parameters:
            type_ = types.parse_type(description)
            offsets.append(align_up(len(packed), type_.align))
            packed += bytes(offsets[-1] - len(packed))
            packed += pack_fixed(kernel, name, type_, fixed[name]) if name in fixed else bytes(type_.size)
            if name not in fixed and name not in build.unlisted:
                self.parameters.append((name, type_))
                self._leaves += structs.leaves_of(type_, name, offsets[-1])
        for leaf in self._leaves:
            if isinstance(leaf.type, types.Reference):
                raise UnsupportedError(f"{kernel}: {leaf.path} is a reference; take a value or a pointer instead")
        self._is_flat = not any(
            isinstance(type_, types.Struct | types.FixedArray) or structs.is_raw(type_) for _, type_ in self.parameters
        )
        self._pointers = [n for n, leaf in enumerate(self._leaves) if isinstance(leaf.type, types.Pointer)]
        self._maps = [n for n, leaf in enumerate(self._leaves) if isinstance(leaf.type, types.TensorMap)]
        backend = device._backend
        self._has_tensor_maps = "tensor_maps" in backend.features
        self._function = function = loaded.module.function(compiled, kernel)
        self._parameter_bytes = len(packed)
        self.native = _native.Plan(
            kernel,
            backend.site,
            function.native,
            [_slot(leaf) for leaf in self._leaves],
            bytes(packed),
            offsets,
            [min(limit, metal.most_groups) if metal else limit for limit in backend.limits.max_grid],
            backend.limits.max_block,
            function.max_threads,
            function.max_dynamic_shared_bytes,
        )
        if clusters := function.clusters:
            self.native.set_clusters(clusters.most_blocks, clusters.are_required, clusters.declared)
        loaded.attach_variables(self.native, mirror)
        if metal:
            self.native.set_dispatch(offsets[-len(metal.hidden_parameters)], metal.threadgroups, metal.most_threads)
            self.native.assumes_no_overlap = metal.assumes_no_overlap

    def teach(self, launcher: _native.Launcher, deciders: Mapping[int, int]) -> None:
        """Lets `launcher` run this plan alone, when the arguments at these positions have these dtypes."""
        if self._mirror.written or any(structs.is_raw(leaf.type) for leaf in self._leaves):
            return
        paths = [leaf.path for leaf in self._leaves]
        slots = [paths.index(self.parameters[position][0]) for position in deciders]
        nesting = None if self._is_flat else [structs.nesting_of(type_) for _, type_ in self.parameters]
        _native.add_route(launcher, self.native, slots, list(deciders.values()), nesting)

    def _error(self, slot: int, problem: object) -> ArgumentError:
        leaf = self._leaves[slot]
        return refusals.argument_error(self.kernel, leaf.path, leaf.type, problem)

    def _flatten(self, arguments: Sequence[object]) -> list[Any]:
        if len(arguments) != len(self.parameters):
            raise count_error(self.kernel, signature_of(self.parameters), len(arguments))
        if self._is_flat and not self._maps:
            return list(arguments)
        flat: list[object] = []
        for (name, type_), value in zip(self.parameters, arguments, strict=True):
            try:
                structs.flatten(type_, value, flat)
            except structs.FieldError as error:
                raise refusals.argument_error(self.kernel, name + error.path, error.type, error) from None
        self._check_maps(flat)
        return flat

    @property
    def _place(self) -> str:
        """Where it runs, for messages."""
        return str(self.device)

    def _check_maps(self, values: list[Any]) -> None:
        for slot in self._maps:
            if not isinstance(values[slot], _native.TensorMap):
                continue
            if not self._has_tensor_maps:
                path = self._leaves[slot].path
                raise UnsupportedError(
                    f"{self.kernel} cannot run on {self._place}, which has no tensor maps ({path!r})"
                )
            if (home := device_of(values[slot])) not in (None, self.device):
                raise self._error(slot, f"its array is on the device {home}, but the launch is on {self.device}")

    def _stored(self, slot: int, value: object) -> object:
        """A number or a struct in memory of its own, for `const device T&`."""
        path, pointer, _ = self._leaves[slot]
        assert isinstance(pointer, types.Pointer)
        data, flat = np.zeros(pointer.pointee.size, np.uint8), list[object]()
        try:
            structs.flatten(pointer.pointee, value, flat)
        except structs.FieldError as error:
            raise refusals.argument_error(self.kernel, path + error.path, error.type, error) from None
        for leaf, item in zip(structs.leaves_of(pointer.pointee, path, 0), flat, strict=True):
            if isinstance(leaf.type, types.Pointer):
                raise refusals.argument_error(
                    self.kernel, leaf.path, leaf.type, "it takes a pointer only in constant memory"
                )
            packed = item if isinstance(item, bytes) else pack_fixed(self.kernel, leaf.path, leaf.type, item)
            data[leaf.position : leaf.position + len(packed)] = np.frombuffer(packed, np.uint8)
        with scope.outside(streams_too=True):
            return constant(np.frombuffer(data, elements.as_dtype(pointer.pointee)))

    def _lower_pointers(self, values: list[Any], lend: bool) -> dict[int, View]:
        """Replaces arrays by views, and returns those that have to be lent."""
        lent = {}
        for slot in self._pointers:
            value = values[slot]
            if self._leaves[slot].path in self._references and _is_value(value):
                value = self._stored(slot, value)
            try:
                if isinstance(value, Constant):
                    value = value._on(self.device)
                elif isinstance(value, Pointer):
                    value = value._as_view() or value
                elif interop.is_array(value):
                    value = interop.view_of(value)
            except ArgumentError as error:
                raise self._error(slot, error) from error.__cause__
            values[slot] = value
            for name, variable in self._mirror.written.items():
                if isinstance(value, View) and value._place.allocation is variable.home:
                    raise self._error(
                        slot, f"this instance works on a copy of {name}, and so cannot take it as an argument too"
                    )
            if not isinstance(value, View | Pointer) or value._device in (None, self.device):
                continue
            if not (lend and isinstance(value, View) and value._on_host):
                raise self._error(slot, self._elsewhere(value, values, lend))
            lent[slot] = value
        return lent

    def _elsewhere(self, value: View | Pointer, values: list[Any], chosen: bool) -> str:
        here = (slot for slot in self._pointers if device_of(values[slot]) is self.device)
        other = None if chosen else next(here, None)
        why = (
            f"the launch is on {self.device}" if other is None else f"{self._leaves[other].path!r} is on {self.device}"
        )
        lendable = isinstance(value, View) and value._on_host
        return f"it is on the device {value._device}, but {why}; move it" + ", or lend it by passing device=" * lendable

    def launch(
        self, arguments: Sequence[object], geometry: dict[str, Any], queue: base.Queue | None, lend: bool
    ) -> None:
        values = self._flatten(arguments)
        if not (lent := self._lower_pointers(values, lend)):
            return self._run(values, geometry, queue)
        backend = self.device._backend
        resident = (v for slot, v in enumerate(values) if isinstance(v, View) and slot not in lent)
        adapter = next(filter(None, map(interop.adapter_of, resident)), None)
        stream = queue or scope.queue_on(self.device)
        copier = stream or (adapter.current_queue(backend) if adapter else backend.default_queue)
        if scope.recorder() or copier.capturing:
            raise LaunchError(f"{self.kernel}: host arrays cannot be lent while a graph is being captured")
        written = [slot for slot, view in lent.items() if self._writes(slot) and not view._flags & _native.ONLY_READ]
        loan = Loan(self.device, copier, lent, written, on_stream=stream is not None)
        self._run([loan.twins.get(slot, value) for slot, value in enumerate(values)], geometry, queue)
        return loan.bring_back()

    def written(self, arguments: Sequence[object]) -> dict[str, View | Pointer]:
        """The memory that a launch with these arguments may write, by parameter."""
        values = self._flatten(arguments)
        self._lower_pointers(values, lend=True)
        for slot in self._maps:
            if isinstance(values[slot], _native.TensorMap):
                values[slot] = interop.view_of(values[slot]._array)
        return {
            self._leaves[slot].path: value
            for slot, value in enumerate(values)
            if self._writes(slot)
            and (isinstance(value, Pointer) or (isinstance(value, View) and not value._flags & _native.ONLY_READ))
        }

    def _writes(self, slot: int) -> bool:
        return _may_write(self._leaves[slot].type)

    def _run(
        self, values: list[Any], geometry: dict[str, Any], queue: base.Queue | None, may_widen: bool = True
    ) -> None:
        try:
            with self._mirror.lock:
                sizes = geometry["grid"], geometry["threads"], geometry["block"], geometry["shared"]
                return self.native.run(values, *sizes, geometry["cluster"], queue)
        except _native.Refusal as refusal:
            details = refusal.args
        if details[0] == "overlap":
            self.native.set_careful(self._make_careful().native)
            return self._run(values, geometry, queue)
        if details[0] == "cluster size" and may_widen and (clusters := self._function.clusters):
            self.native.set_clusters(clusters.widen(), clusters.are_required, clusters.declared)
            return self._run(values, geometry, queue, may_widen=False)
        if details[0] == "capture" and (recorder := scope.recorder()):
            raise LaunchError(f"{self.kernel} would run on {self.device}, but {recorder.device} is being captured")
        if error := refusals.geometry_error(self.kernel, details, self._place, geometry):
            raise error
        reason, slot = details[:2]
        type_ = self._leaves[slot].type
        if isinstance(type_, types.Pointer):
            raise self._error(slot, refusals.array_problem(reason, type_, values[slot]))
        if isinstance(type_, types.TensorMap):
            raise self._error(slot, refusals.tensor_map_problem(reason))
        assert isinstance(type_, types.Scalar)
        raise self._error(slot, refusals.number_problem(reason, type_, values[slot]))


def _is_value(argument: object) -> bool:
    return not (argument is None or isinstance(argument, Constant | Pointer) or interop.is_array(argument))


def device_of(value: object) -> Device | None:
    """Of an array. None for anything else, and for an array that will be refused by name later."""
    if isinstance(value, Pointer):
        return value._device
    if isinstance(value, _native.TensorMap):
        value = value._array
    try:
        return interop.view_of(value)._device if interop.is_array(value) else None
    except ArgumentError:
        return None
