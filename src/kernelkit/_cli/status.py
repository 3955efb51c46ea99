"""`kernelkit devices` and `kernelkit cache`."""

from __future__ import annotations

import kernelkit as kk
from kernelkit._cli.tables import print_table
from kernelkit._runtime.devices import KINDS


def show_devices() -> bool:
    rows, notes = [], []
    for device in kk.devices():
        try:
            compiler = device._backend.compiler.version()
        except kk.DeviceError as error:
            compiler = "missing"
            notes.append(f"{device}: {error}")
        limits = device.limits
        cores = None if device.kind == "metal" else limits.multiprocessors  # Metal does not tell
        rows.append((device, device.name, cores, f"{limits.memory_bytes / 2**30:.1f} GiB", compiler))
    for kind in KINDS:
        try:
            kk.device(kind)
        except kk.DeviceError as error:
            notes.append(str(error))
    print_table(["device", "name", "cores>", "memory>", "compiler"], rows)
    print("", *notes, sep="\n")
    return True


def manage_cache(clear: bool) -> bool:
    info = kk.cache.info()
    if clear:
        kk.cache.clear()
    print(f"{'removed ' * clear}{info.entries} entries, {info.bytes} bytes, in {info.directory}")
    return True
