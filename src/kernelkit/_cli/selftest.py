"""`kernelkit selftest`."""

from __future__ import annotations

import platform
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial

import kernelkit as kk
from kernelkit._backends.metal.device import MetalDevice
from kernelkit._cli.selftest_checks import APPLE_CHECKS, CHECKS, Skipped
from kernelkit._runtime.devices import Device

_IS_MAC = sys.platform == "darwin"
_PASSED, _FAILED, _SKIPPED = "ok", "FAILED", "skipped"


def _try(title: str, check: Callable[[], object]) -> str:
    # The title comes first, so that a crash shows where it happened.
    print(f"  {title:<66}", end="", flush=True)
    try:
        check()
        verdict, reason = _PASSED, ""
    except Skipped as skipped:
        verdict, reason = _SKIPPED, f": {skipped}"
    except Exception as error:
        verdict, reason = (
            _FAILED,
            "".join(f"\n      {line}" for line in f"{type(error).__name__}: {error}".splitlines()),
        )
    print(verdict + reason, flush=True)
    return verdict


def _checks_for(device: Device) -> dict[str, Callable[[], object]]:
    backend = device._backend
    checks: dict[str, Callable[[], object]] = {title: partial(check, device) for title, check in CHECKS.items()}
    if isinstance(backend, MetalDevice):
        checks |= {title: partial(check, backend) for title, check in APPLE_CHECKS.items()}
    return checks


def run(spec: str | None) -> bool:
    """On one device, or on all."""
    devices = kk.devices() if spec is None else [kk.device(spec)]
    print(f"kernelkit {kk.__version__}, Python {platform.python_version()}, {platform.platform()}")
    verdicts = Counter[str]()
    if spec is None and _IS_MAC and all(each.kind != "metal" for each in devices):
        print("\nmetal")
        verdicts[_try("this Mac's GPU", partial(kk.device, "metal"))] += 1
    for device in devices:
        try:
            print(f"\n{device}: {device.name}, {device._backend.compiler.version()}")
        except kk.DeviceError as error:
            print(f"\n{device}: {device.name}: {_SKIPPED}: {error}")
            verdicts[_SKIPPED] += len(CHECKS)
            continue
        verdicts.update(_try(title, check) for title, check in _checks_for(device).items())
    print(f"\n{verdicts[_PASSED]} passed, {verdicts[_FAILED]} failed, {verdicts[_SKIPPED]} skipped")
    return bool(verdicts[_PASSED]) and not verdicts[_FAILED]
