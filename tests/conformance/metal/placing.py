"""Puts NumPy views on a device with their strides and alignment, which `kk.asarray` would pack."""

import numpy as np
import pytest

import kernelkit as kk
from kernelkit._backends.base import Place
from kernelkit._runtime.layout import Layout


def placed(view, device):
    """A kk.Array over a copy of all the memory that the view was cut from."""
    whole = view
    while getattr(whole, "base", None) is not None:
        whole = whole.base
    memory = kk.asarray(whole.ravel("K").view(view.dtype).copy(), device)
    place = Place(memory._place.allocation, view.ctypes.data - whole.ctypes.data if view.size else 0)
    return kk.Array(device, place, memory._code, Layout(view.shape, view.strides, view.itemsize), memory._flags)


def all_memory_of(array, like):
    """Undoes the cut: the copy that `placed` made of `like`, of which `array` is a view."""
    layout = Layout(like.shape, like.strides, like.itemsize)
    return kk.Array(array.device, array._place._replace(offset=0), array._code, layout, array._flags)


def converted(arguments, convert):
    """The arguments by name, with `convert` applied to the NumPy arrays among them."""
    return {name: convert(x) if isinstance(x, np.ndarray) else x for name, x in arguments.items()}


def on(device, arguments):
    return converted(arguments, lambda x: placed(x, device))


def scattered(x, filler):
    """The same values, backwards and transposed in memory, with the filler between and around them."""
    memory = np.full([2 * extent + 1 for extent in x.shape[::-1]], filler, x.dtype)
    view = memory[(slice(-2, None, -2),) * x.ndim].T if x.size else memory.T[tuple(map(slice, x.shape))]
    view[...] = x
    return view


def torch_on(device):
    """The module, and its name for the device."""
    if device.kind == "metal":
        pytest.skip("the fake of Metal has no PyTorch")
    torch = pytest.importorskip("torch")
    if device.kind == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch, str(device)
