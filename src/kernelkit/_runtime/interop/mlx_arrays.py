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
        array = mx.zeros(shape, dtype)
        mx.eval(array)
        return self.fresh(array)


def create() -> Adapter:
    return MlxAdapter()
