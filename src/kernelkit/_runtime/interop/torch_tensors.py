from __future__ import annotations

import sys
from typing import Any

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import dtypes
from kernelkit._runtime.devices import device_with_key
from kernelkit._runtime.interop.adapter import Adapter
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.view import View
from kernelkit.errors import ArgumentError, OutOfMemoryError

torch: Any = sys.modules["torch"]
_DLPACK_TYPES = {"cpu": 1, "cuda": 2, "mps": 8}


def owner_of(stream: Any) -> object:
    """PyTorch never destroys its own streams. One that it merely wraps is numbered by its address."""
    return None if stream.stream_id == stream.cuda_stream else stream


def _problem_with(tensor: Any) -> str | None:
    if tensor.is_meta or type(tensor).__name__ == "FakeTensor":
        return "a fake or meta tensor has no data"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        return "a sparse, nested or quantized tensor has no plain elements; convert it first"
    if tensor.is_neg():
        return "the tensor is lazily negated, so its memory holds other values; call .resolve_neg()"
    if tensor.is_conj():
        return "the tensor is lazily conjugated, so its memory holds other values; call .resolve_conj()"
    if tensor.device.type not in _DLPACK_TYPES or (tensor.is_cuda and torch.version.hip):
        return f"the tensor is on {tensor.device}, which kernelkit cannot use"
    return None


class TorchAdapter(Adapter):
    def is_plain(self, kind: type) -> bool:
        return kind in (torch.Tensor, torch.nn.Parameter)

    def view(self, array: Any) -> View:
        if problem := _problem_with(array):
            raise ArgumentError(problem)
        try:
            # The address of a view without storage is its offset, so the storage is asked too.
            address = array.data_ptr() if array.untyped_storage().data_ptr() else 0
        except RuntimeError:
            address = 0
        if array.numel() and not address:
            raise ArgumentError(f"this {type(array).__name__} has no memory of its own")
        device = device_with_key(_DLPACK_TYPES[array.device.type] << 16 | (array.device.index or 0) * array.is_cuda)
        layout = Layout.from_elements(array.shape, array.stride(), array.element_size())
        place = base.Place(base.Allocation(array, address), 0)
        return View(device, place, dtypes.code_of(array.dtype), layout, _native.WRITABLE, self.library, array)

    def create(self, like: Any, shape: tuple[int, ...], code: int, zeroed: bool) -> Any:
        dtype = None if dtypes.is_numpy_only(code) else getattr(torch, dtypes.name_of(code), None)
        if dtype is None:
            raise ArgumentError(f"PyTorch has no dtype {dtypes.name_of(code)}")
        try:
            return (torch.zeros if zeroed else torch.empty)(shape, dtype=dtype, device=like.device)
        except torch.OutOfMemoryError as error:
            raise OutOfMemoryError(str(error)) from None

    def current_queue(self, device: base.Device) -> base.Queue:
        if device.key == base.CPU_KEY:
            return device.default_queue
        stream = torch.cuda.current_stream(device.key & 0xFFFF)
        return device.foreign_queue(stream.cuda_stream, owner_of(stream)) or device.default_queue

    def before_access(self, array: Any, writes: bool) -> None:
        if not writes:
            return
        if array.requires_grad and torch.is_grad_enabled():
            raise ArgumentError("the tensor requires a gradient; use .detach() or torch.no_grad()")
        self.library.mark_written([array])


def _version_bumper() -> Any:
    """A write that autograd does not hear of would give a silently wrong gradient."""
    try:
        # What the public function calls, without its Python frame.
        torch._C._increment_version([torch.empty(0, device="cpu")])
        return torch._C._increment_version
    except (AttributeError, TypeError, RuntimeError):
        return lambda tensors: [torch.autograd.graph.increment_version(t) for t in tensors if not t.is_inference()]


def create() -> Adapter:
    adapter = TorchAdapter()
    bump = _version_bumper()
    for library in (adapter.library, adapter.lent_library):
        library.grad_enabled = torch.is_grad_enabled
        library.mark_written = bump
    adapter.library.current_queue = adapter.current_queue
    if exchange := getattr(torch.Tensor, "__dlpack_c_exchange_api__", None):
        adapter.library.read_by_exchange_api(exchange)
    return adapter
