"""assert_parity."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import kernelkit as kk
from kernelkit._comparison.copies import Snapshot
from kernelkit._comparison.differences import require_close, require_exact
from kernelkit._comparison.results import Mismatch, map_arrays, pairs


def assert_parity(fn: Callable[..., Any], reference: Callable[..., Any], *args: Any) -> None:
    """On every device, `fn` must return and write what `reference` does.

    `reference` gets NumPy copies of the arrays in `args`, and `fn` gets `kk.Array` copies on each device in turn.
    A device on which `fn` raises `UnsupportedError` is named in a warning; at least one must run it.
    """
    __tracebackhide__ = True
    found: dict[int, tuple[Any, str]] = {}
    map_arrays(args, lambda array, path: found.setdefault(id(array), (array, path)), "args")
    snapshot = Snapshot([array for array, _ in found.values()])

    def call(function: Callable[..., Any], copies: list[Any]) -> Any:
        copy_of = dict(zip(found, copies, strict=True))
        return function(*map_arrays(args, lambda array, _: copy_of[id(array)], ""))

    wanted = snapshot.on_host()
    wanted_result = call(reference, wanted)
    written = [after.tobytes() != before.tobytes() for after, before in zip(wanted, snapshot.on_host(), strict=True)]

    def check(device: Any) -> None:
        copies = snapshot.on_device(device)
        for pair in pairs(call(fn, copies), wanted_result, "result"):
            require_close(pair, None)
        for (_, path), got, want, is_output in zip(found.values(), copies, wanted, written, strict=True):
            for pair in pairs(got, want, path if is_output else f"{path}, which the reference leaves alone"):
                if is_output:
                    require_close(pair, None)
                else:
                    require_exact(pair)

    passed, failed, refused = [], [], []
    for device in kk.devices():
        try:
            check(device)
            passed.append(f"{device} agrees")
        except Mismatch as mismatch:
            failed.append(f"on {device}, {mismatch}")
        except kk.UnsupportedError as error:
            refused.append(f"{device} refused: {error}")
        except Exception as error:
            error.add_note(f"assert_parity was running on {device}")
            raise
    if failed or not passed:
        raise AssertionError("\n".join([*(failed or ["no device ran it"]), *passed, *refused]))
    if refused:
        warnings.warn("assert_parity: " + "; ".join(refused), stacklevel=2)
