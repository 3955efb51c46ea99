"""A kernel: lazy, specialisable and callable."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kernelkit import _native
from kernelkit._runtime import specialization, watching
from kernelkit._runtime.devices import Device, devices
from kernelkit.errors import ArgumentError, Error

if TYPE_CHECKING:
    from kernelkit._lang.types import Signature
    from kernelkit._runtime.code import Code
    from kernelkit._runtime.instances import Compiled, Instances

Extent = int | Sequence[int]
_RECENT_SPECIALIZATIONS = 256
_KEYWORDS = "grid, threads, block, shared, cluster, stream and device"


class Kernel(_native.Launcher):
    """Call it to launch it. Get one from `kk.kernel` or `kk.program`."""

    def __init__(self, code: Code, selection: specialization.Selection, in_shared_module: bool) -> None:
        self._code, self._selection, self._in_shared_module = code, selection, in_shared_module
        # A specialisation stays the same object while anybody holds it; the latest ones are held here.
        self._specialized: weakref.WeakValueDictionary[str, Kernel] = weakref.WeakValueDictionary()
        self._recent: dict[str, Kernel] = {}

    @cached_property
    def _instances(self) -> Instances:
        # Imported late, so that a library which only defines kernels starts quickly.
        from kernelkit._runtime.instances import Instances

        return Instances(self._code.recipe(self._selection, self._in_shared_module))

    @property
    def devices(self) -> list[Device]:
        """The devices present that take its language, best first."""
        return [each for each in devices() if self._code.suits(each._backend.compiler)]

    @property
    def signature(self) -> Signature:
        """Its parameters, as the compiler sees them. An open template's are given as they are written."""
        return self._instances.signature

    def specialize(self, /, **values: Any) -> Kernel:
        """This kernel with template parameters, function constants, macros or scalars fixed at compile time."""
        key = " ".join([f"{name}={specialization.identity_of(values[name])}" for name in sorted(values)])
        if (known := self._recent.get(key)) is not None:
            return known
        if not values:
            return self
        if (known := self._specialized.get(key)) is None:
            selection, macros = self._code.recipe(self._selection).extended(values)
            known = self._specialized.setdefault(key, Kernel(self._code.with_macros(macros), selection, False))
        if len(self._recent) >= _RECENT_SPECIALIZATIONS:
            self._recent.pop(next(iter(self._recent.copy())), None)
        return self._recent.setdefault(key, known)

    def compile(self, target: str | Device | None = None) -> Compiled:
        """Compiles for a device, or for an architecture such as "sm_90", which needs no GPU."""
        return self._instances.compile(target)

    def _launch(
        self,
        /,
        *arguments: Any,
        grid: Extent | None = None,
        threads: Extent | None = None,
        block: Extent | None = None,
        shared: Extent | None = 0,
        cluster: Extent | None = None,
        stream: Any = None,
        device: str | Device | None = None,
        **unknown: Any,
    ) -> None:
        """Every launch that the native call cannot finish alone."""
        if announce := watching.announcer.get():
            announce(self)
        if unknown:
            problem = f"a launch has no keyword {next(iter(unknown))!r}; kernel arguments are positional"
            raise ArgumentError(f"{self._instances.name}: {problem}, and the keywords are {_KEYWORDS}")
        if grid is None and threads is None and [type(each) for each in arguments] == [tuple] * 3:  # as CuPy is called
            raise ArgumentError(f"{self._instances.name}: a launch is written kernel(*arguments, grid=..., block=...)")
        geometry = {"grid": grid, "threads": threads, "block": block, "shared": shared, "cluster": cluster}
        self._instances.launch(self, arguments, geometry, device, stream)

    if TYPE_CHECKING:
        __call__ = _launch

    def __reduce__(self) -> tuple[Any, ...]:
        from kernelkit._runtime.pickling import reduce_kernel

        return reduce_kernel(self)

    def __copy__(self) -> Kernel:
        return self

    def __deepcopy__(self, memo: object) -> Kernel:
        """Itself, as with a function, so that a model which holds one can be copied."""
        return self

    def __repr__(self) -> str:
        selection = self._selection
        try:
            name = self._instances.name
        except Error:
            name = selection.name or f"in {self._code.source.name}"
        name += f"<{', '.join(selection.written_arguments)}>" * bool(selection.written_arguments)
        fixed = {**selection.template_values, **selection.constants, **selection.scalars, **self._code.settings.defines}
        values = "".join(f" {key}={value}" for key, value in fixed.items())
        return f"<kernelkit kernel {name}{values}>"
