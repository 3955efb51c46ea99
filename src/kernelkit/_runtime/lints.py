"""The `lints` option: findings in NVIDIA's code for a kernel, as warnings or errors."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Mapping

from kernelkit._backends import base
from kernelkit._lang import ptx
from kernelkit._runtime import targets
from kernelkit._runtime.recipe import Build, Recipe
from kernelkit.errors import CompileError, Error

_STAND_IN = "sm_90a"


def _finding(lint: str, build: Build) -> str | None:
    kernel = build.kernel
    if lint == "spills":
        return f"spills {kernel.spill_bytes} bytes of registers" if kernel.spill_bytes else None
    if lint == "local_memory":
        return f"uses {kernel.local_bytes} bytes of local memory" if kernel.local_bytes else None
    instruction = ptx.double_instruction(ptx.routines(build.built.artifact.ptx or ""), kernel.symbol)
    return instruction and f"computes in double precision ({instruction})"


def check(recipe: Recipe, compiler: base.Compiler, deduced: Mapping[str, str], build: Build) -> None:
    """A target without such figures is judged by sm_90's, so that a CI without a GPU finds the same."""
    if not (levels := recipe.code.settings.lints):
        return
    if build.built.artifact.ptx is None:
        try:
            build = recipe.build(compiler := targets.compiler_for(_STAND_IN), deduced)
        except Error as error:
            return logging.getLogger("kernelkit").warning("the lints of %s are not checked: %s", build.name, error)
    errors = []
    for lint, level in levels.items():
        if finding := _finding(lint, build):
            message = f"{build.name} {finding} on {compiler.target} [lint: {lint}]"
            errors += [message] * (level == "error")
            if level == "warn":
                warnings.warn(message, RuntimeWarning, stacklevel=4)
    if errors:
        raise CompileError("\n".join(errors), file=recipe.code.source.name)
    return None
