"""kk.Array."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from kernelkit import _native
from kernelkit._runtime import devices, dtypes, interop, scope, transfers
from kernelkit._runtime.lazy_numpy import np
from kernelkit._runtime.view import View
from kernelkit.errors import ArgumentError

_NO_SYNC, _DEFAULT_STREAM = -1, 1


class Array(View):
    """A typed buffer on one device. Make one with `kk.empty`, `kk.zeros` or `kk.asarray`."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return tuple(stride // self._layout.itemsize for stride in self._layout.strides)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtypes.numpy_dtype(self._code)

    @property
    def device(self) -> devices.Device:
        return self._device

    @property
    def writable(self) -> bool:
        return self._writable

    @property
    def alignment(self) -> int:
        """The largest power of two, up to 16, that divides the address of its first element."""
        address = self._place.address | 16
        return address & -address

    def numpy(self) -> np.ndarray[Any, Any]:
        """Its values, once pending writes have ended: the same memory on the CPU, else a copy."""
        size = self._bytes_to_download
        if not size:
            return transfers.read(self).view(self.dtype)
        data = np.empty(size, "u1")
        transfers.queue_for(self, False).download(data, self._place)
        return np.ndarray(self._layout.shape, dtypes.numpy_dtype(self._code), data)

    @cached_property
    def _bytes_to_download(self) -> int:
        """0 unless one plain copy gives its values. Reading back a small result is on many a hot path."""
        return self._layout.nbytes if self._layout.contiguous and not self._on_host else 0

    def to(self, device: str | devices.Device) -> Array:
        """Itself if it is on that device, else a packed copy there."""
        target = devices.device(device)
        return self if target is self._device else packed_copy(self, target)

    def copy_from(self, source: Any) -> None:
        """Takes the values of an array of the same shape and dtype, from any library and device."""
        try:
            view = interop.view_of(np.asarray(source) if isinstance(source, np.generic) else source)
            if (view._layout.shape, view._code) != (self.shape, self._code):
                raise ArgumentError(f"expected {_describe(self)}, got {_describe(view)}")
            if not self._writable:
                raise ArgumentError("this array is read-only")
            transfers.copy(self, view)
        except ArgumentError as error:
            raise type(error)(f"copy_from: {error}") from None

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False and not self._on_host:
            raise ValueError(f"an array on {self._device} cannot be given to NumPy without a copy")
        return np.array(self.numpy(), dtype, copy=copy) if copy is not None else np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return divmod(self._device._backend.key, 1 << 16)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        device = self._device if dl_device is None else devices.device_with_key(dl_device[0] << 16 | dl_device[1])
        if copy or device is not self._device:
            if copy is False:
                raise BufferError(f"an array on {self._device} cannot be exported to {device} without a copy")
            return packed_copy(self, device).__dlpack__(stream=stream, max_version=max_version)
        versioned = max_version is not None and max_version[0] >= 1
        if dtypes.is_numpy_only(self._code):
            raise BufferError(f"DLPack has no type for {dtypes.name_of(self._code)}")
        if not self._writable and not versioned:
            raise BufferError("a read-only array can be exported only to DLPack 1.0 or later")
        self._keep_from_recycling()  # we cannot know when the consumer's work on it ends
        if stream != _NO_SYNC:
            with scope.outside():
                self._order_before(stream)
        data, offset = device._backend.export(self._place)
        key = device._backend.key
        return _native.make_capsule(
            self, key, data, offset, self._code, self.shape, self.strides, self._writable, versioned
        )

    def _order_before(self, stream: int | None) -> None:
        queue = transfers.queue_for(self, writes=False)
        if usage := self._usage:
            usage.use(queue, self._writable)  # the consumer may write
        consumer = self._device._backend.foreign_queue(_DEFAULT_STREAM if stream is None else stream, None)
        if consumer is None:  # a device whose queues other libraries do not share
            queue.synchronize()
        elif consumer is not queue:
            consumer.follow(queue)

    def __repr__(self) -> str:
        return f"<kernelkit.Array {_describe(self)} on {self._device}>"

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("a kernelkit.Array cannot be pickled or copied this way; use .numpy() or .copy_from()")


def _describe(view: View) -> str:
    return f"{dtypes.name_of(view._code)} {view._layout.shape}"


def packed_copy(source: View, device: devices.Device) -> Array:
    array = Array._allocate(device, source._layout.shape, source._code, source._layout.itemsize)
    transfers.copy(array, source)
    return array
