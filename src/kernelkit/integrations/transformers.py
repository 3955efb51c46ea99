"""Puts the recurrent ops into a loaded model of Hugging Face's transformers."""

from __future__ import annotations

import sys
from typing import Any

from kernelkit.errors import ArgumentError, UnsupportedError
from kernelkit.integrations._transformers import families, forwards

__all__ = ["Patch", "patch"]


class Patch:
    """What `patch` did. `replaced` maps each layer's name to the names of the ops that now run in it."""

    def __init__(self, layers: dict[str, Any]) -> None:
        self._layers = list(layers.values())
        self.replaced = {name: families.ops_of(layer) for name, layer in layers.items()}

    def undo(self) -> None:
        """Gives the layers their own code back, and empties `replaced`. A second call does nothing."""
        for layer in self._layers:
            forwards.remove(layer)
        self._layers, self.replaced = [], {}

    def __repr__(self) -> str:
        lines = [f"{name or '(the model)'}: {', '.join(ops)}" for name, ops in self.replaced.items()]
        return "\n".join(lines) or "nothing is replaced"


def patch(model: Any) -> Patch:
    """Makes the Gated DeltaNet and Mamba-2 layers of this one model use `kernelkit.ops` while gradients are off.

    It takes Qwen3-Next, Qwen3.5, Mamba2 and Nemotron-H. Another model, or a version of transformers that is not known
    to work, is an `UnsupportedError`, and nothing is changed.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise ArgumentError(f"patch: model must be a torch.nn.Module, not {type(model).__name__}")
    try:
        if "transformers" in sys.modules:
            families.check_version()  # first, since another version may name its layers otherwise
        layers = families.layers_of(model)
        prepared = [forwards.prepare(name, layer) for name, layer in layers.items()]
    except UnsupportedError as error:
        raise UnsupportedError(f"patch: {error}. Nothing was changed") from None
    for forward in prepared:
        forward.install()
    return Patch(layers)
