"""Pins everything that is public. A line may be added to public_interface.txt, but never changed or removed.

`python tests/unit/test_public_interface.py` prints the lines as they are now.
"""

import argparse
import importlib
import inspect
import os
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest

import kernelkit as kk

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("public_interface.txt")
MODULES = ["", ".cache", ".ops", ".atomistic", ".testing"]
MODULES += [f".integrations.{name}" for name in ("mlx", "torch", "jax", "transformers")]
PROTOCOLS = {"__call__", "__enter__", "__await__", "__getitem__", "__iter__", "__len__", "__array__", "__dlpack__"}


def signature(function):
    """Without annotations, which no call depends on."""
    found = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(found.replace(parameters=parameters, return_annotation=found.empty))


def members(label, value):
    inherited = dir(tuple if isinstance(value, tuple) else Exception if isinstance(value, Exception) else object)
    for name in dir(value):
        if name not in inherited and (name in PROTOCOLS or not name.startswith("_")):
            is_method = inspect.isroutine(inspect.getattr_static(value, name, None)) and name not in PROTOCOLS
            yield f"{label}.{name}{signature(getattr(value, name)) if is_method else ''}"


def caught(call):
    with pytest.raises(kk.Error) as error:
        call()
    return error.value


def results():
    """One of each kind of object that the interface hands out."""
    source = "__global__ void fill(int* x, int n) { if (n) __trap(); *x = 1; }"
    kernel, x, device = kk.kernel(source), np.zeros(1, "int32"), kk.device("cpu")
    tuned = kk.autotune({"n": [0]})(lambda x, *, n: kernel(x, n, threads=1))
    with kk.profile() as profile:
        kernel(x, 0, threads=1)
    with kk.capture(device) as graph:
        kernel(x, 0, threads=1)
    stream, report = kk.Stream(device), tuned.tune(x)
    return {
        "array": kk.asarray(x),
        "patch": kk.integrations.transformers.Patch({}),
        "cache info": kk.cache.info(),
        "compile error": caught(lambda: kk.kernel("__global__ void f() { x; }").compile(device)),
        "compiled": kernel.compile(device),
        "device": device,
        "event": stream.record(),
        "fault": caught(lambda: kernel(x, 1, threads=1)),
        "graph": graph,
        "kernel": kernel,
        "limits": device.limits,
        "memory": device.memory(),
        "parameter": kernel.signature[0],
        "pointer": kk.Pointer(0),
        "profile": profile,
        "program": kk.program(source),
        "report": report,
        "stats": profile.stats["fill"],
        "stream": stream,
        "timing": kk.bench(lambda: kernel(x, 0, threads=1)),
        "trial": report.trials[0],
        "tuned": tuned,
    }


def command_line(parser, words="kernelkit"):
    yield words
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield from command_line(command, f"{words} {name}")
        elif not isinstance(action, argparse._HelpAction):
            yield from (f"{words} {each}" for each in action.option_strings or [f"<{action.dest}>{action.nargs or ''}"])


def interface():
    for suffix in MODULES:
        module = importlib.import_module(f"kernelkit{suffix}")
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(value) and issubclass(value, Exception):
                yield from (f"{path} is a {base.__name__}" for base in value.__mro__[1:-2])
            else:
                takes_arguments = callable(value) and value not in (kk.Array, kk.Event)
                yield path + (signature(value) if takes_arguments else "")
    for label, value in results().items():
        yield from members(f"<{label}>", value)
    yield from command_line(importlib.import_module("kernelkit._cli.main")._parser())
    package = Path(kk.ops.__file__).parents[1]
    yield from re.findall(r"KERNELKIT_\w+", (package / "_environment.py").read_text())
    yield from re.findall(r"--kk-[\w-]+|\bkk_\w+", (package / "testing/_plugin.py").read_text())
    for header in (package / "include/kernelkit").iterdir():
        text = re.sub(r"namespace detail {.*?// namespace detail", "", header.read_text(), flags=re.DOTALL)
        names = re.findall(
            r"^(?:__device__ inline|KERNELKIT_FUNCTION) \w+ (\w+)\(|^KERNELKIT_LDMATRIX\((\w+)", text, re.M
        )
        yield from (f"<kernelkit/{header.name}> {''.join(name)}" for name in names)


@pytest.fixture(scope="module")
def now(session_cache):
    return set(interface())


def test_nothing_public_has_changed_or_gone(now):
    assert not set(PINNED.read_text().splitlines()) - now


def test_nothing_has_become_public_unnoticed(now):
    assert not now - set(PINNED.read_text().splitlines())


def test_options_and_launch_keywords(tmp_path):
    """They pass through `**`, so no signature shows them."""
    options = {"language": "cuda", "defines": {"N": 3}, "include_dirs": [tmp_path], "flags": [], "cpu_flags": []}
    options |= {"fast_math": False, "optimize": True, "debug": False, "signature": None, "lints": {"spills": "allow"}}
    kernel, x = kk.kernel("__global__ void add(int* x) { *x += N; }", **options), np.zeros(1, "int32")
    kernel(x, grid=1, block=1, shared=0, cluster=None, stream=None, device="cpu")
    kernel(x, threads=1, block=1)
    assert x[0] == 6


def test_the_manual_has_every_public_name():
    words = set(re.findall(r"[\w-]+", (ROOT / "docs/api.md").read_text()))
    names = re.findall(r"^(?:kernelkit|<[\w ]+>)(?:\.\w+)*\.([a-zA-Z]\w*)", PINNED.read_text(), re.MULTILINE)
    assert names and not set(names) - words


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["KERNELKIT_CACHE_DIR"]:
        print(*sorted(set(interface())), sep="\n")
