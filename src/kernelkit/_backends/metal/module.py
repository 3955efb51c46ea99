"""A kernel's pipeline, and where each of its packed parameters is bound."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._backends.metal import api
from kernelkit._backends.metal.compiler import MetalCompiler, Recipe
from kernelkit._lang.sizes import align_up
from kernelkit.errors import UnsupportedError

_THREADGROUP_ALIGNMENT = 16


class Slot(NamedTuple):
    number: int  # of `[[buffer(n)]]`
    position: int  # in the parameter bytes
    size: int
    is_pointer: bool
    is_constant: bool  # in the constant address space


class MetalFunction:
    def __init__(self, name: str, pipeline: api.Pipeline, kernel: base.CompiledKernel, room: int) -> None:
        """`room` is the threadgroup memory that is left for arguments."""
        self.name, self.pipeline, self._room = name, pipeline, room
        native = Recipe.of(kernel).native
        positions, end = [], 0
        for _, description in kernel.parameters:
            positions.append(align_up(end, description["align"]))
            end = positions[-1] + description["size"]
        self._names = {position: name for position, (name, _) in zip(positions, kernel.parameters, strict=True)}
        self.slots = [
            Slot(buffer.number, position, description["size"], "pointee" in description, buffer.is_constant)
            for buffer, position, (_, description) in zip(native.buffers, positions, kernel.parameters, strict=False)
            if not buffer.is_absent
        ]
        ends = positions[len(positions) - len(native.threadgroups) :]
        self._threadgroups = dict(zip(native.threadgroups, ends, strict=True))

    def name_at(self, position: int) -> str:
        return self._names[position]

    def threadgroup_lengths(self, parameters: bytes) -> list[tuple[int, int]]:
        ends = [0, *(int.from_bytes(parameters[at : at + 4], "little") for at in self._threadgroups.values())]
        lengths, spare = [], self._room - ends[-1]
        for index, (start, end) in zip(self._threadgroups, pairwise(ends), strict=True):
            # To Metal's validation, a length of 0 is a missing argument.
            extra = _THREADGROUP_ALIGNMENT if start == end and spare > 0 else 0
            lengths.append((index, end - start + extra))
            spare -= extra
        return lengths


class MetalModule(base.Module):
    def __init__(self, compiler: MetalCompiler, artifact: base.Artifact, limits: base.Limits) -> None:
        self._compiler, self._text, self._limits = compiler, artifact.binary.decode(), limits

    def function(self, kernel: base.CompiledKernel, name: str) -> base.Function:
        pipeline = self._compiler.load(self._text, kernel, name)
        room = max(self._limits.max_shared_bytes - pipeline.static_threadgroup_bytes, 0)
        room -= room % _THREADGROUP_ALIGNMENT
        return base.Function(_native.Function(MetalFunction(name, pipeline, kernel, room)), pipeline.max_threads, room)

    def variable(self, variable: base.CompiledVariable) -> base.Allocation:
        raise UnsupportedError("the host cannot reach the variables of Metal source")
