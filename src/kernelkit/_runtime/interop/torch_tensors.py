from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import dtypes
from kernelkit._runtime.devices import device_with_key
from kernelkit._runtime.interop.adapter import Adapter, TracerError
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.view import View
from kernelkit.errors import ArgumentError, OutOfMemoryError

torch: Any = sys.modules["torch"]
_DLPACK_TYPES = {"cpu": base.DLPACK_CPU, "cuda": base.DLPACK_CUDA, "mps": base.DLPACK_METAL}
# What compiled graphs allocate with. These skip the dispatcher, and take a third of the time; they are not public.
_guards = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
_current_gpu = getattr(torch._C, "_cuda_getDevice", None)
_empty_on_gpu = getattr(_guards, "_empty_strided_cuda", None)
_empty_on_host = getattr(_guards, "_empty_strided_cpu", None)
_is_transformed: Callable[[Any], bool] = torch._C._functorch.is_functorch_wrapped_tensor


def owner_of(stream: Any) -> object:
    """PyTorch never destroys its own streams. One that it merely wraps is numbered by its address."""
    return None if stream.stream_id == stream.cuda_stream else stream


def is_tracer(tensor: Any) -> bool:
    """Whether it stands for a tensor in torch.compile, torch.export or torch.func."""
    return type(tensor).__name__ in ("FakeTensor", "FunctionalTensor") or _is_transformed(tensor)


def _problem_with(tensor: Any) -> str | None:
    if tensor.is_meta:
        return "a meta tensor has no data"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        return "a sparse, nested or quantized tensor has no plain elements; convert it first"
    if tensor.is_neg():
        return "the tensor is lazily negated, so its memory holds other values; call .resolve_neg()"
    if tensor.is_conj():
        return "the tensor is lazily conjugated, so its memory holds other values; call .resolve_conj()"
    if tensor.device.type not in _DLPACK_TYPES or (tensor.is_cuda and torch.version.hip):
        return f"the tensor is on {tensor.device}, which kernelkit cannot use"
    return None


def _address_of(tensor: Any) -> int:
    try:
        # The address of a view without storage is its offset, so the storage is asked too.
        address: int = tensor.data_ptr() if tensor.untyped_storage().data_ptr() else 0
    except RuntimeError:
        address = 0
    if tensor.numel() and not address:
        raise ArgumentError(f"this {type(tensor).__name__} has no memory of its own")
    return address


def _export_from_mps(tensor: Any) -> tuple[object, int, int]:
    """A capsule, its `MTLBuffer` and the byte offset. `data_ptr()` is the sum of those two, and means nothing."""
    advice = "MPS tensors need PyTorch 2.12 or later"
    try:
        capsule = tensor.detach().__dlpack__()
    except (BufferError, RuntimeError, ValueError) as error:
        raise ArgumentError(f"this {type(tensor).__name__} cannot share its memory ({error}); {advice}") from error
    _, buffer, offset, *_ = _native.read_capsule(capsule)
    # Earlier releases export that sum too.
    if not buffer or offset != tensor.storage_offset() * tensor.element_size():
        raise ArgumentError(f"PyTorch does not say where this tensor is in its buffer; {advice}")
    return capsule, buffer, offset


@cache
def _torch_dtype(code: int) -> object:
    dtype = None if dtypes.is_numpy_only(code) else getattr(torch, dtypes.name_of(code), None)
    if dtype is None:
        raise ArgumentError(f"PyTorch has no dtype {dtypes.name_of(code)}")
    return dtype


class TorchAdapter(Adapter):
    def is_plain(self, kind: type) -> bool:
        return kind in (torch.Tensor, torch.nn.Parameter)

    def view(self, array: Any) -> View:
        if is_tracer(array):
            raise TracerError(
                "a fake or transformed tensor has no memory of its own, and a launch cannot be traced by PyTorch; "
                "wrap its function in kernelkit.integrations.torch.op"
            )
        if problem := _problem_with(array):
            raise ArgumentError(problem)
        device = device_with_key(_DLPACK_TYPES[array.device.type] << 16 | (array.device.index or 0) * array.is_cuda)
        layout = Layout.from_elements(array.shape, array.stride(), array.element_size())
        if array.is_mps:
            place, library = self._place_on_metal(array, device._backend), self.lent_library
        else:
            place, library = base.Place(base.Allocation(array, _address_of(array)), 0), self.library
        return View(device, place, dtypes.code_of(array.dtype), layout, _native.WRITABLE, library, array)

    def _place_on_metal(self, tensor: Any, device: base.Device) -> base.Place:
        capsule, buffer, offset = _export_from_mps(tensor) if tensor.numel() else (None, 0, 0)
        return base.Place(device.adopt(buffer, capsule, partial(self.wait_for, tensor)), offset)

    def create(self, like: Any, shape: tuple[int, ...], code: int, zeroed: bool) -> Any:
        dtype = _torch_dtype(code)
        try:
            return (torch.zeros if zeroed else torch.empty)(shape, dtype=dtype, device=like.device)
        except torch.OutOfMemoryError as error:
            raise OutOfMemoryError(str(error)) from None
        except RuntimeError as error:
            # MPS and the CPU have no class for it.
            if not any(words in str(error) for words in ("out of memory", "can't allocate memory")):
                raise
            raise OutOfMemoryError(str(error)) from None
        except TypeError as error:  # float64, on MPS
            raise ArgumentError(str(error)) from None

    def creator(self, shape: tuple[int, ...], code: int) -> Callable[[Any], Any]:
        dtype, strides = _torch_dtype(code), Layout.packed(shape, 1).strides

        def create(like: Any) -> Any:
            try:
                # A third quicker than torch.empty, which has overloads to choose from.
                return torch.empty_strided(shape, strides, dtype=dtype, device=like.device)
            except (RuntimeError, TypeError):
                return self.create(like, shape, code, False)  # which words the error

        has_one_gpu = torch.cuda.is_initialized() and torch.cuda.device_count() == 1
        shortcuts = _empty_on_host, _current_gpu and _empty_on_gpu, None if has_one_gpu else _current_gpu
        return _native.Creator(torch.Tensor, self.library, *shortcuts, (shape, strides, dtype), create)

    def wait_for(self, array: Any, writes: bool) -> None:
        torch.mps.synchronize()

    def current_queue(self, device: base.Device) -> base.Queue:
        if device.key >> 16 != _DLPACK_TYPES["cuda"] or not torch.cuda.is_initialized():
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
