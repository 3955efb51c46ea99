"""What `stream=` takes: our streams, and those of other libraries."""

from __future__ import annotations

import sys
from typing import Any

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime.devices import Device, device, devices
from kernelkit._runtime.stream import Stream
from kernelkit.errors import ArgumentError


def _handle_and_owner(stream: Any) -> tuple[int, object]:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(stream, torch.cuda.Stream):
        from kernelkit._runtime.interop import torch_tensors

        return stream.cuda_stream, torch_tensors.owner_of(stream)
    if cupy and isinstance(stream, cupy.cuda.Stream | cupy.cuda.ExternalStream):
        from kernelkit._runtime.interop import cupy_arrays

        return stream.ptr, cupy_arrays.owner_of(stream)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1]), None
    raise ArgumentError(
        f"stream= takes a stream of kernelkit, PyTorch or CuPy, or an object with __cuda_stream__, "
        f"not {type(stream).__name__}"
    )


def queue_of(stream: object, backend: base.Device) -> base.Queue:
    if isinstance(stream, Stream):
        if stream.device._backend is not backend:
            raise ArgumentError(
                f"the stream is of the device {stream.device}, but the launch would run on {backend.spec}"
            )
        return stream._queue
    queue = backend.foreign_queue(*_handle_and_owner(stream))
    if queue is None:
        raise ArgumentError(f"the stream is not one of {backend.spec}, where the launch would run")
    return queue


def device_of(stream: object) -> Device:
    if isinstance(stream, Stream):
        return stream.device
    handle, owner = _handle_and_owner(stream)
    return next((each for each in devices() if each._backend.foreign_queue(handle, owner)), None) or device("cuda")


_native.set_queue_resolver(queue_of)
