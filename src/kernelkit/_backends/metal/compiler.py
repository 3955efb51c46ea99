"""Metal source to a pipeline, by Apple's compiler.

A library that was compiled from source cannot be saved, so an artifact is the source. The system caches the rest.
"""

from __future__ import annotations

import platform
from functools import lru_cache
from typing import NamedTuple

from kernelkit._backends import base
from kernelkit._backends.metal import api, constants
from kernelkit._lang.diagnostics import compile_error
from kernelkit._lang.metal.apple import Native
from kernelkit._lang.metal.descriptions import holds_pointer
from kernelkit._lang.unit import Unit
from kernelkit.errors import CompileError

_NAME = "Apple's compiler"
_RECENT_LIBRARIES, _RECENT_PIPELINES = 8, 32


class Recipe(NamedTuple):
    """What builds a kernel's pipeline from the source, and binds its arguments."""

    native: Native
    fast_math: bool

    @classmethod
    def of(cls, kernel: base.CompiledKernel) -> Recipe:
        return cls(Native.from_json(kernel.details[0]), kernel.details[1])


def _pointer_problem(native: Native) -> str | None:
    for buffer, (name, description) in zip(native.buffers, native.parameters, strict=False):
        if not buffer.is_absent and holds_pointer(description.get("pointee", description)):
            return f"a pointer inside the argument {name}, and Metal binds only buffers; make it a parameter of its own"
    return None


class MetalCompiler(base.Compiler):
    languages = ("metal",)
    target = "metal"

    def __init__(self, gpu: api.Gpu) -> None:
        self._gpu = gpu
        major, minor = self._language = divmod(gpu.language_version, 1 << 16)
        self.macros = {
            "__METAL__": "1",
            "__METAL_MACOS__": "1",
            "__METAL_VERSION__": f"{major}{minor}0",
            "__cplusplus": "201402L",
            **({"__HAVE_BFLOAT__": "1"} if self._language >= (3, 1) else {}),
        }
        # The kernels of one source share a library, and a load soon follows a compile.
        self._library = lru_cache(_RECENT_LIBRARIES)(gpu.compile)
        self._pipeline = lru_cache(_RECENT_PIPELINES)(self._build_pipeline)

    def version(self) -> str:
        return "Metal {}.{}".format(*self._language)

    def own_flags(self, options: base.Options) -> tuple[str, ...]:
        return ()

    def identity(self, unit: Unit) -> object:
        """The compiler is a part of the system, and a pipeline's limits depend on the GPU."""
        return self.target, self._gpu.name, self._language, platform.version()

    def _function(
        self, text: str, fast_math: bool, name: str, values: tuple[api.Constant, ...] | None = None
    ) -> api.Object:
        return self._gpu.function(self._library(text, fast_math), name, values)

    def _build_pipeline(
        self, text: str, fast_math: bool, name: str, values: tuple[api.Constant, ...] | None
    ) -> api.Pipeline:
        return self._gpu.pipeline(self._function(text, fast_math, name, values))

    @staticmethod
    def _choice(recipe: Recipe) -> tuple[bool, str, tuple[api.Constant, ...] | None]:
        given = recipe.native.constants
        return recipe.fast_math, recipe.native.function, None if given is None else tuple(map(constants.encode, given))

    def compile(self, unit: Unit, options: base.Options) -> base.Artifact:
        assert unit.metal is not None
        recipe = Recipe(Native.from_json(unit.metal.native), options.fast_math)
        native, threads, shared_bytes = recipe.native, self._gpu.max_group[0], 0
        try:
            if unit.metal.unset_constants:  # there can be no pipeline yet
                self._function(unit.text, options.fast_math, native.function)
            else:
                pipeline = self._pipeline(unit.text, *self._choice(recipe))
                threads, shared_bytes = pipeline.max_threads, pipeline.static_threadgroup_bytes
        except api.Refused as refusal:
            raise compile_error(str(refusal), unit, _NAME) from None
        kernel = base.CompiledKernel(
            native.function,
            native.parameters,
            threads,
            shared_bytes,
            unsupported=_pointer_problem(native),
            details=recipe,
        )
        return base.Artifact(unit.text.encode(), [kernel], {})

    def load(self, text: str, kernel: base.CompiledKernel, name: str) -> api.Pipeline:
        self._gpu.check_process()
        try:
            return self._pipeline(text, *self._choice(Recipe.of(kernel)))
        except api.Refused as refusal:
            raise CompileError(f"{_NAME} cannot compile {name}:\n{refusal}") from None

    def reflect(self, artifact: base.Artifact) -> list[api.Binding] | None:
        """The buffer parameters of its kernel, as Apple's compiler sees them. None if that cannot be had."""
        return self._gpu.reflect(self._function(artifact.binary.decode(), *self._choice(Recipe.of(*artifact.kernels))))
