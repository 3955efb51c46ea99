"""Makes the uninitialised arrays of a trial start with all bits set, which is NaN for a float.

Allocators hand a dropped array's memory to a later one. A candidate that leaves part of a new array unwritten would so
inherit the right answer from the trial before it, or from the reference. Which memory comes next is the allocator's
choice, so arrays are filled as they are made.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np

from kernelkit import _native
from kernelkit._runtime import interop, scope, transfers, watching
from kernelkit._runtime.interop.dlpack_arrays import ImmutableAdapter
from kernelkit._runtime.view import View

_BYTE = 0xFF


@contextmanager
def new_arrays_poisoned() -> Iterator[None]:
    """In this thread or task only."""
    with ExitStack() as stack:
        stack.enter_context(watching.empty_arrays_given_to(_fill))
        stack.callback(_native.set_numpy_allocator, _native.set_numpy_allocator(_native.filling_numpy_allocator(_BYTE)))
        if torch := sys.modules.get("torch"):
            stack.enter_context(_torch_mode(torch)())
        if cupy := sys.modules.get("cupy"):
            stack.enter_context(_cupy_allocator(cupy))
        yield


def _fill(array: object) -> None:
    view = interop.view_of(array)
    if not isinstance(interop.adapter_of(view), ImmutableAdapter):  # whose arrays start as zeros
        filled = interop.view_of(np.full(view._layout.nbytes, _BYTE, np.uint8))
        with scope.outside():
            transfers.copy(view, View(filled._device, filled._place, view._code, view._layout, 0))


@cache
def _torch_mode(torch: Any) -> Callable[[], AbstractContextManager[object]]:
    makers = {torch.empty, torch.empty_like, torch.empty_strided, torch.empty_permuted}
    makers |= {torch.Tensor.new_empty, torch.Tensor.new_empty_strided}

    class Poisoning(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, types: object, args: Sequence[object] = (), kwargs: dict[str, object] | None = None
        ) -> Any:
            result = function(*args, **(kwargs or {}))
            is_new = function in makers and (kwargs or {}).get("out") is None and not torch.compiler.is_compiling()
            if is_new and type(result) is torch.Tensor:
                with suppress(RuntimeError):  # sparse tensors and those of torch.func have no storage
                    result.untyped_storage().fill_(_BYTE)
            return result

    return Poisoning


def _cupy_allocator(cupy: Any) -> AbstractContextManager[object]:
    allocate = cupy.cuda.get_allocator()

    def allocate_and_fill(size: int) -> object:
        memory = allocate(size)
        memory.memset_async(_BYTE, size)
        return memory

    return cupy.cuda.using_allocator(allocate_and_fill)  # type: ignore[no-any-return]
