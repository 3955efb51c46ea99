"""What `Kernel.compile` can compile for."""

from __future__ import annotations

from functools import cache

from kernelkit._backends import base
from kernelkit._runtime import devices
from kernelkit.errors import DeviceError


@cache
def _for_architecture(name: str) -> base.Compiler:
    from kernelkit._backends.cuda.compiler import ARCHITECTURE, CudaCompiler

    if not ARCHITECTURE.fullmatch(name):
        raise DeviceError(f"{name!r} names no architecture; they look like 'sm_90' or 'sm_90a'")
    return CudaCompiler(name)


def compiler_for(target: str | devices.Device | None) -> base.Compiler:
    if isinstance(target, str) and target.startswith(("sm", "compute")):
        return _for_architecture(target)
    return devices.device(target)._backend.compiler


def compilers_for_signatures() -> list[base.Compiler]:
    """Quickest first. Neither opens a driver."""
    return [_for_architecture("sm_90a"), devices.host()._backend.compiler]
