"""MLX's `mx.fast.metal_kernel`, for arrays of any library, on any device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from kernelkit._runtime.creation import DeviceSpec
from kernelkit.integrations._mlx.definition import read_definition
from kernelkit.integrations._mlx.kernel import MetalKernel

__all__ = ["metal_kernel"]


def metal_kernel(
    name: str,
    input_names: Sequence[str],
    output_names: Sequence[str],
    source: str,
    header: str = "",
    ensure_row_contiguous: bool = True,
    atomic_outputs: bool = False,
    compile_options: Mapping[str, str] | None = None,
    *,
    device: DeviceSpec = None,
) -> MetalKernel:
    """A kernel whose body is the Metal text `source`, and whose signature is generated for each call's arguments.

    Call it with `inputs`, `output_shapes`, `output_dtypes`, `grid` and `threadgroup`. It runs where the inputs are,
    or on `device`, and returns a list of new arrays of the first array's library, on that array's device.
    """
    definition = read_definition(
        name, input_names, output_names, source, header, ensure_row_contiguous, atomic_outputs, compile_options
    )
    return MetalKernel(definition, device)
