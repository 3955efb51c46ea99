"""`kernelkit profile`."""

from __future__ import annotations

import runpy
import sys
from argparse import Namespace

import kernelkit as kk


def run(options: Namespace) -> bool:
    """The script's own exit or exception ends the process, after the report."""
    if not options.script.is_file():
        raise kk.ArgumentError(f"there is no file {options.script}")
    # The script may change the working directory.
    trace = options.trace and options.trace.absolute()
    if trace and not trace.parent.is_dir():
        raise kk.ArgumentError(f"there is no folder {trace.parent} for the trace")
    sys.argv = [str(options.script), *options.arguments]
    sys.path.insert(0, str(options.script.resolve().parent))
    profile = kk.profile()
    try:
        with profile:
            runpy.run_path(str(options.script), run_name="__main__")
    finally:
        print(profile)
        if trace:
            profile.save(trace)
    return True
