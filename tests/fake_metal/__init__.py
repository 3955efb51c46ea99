"""A strict stand-in for PyObjC's `Metal` and `objc`, which runs the Metal text that it is given on the CPU.

It holds Apple's rules as they are documented, and so cannot show that a Mac follows them. Nothing runs until somebody
waits for it, new memory holds rubbish, and a broken rule is both raised and kept in `misuses`.
"""

import sys
from types import ModuleType

from fake_metal import bridge, device, shaders
from fake_metal.bridge import Misuse, machine, misuses

__all__ = ["Misuse", "install", "machine", "misuses"]


def install():
    metal, objc = ModuleType("Metal"), ModuleType("objc")
    machine.device = device.MTLDevice()
    vars(metal).update(
        MTLCreateSystemDefaultDevice=lambda: machine.device if machine.has_gpu and machine.has_display else None,
        MTLCopyAllDevices=lambda: [machine.device] * machine.has_gpu,
        MTLSizeMake=bridge.make_size,
        MTLCompileOptions=shaders.MTLCompileOptions,
        MTLFunctionConstantValues=shaders.MTLFunctionConstantValues,
    )
    vars(objc).update(
        autorelease_pool=bridge.autorelease_pool,
        objc_object=bridge.object_at,
        registerMetaDataForSelector=bridge.register_metadata,
    )
    sys.modules.update(Metal=metal, objc=objc)
