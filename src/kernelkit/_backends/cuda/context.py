"""A GPU's primary context, which PyTorch, CuPy and JAX use too."""

from __future__ import annotations

from contextlib import AbstractContextManager, suppress
from ctypes import c_void_p
from functools import cached_property
from typing import Any

from kernelkit._backends.cuda.driver import Driver
from kernelkit.errors import Error


class Context:
    def __init__(self, driver: Driver, ordinal: int, device: int) -> None:
        self.driver = driver
        self.ordinal = ordinal
        self._device = device

    @cached_property
    def handle(self) -> int:
        """Opened on first use: listing a GPU costs none of its memory."""
        return self.driver.get(c_void_p, "cuDevicePrimaryCtxRetain", self._device)

    def current(self) -> AbstractContextManager[None]:
        return self.driver.using(self.handle)

    def call(self, name: str, *arguments: Any) -> None:
        with self.current():
            self.driver.call(name, *arguments)

    def get(self, kind: type[Any], name: str, *arguments: Any) -> int:
        with self.current():
            return self.driver.get(kind, name, *arguments)

    def release(self, name: str, *arguments: Any) -> None:
        """For destructors. After a fault or a fork there is nothing left to release, and nobody to tell."""
        with suppress(Error):
            self.call(name, *arguments)
