from __future__ import annotations

import sys
from typing import Any

from kernelkit._runtime import dtypes
from kernelkit._runtime.interop.adapter import Adapter
from kernelkit._runtime.interop.dlpack_arrays import ImmutableAdapter
from kernelkit._runtime.view import View
from kernelkit.errors import ArgumentError, OutOfMemoryError, UnsupportedError

jax: Any = sys.modules["jax"]


def _refuse_tracer(array: Any) -> None:
    if isinstance(array, jax.core.Tracer):
        raise UnsupportedError(
            "a launch cannot be traced by JAX; wrap its function in kernelkit.integrations.jax.op, "
            "or call it outside jit, grad and vmap"
        )


class JaxAdapter(ImmutableAdapter):
    def view(self, array: Any) -> View:
        _refuse_tracer(array)
        return super().view(array)

    def may_write(self, array: Any) -> bool:
        # JAX keeps the host copy of a GPU array once it is read, and would go on showing that.
        has_host_copy = getattr(array, "_npy_value", None) is not None and array.device.platform != "cpu"
        return super().may_write(array) and not has_host_copy

    def create(self, like: Any, shape: tuple[int, ...], code: int, zeroed: bool) -> Any:
        _refuse_tracer(like)
        dtype = dtypes.numpy_dtype(code)
        if dtypes.is_numpy_only(code) or jax.dtypes.canonicalize_dtype(dtype) != dtype:
            advice = "" if dtypes.is_numpy_only(code) else " unless jax_enable_x64 is set"
            raise ArgumentError(f"JAX has no {dtypes.name_of(code)} arrays{advice}")
        try:
            # `like` may be a constant of a function that is being traced. JAX fills on its default device, and copies.
            with jax.ensure_compile_time_eval(), jax.default_device(next(iter(like.devices()))):
                # A copy, because JAX may hand out one buffer for equal constants.
                zeros = jax.numpy.zeros(shape, dtype, device=like.device)
                return self.fresh((zeros if shape else zeros.copy()).block_until_ready())
        except (RuntimeError, MemoryError) as error:
            if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise OutOfMemoryError(str(error)) from None


def create() -> Adapter:
    return JaxAdapter()
