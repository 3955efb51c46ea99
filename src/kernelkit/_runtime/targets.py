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


def of_card(name: str) -> str:
    """What a launch on a card of this architecture compiles for. A device's name stays as it is."""
    from kernelkit._backends.cuda.compiler import target_of_card

    return target_of_card(name)


def compilers_for_signatures() -> list[base.Compiler]:
    """Quickest first. Neither opens a driver."""
    return [_for_architecture("sm_90a"), devices.host()._backend.compiler]
