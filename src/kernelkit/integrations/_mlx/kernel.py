"""What `metal_kernel` returns."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

from kernelkit import errors
from kernelkit._runtime.creation import DeviceSpec
from kernelkit._runtime.lazy_numpy import np
from kernelkit.integrations._mlx.call import Call
from kernelkit.integrations._mlx.definition import Definition
from kernelkit.integrations._mlx.errors import ArgumentError, LaunchError, UnsupportedError
from kernelkit.integrations._mlx.libraries import MLX, library_of
from kernelkit.integrations._mlx.runner import runner_for

_AS_MLX_RAISES = {
    errors.ArgumentError: ArgumentError,
    errors.LaunchError: LaunchError,
    errors.UnsupportedError: UnsupportedError,
}


@cache
def _mlx_calls() -> Any:
    return importlib.import_module("kernelkit.integrations._mlx.mlx_calls")


def _check_count(argument: str, values: Any, names: tuple[str, ...]) -> None:
    if not isinstance(values, (list, tuple)):
        raise ArgumentError(f"{argument} takes a list, not {type(values).__name__}")
    if len(values) != len(names):
        raise ArgumentError(f"{argument} must have size {len(names)}, for {list(names)}, but has size {len(values)}")


class MetalKernel:
    def __init__(self, definition: Definition, device: DeviceSpec) -> None:
        self._definition, self._runner, self._device = definition, runner_for(definition), device

    def __call__(
        self,
        *,
        inputs: Sequence[Any],
        output_shapes: Sequence[Sequence[int]],
        output_dtypes: Sequence[Any],
        grid: Sequence[int],
        threadgroup: Sequence[int],
        template: Sequence[tuple[str, Any]] | None = None,
        init_value: float | None = None,
        verbose: bool = False,
        stream: Any = None,
        device: DeviceSpec = None,
    ) -> list[Any]:
        """Runs exactly `grid` threads, and returns the outputs, which start uninitialised or as `init_value`."""
        definition, device = self._definition, self._device if device is None else device
        call = Call(
            inputs, output_shapes, output_dtypes, grid, threadgroup, template, init_value, verbose, stream, device
        )
        try:
            _check_count("inputs", inputs, definition.input_names)
            _check_count("output_shapes", output_shapes, definition.output_names)
            _check_count("output_dtypes", output_dtypes, definition.output_names)
            for first in inputs:
                if library := library_of(type(first)):
                    break
            else:
                first = _stand_in(output_dtypes[0])
                library = library_of(type(first))
                assert library is not None
            if library is MLX:
                return list(_mlx_calls().run(self._runner, call, first))
            return self._runner.run(call, library, first)
        except (errors.ArgumentError, errors.LaunchError, errors.UnsupportedError) as error:
            kind = next(theirs for ours, theirs in _AS_MLX_RAISES.items() if isinstance(error, ours))
            raise kind(f"metal_kernel {definition.name!r}: {error}") from error.__cause__

    def __reduce__(self) -> tuple[Any, ...]:
        return MetalKernel, (self._definition, self._device)

    def __deepcopy__(self, memo: object) -> MetalKernel:
        return self

    def __repr__(self) -> str:
        return f"<kernelkit metal_kernel {self._definition.name}>"


def _stand_in(dtype: object) -> Any:
    """For outputs to follow when no input is an array: an array on the host, of the dtype's library."""
    module = type(dtype).__module__
    if module.startswith("mlx."):
        return sys.modules["mlx.core"].array(0)
    return sys.modules["torch"].empty(0, device="cpu") if module == "torch" else np.empty(0)
