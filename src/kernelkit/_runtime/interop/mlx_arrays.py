from __future__ import annotations

import sys
from typing import Any

from kernelkit._runtime import dtypes
from kernelkit._runtime.interop.adapter import Adapter
from kernelkit._runtime.interop.dlpack_arrays import ImmutableAdapter
from kernelkit.errors import ArgumentError

mx: Any = sys.modules["mlx.core"]


class MlxAdapter(ImmutableAdapter):
    def create(self, like: Any, shape: tuple[int, ...], code: int, zeroed: bool) -> Any:
        name = dtypes.name_of(code)
        dtype = getattr(mx, "bool_" if name == "bool" else name, None)
        if dtype is None:
            raise ArgumentError(f"MLX has no dtype {name}")
        try:
            array = mx.zeros(shape, dtype)
        except ValueError as error:  # float64, on a GPU
            raise ArgumentError(f"MLX cannot make this array: {error}") from None
        mx.eval(array)
        return self.fresh(array)

    def wait_for(self, array: Any, writes: bool) -> None:
        # Exporting has evaluated it, but MLX may still be reading it.
        if writes:
            mx.synchronize()


def create() -> Adapter:
    return MlxAdapter()
