"""PyTorch's MPS tensors and MLX's GPU arrays, in the fake's buffers. Their work waits until somebody asks for it."""

from types import SimpleNamespace

import numpy as np

from fake_metal.buffers import SHARED, MTLBuffer
from kernelkit import _native
from kernelkit._runtime import dtypes

_METAL = 8 << 16


class Stream:
    def __init__(self):
        self.pending = []

    def synchronize(self):
        while self.pending:
            self.pending.pop(0)()


class _Storage:
    def __init__(self, values, mode):
        self.buffer = MTLBuffer(max(values.nbytes, 1), mode)
        self.values = self.buffer.memory[: values.nbytes].view(values.dtype).reshape(values.shape)
        self.values[...] = values

    def __del__(self):
        self.buffer.memory[:] = 0xEE  # the library's allocator gives the buffer to another array

    def capsule(self, offset, dtype, shape, strides, folds_offset=False):
        handle = self.buffer.__c_void_p__().value if 0 not in shape else 0
        handle, offset = (handle + offset, 0) if folds_offset else (handle, offset)
        return _native.make_capsule(self, _METAL, handle, offset, dtypes.code_of(dtype), shape, strides, True, False)


def fake_mps(torch, monkeypatch):
    """`.tensor(values)` is a real tensor in all but its device; its `.home.values` is what PyTorch's GPU would see."""
    mps = SimpleNamespace(stream=Stream(), folds_offset=False)

    class Tensor(torch.Tensor):
        device, is_mps = torch.device("mps:0"), True

        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            result = super().__torch_function__(function, types, args, kwargs)
            if isinstance(result, cls) and not hasattr(result, "home") and hasattr(args[0], "home"):
                result.home = args[0].home
            return result

        def data_ptr(self):
            raise AssertionError("an MPS tensor's data_ptr() is no address")

        def __dlpack__(self, **options):
            if self.requires_grad:
                raise BufferError("Can't export tensors that require gradient")
            offset = self.storage_offset() * self.element_size()
            return self.home.capsule(offset, self.dtype, self.shape, self.stride(), mps.folds_offset)

    def tensor(values, mode=SHARED):
        home = _Storage(np.asarray(values), mode)
        made = torch.from_numpy(home.values).as_subclass(Tensor)
        made.home = home
        return made

    def zeros(shape, *, dtype=None, device=None, real=torch.zeros):
        if device != Tensor.device:
            return real(shape, dtype=dtype, device=device)
        if dtype == torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        if np.prod(shape) > 1 << 30:
            raise RuntimeError("MPS backend out of memory")
        made = tensor(real(shape, dtype=dtype).numpy() + 99)
        mps.stream.pending.append(lambda: made.home.values.fill(0))
        return made

    monkeypatch.setattr(torch, "zeros", zeros)
    monkeypatch.setattr(torch.mps, "synchronize", mps.stream.synchronize)
    mps.tensor = tensor
    return mps


def fake_mlx():
    """Stands for the module `mlx.core`."""
    stream = Stream()

    class array:
        def __init__(self, values, home=None):
            self.home = home or _Storage(np.full_like(values, 99), SHARED)
            self.values, self.unevaluated = (values, None) if home else (self.home.values, values)

        def evaluate(self):
            if self.unevaluated is not None:
                self.values[...], self.unevaluated = self.unevaluated, None

        def __getitem__(self, index):
            self.evaluate()
            return array(self.values[index], self.home)

        def __dlpack_device__(self):
            return divmod(_METAL, 1 << 16)

        def __dlpack__(self, *, stream=None, max_version=None):
            self.evaluate()
            values = self.values
            offset = values.ctypes.data - self.home.values.ctypes.data
            strides = [stride // values.itemsize for stride in values.strides]
            return self.home.capsule(offset, values.dtype, values.shape, strides)

    def zeros(shape, dtype):
        if dtype == "float64":
            raise ValueError("float64 is not supported on the GPU")
        return array(np.zeros(shape, dtype))

    names = {name: name for name in ("float32", "float64", "int32")}
    functions = {"zeros": zeros, "eval": array.evaluate, "synchronize": stream.synchronize}
    return SimpleNamespace(array=array, stream=stream, **functions, **names)
