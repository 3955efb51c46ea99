"""Compares kernelkit's own indices and layouts with those of Apple's compiler."""

from __future__ import annotations

from kernelkit._backends import base
from kernelkit._backends.metal.compiler import MetalCompiler, Recipe


def disagreements(compiler: MetalCompiler, artifact: base.Artifact) -> list[str] | None:
    """None if PyObjC does not give Metal's reflection."""
    bindings = compiler.reflect(artifact)
    if bindings is None:
        return None
    theirs, native = {binding.name: binding for binding in bindings}, Recipe.of(*artifact.kernels).native
    found = []
    for buffer, (name, description) in zip(native.buffers, native.parameters, strict=False):
        if buffer.is_absent:
            continue
        if name not in theirs:
            found.append(f"Metal knows no buffer {name}")
            continue
        binding, data = theirs[name], description.get("pointee", description)
        pairs = {
            f"the index of {name}": (buffer.number, binding.number),
            f"the size of {name}": (data["size"], binding.size),
            f"the alignment of {name}": (data["align"], binding.align),
        }
        for field, offset, _ in data.get("fields", ()):
            pairs[f"the offset of {name}.{field}"] = offset, binding.offsets.get(field, -1)
        found += [
            f"{what} is {ours} here and {apple} to Metal" for what, (ours, apple) in pairs.items() if ours != apple
        ]
    return found
