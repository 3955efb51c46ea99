"""How the arrays of each library become inputs, and how outputs are made like them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from kernelkit._runtime import dtypes, interop
from kernelkit._runtime.array import Array, packed_copy
from kernelkit._runtime.creation import asarray, empty, zeros
from kernelkit._runtime.interop.adapter import Adapter
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.view import View
from kernelkit.integrations._mlx.errors import ArgumentError


class Library:
    """Right for any array, by way of a `kk.Array`. The subclasses ask the array itself, which is quicker."""

    def read(self, value: Any) -> Any:
        """What the other methods and a launch take. It has a `shape` and a `dtype`."""
        return asarray(value)

    def is_packed(self, array: Any) -> bool:
        return bool(array._layout.contiguous)

    def packed(self, array: Any) -> Any:
        return packed_copy(array, array.device)

    def strides(self, array: Any) -> tuple[int, ...]:
        """In elements."""
        return tuple(array.strides)

    def number(self, array: Any) -> Any:
        """The value of an array without axes, as a NumPy number; None if it is on a GPU."""
        view = asarray(array)
        return view.numpy()[()] if view._on_host else None

    def create(self, like: Any, shape: tuple[int, ...], code: int, zeroed: bool) -> Any:
        return (zeros if zeroed else empty)(shape, dtypes.name_of(code), like=like)

    def fill(self, output: Any, element: Any) -> None:
        target = asarray(output)
        one = asarray(element, target.device)
        everywhere = Layout(target.shape, (0,) * len(target.shape), element.itemsize)
        target.copy_from(Array(one.device, one._place, one._code, everywhere, 0))


class _Adapted(Library):
    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter

    def create(self, like: Any, shape: tuple[int, ...], code: int, zeroed: bool) -> Any:
        return self._adapter.create(like, shape, code, zeroed)


class _Cupy(_Adapted):
    def read(self, value: Any) -> Any:
        return value

    def is_packed(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def packed(self, array: Any) -> Any:
        return array.copy(order="C")

    def strides(self, array: Any) -> tuple[int, ...]:
        itemsize = array.itemsize
        if any(stride % itemsize and extent > 1 for extent, stride in zip(array.shape, array.strides, strict=True)):
            raise ArgumentError(f"strides of {array.strides} bytes are not whole elements of {itemsize} bytes")
        return tuple([stride // itemsize for stride in array.strides])

    def number(self, array: Any) -> Any:
        return None


class _Numpy(_Cupy):
    def number(self, array: Any) -> Any:
        return array[()]

    def fill(self, output: Any, element: Any) -> None:
        output[...] = element


class _Torch(_Adapted):
    def __init__(self, adapter: Adapter) -> None:
        super().__init__(adapter)
        self._torch: Any = sys.modules["torch"]
        self._forward_ad = self._torch.autograd.forward_ad

    def read(self, value: Any) -> Any:
        backward = value.requires_grad and self._torch.is_grad_enabled()
        if backward or (self._forward_ad._current_level >= 0 and self._has_tangent(value)):
            advice = "call it inside a torch.autograd.Function, or pass .detach()"
            raise ArgumentError(f"the tensor takes part in a gradient, and a kernel has none; {advice}")
        if value.layout is not self._torch.strided or value.is_nested:
            interop.view_of(value)  # says why not
        return value

    def _has_tangent(self, tensor: Any) -> bool:
        return self._forward_ad.unpack_dual(tensor).tangent is not None

    def is_packed(self, array: Any) -> bool:
        return bool(array.is_contiguous())

    def packed(self, array: Any) -> Any:
        return array.contiguous()

    def strides(self, array: Any) -> tuple[int, ...]:
        return tuple(array.stride())

    def number(self, array: Any) -> Any:
        return super().number(array) if array.is_cpu else None

    def fill(self, output: Any, element: Any) -> None:
        output.fill_(element.item())


def is_mlx(kind: type) -> bool:
    mx = sys.modules.get("mlx.core")
    return mx is not None and (issubclass(kind, mx.array) or hasattr(kind, "__mlx_array__"))


class _Mlx(Library):
    """For an MLX array that follows an array of another library. The first array has a route of its own."""

    def read(self, value: Any) -> Any:
        from kernelkit.integrations._mlx.mlx_calls import untraced

        return asarray(untraced(value))


MLX = _Mlx()


def _find_library(kind: type) -> Library | None:
    """None for a class that is no array."""
    if is_mlx(kind):
        return MLX
    if issubclass(kind, View):
        return Library()
    if (adapter := interop.adapter_for(kind)) is None:
        return None
    module = type(adapter).__module__.rpartition(".")[2]
    if module == "torch_tensors":
        return _Torch(adapter)
    quick = {"numpy_arrays": _Numpy, "cupy_arrays": _Cupy}.get(module)
    return quick(adapter) if quick and adapter.is_plain(kind) else Library()


library_of: Callable[[type], Library | None] = lru_cache(maxsize=1024)(_find_library)
