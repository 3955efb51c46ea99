"""What kernelkit asks of an array library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime.view import View
from kernelkit.errors import ArgumentError, UnsupportedError


class TracerError(UnsupportedError, ArgumentError):
    """A bad argument, and also a reason for `first_of` to go on to code that its library can trace."""


class Adapter(ABC):
    """`view` is the whole rule. The native launcher has shortcuts for the usual arrays, and else asks it."""

    def __init__(self) -> None:
        self.library = _native.Library()
        # For host arrays on loan to a GPU, and arrays on Metal, which none of the library's streams concern.
        self.lent_library = _native.Library()

    def is_plain(self, kind: type) -> bool:
        """Whether the native shortcut, if there is one, is right for this class of array."""
        return True

    @abstractmethod
    def view(self, array: Any) -> View: ...

    @abstractmethod
    def create(self, like: Any, shape: tuple[int, ...], code: int, zeroed: bool) -> Any:
        """A writable array of this library, on the device of `like`."""

    def creator(self, shape: tuple[int, ...], code: int) -> Callable[[Any], Any]:
        """`create` with all but `like` settled, for arrays that are made again and again."""
        return lambda like: self.create(like, shape, code, False)

    def current_queue(self, device: base.Device) -> base.Queue:
        """Where the library's pending work on that device is."""
        return device.default_queue

    def wait_for(self, array: Any, writes: bool) -> None:
        """Returns once the library's pending work allows the access. For a device that has no other way to order."""
        return None

    def before_access(self, array: Any, writes: bool) -> None:
        """Called when kernelkit reads or writes an array other than by a launch."""
        return None
