"""Which layers and versions of transformers are known, and which of their functions are replaced."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from kernelkit.errors import UnsupportedError
from kernelkit.integrations._transformers import stand_ins

# The stand-ins rely on private conventions, which change between minor versions.
_SERIES = ("5.26", "5.27")


class Family(NamedTuple):
    ops: tuple[str, ...]
    stand_ins: Mapping[str, Callable[..., Any]]  # by the global names that the layer's forward calls


_GATED_DELTA = Family(
    ("causal_conv", "gated_delta"),
    {
        "causal_conv1d_forward": stand_ins.convolve,
        "torch_chunk_gated_delta_rule": stand_ins.delta_rule,
        "torch_recurrent_gated_delta_rule": stand_ins.delta_rule,
    },
)
_MAMBA2 = Family(
    ("causal_conv", "mamba2_scan"),
    {"causal_conv1d_forward": stand_ins.convolve, "mamba2_scan_forward": stand_ins.selective_scan},
)
_FAMILIES = {
    (f"transformers.models.{model}.modeling_{model}", layer): family
    for model, layer, family in [
        ("qwen3_next", "Qwen3NextGatedDeltaNet", _GATED_DELTA),
        ("qwen3_5", "Qwen3_5GatedDeltaNet", _GATED_DELTA),
        ("qwen3_5_moe", "Qwen3_5MoeGatedDeltaNet", _GATED_DELTA),
        ("mamba2", "Mamba2Mixer", _MAMBA2),
        ("nemotron_h", "NemotronHMamba2Mixer", _MAMBA2),
    ]
}


def check_version() -> None:
    version = str(getattr(sys.modules.get("transformers"), "__version__", "of unknown version"))
    series, _, release = version.rpartition(".")
    if series not in _SERIES or not release.isdigit():
        raise UnsupportedError(f"transformers {version} is not supported, only the releases of {' and '.join(_SERIES)}")


def family_of(layer: Any) -> Family | None:
    for kind in type(layer).__mro__:
        if family := _FAMILIES.get((kind.__module__, kind.__name__)):
            return family
    return None


def ops_of(layer: Any) -> tuple[str, ...]:
    family = family_of(layer)
    return family.ops if family else ()


def layers_of(model: Any) -> dict[str, Any]:
    """The known layers, by name. There is at least one."""
    layers = {name: layer for name, layer in model.named_modules() if family_of(layer)}
    if not layers:
        remote = any(type(layer).__module__.startswith("transformers_modules.") for layer in model.modules())
        raise UnsupportedError(
            f"{type(model).__name__} has no recurrent layer of transformers' Qwen3-Next, Qwen3.5, Mamba2 or Nemotron-H"
            + ("; its code came with the checkpoint, so load it without trust_remote_code" if remote else "")
        )
    return layers
