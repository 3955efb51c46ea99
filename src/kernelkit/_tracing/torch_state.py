"""Whether one of PyTorch's tracers that use plain tensors is at work in this thread, and would miss a launch."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelkit import _native

torch: Any = sys.modules["torch"]

# Of make_fx and the other dispatch modes, torch.export, torch.jit.trace and torch.func.
_KEYS = "Python", "PreDispatch", "Tracer", "FuncTorchDynamicLayerFrontMode"
_IS_INCLUDED = "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE"


def _through_bindings() -> object:
    native = torch._C
    return native._len_torch_dispatch_stack() or native._is_tracing() or native._are_functorch_transforms_active()


def _quickest() -> Callable[[], object]:
    try:
        library = ctypes.CDLL(str(next(Path(torch.__file__).with_name("lib").glob("libc10.*"))))
        keys = [int(torch._C._dispatch_key_parse(name)) for name in _KEYS]
        _native.watch_dispatch_keys(ctypes.cast(library[_IS_INCLUDED], ctypes.c_void_p).value or 0, keys)
        # A second copy of the library, or another meaning of its function, would never say yes.
        with torch._C._IncludeDispatchKeyGuard(torch._C.DispatchKey.PreDispatch):
            is_right = _native.has_dispatch_key()
    except (AttributeError, OSError, RuntimeError, StopIteration, TypeError):
        is_right = False
    return _native.has_dispatch_key if is_right else _through_bindings


is_recording = _quickest()
