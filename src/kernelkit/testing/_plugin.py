"""The pytest plugin. It opens no driver unless a test asks for `kk_device`."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import nullcontext
from typing import Any

import pytest

import kernelkit as kk


def pytest_addoption(parser: pytest.Parser) -> None:
    explanation = "run every kernelkit launch on the CPU, checked for overruns, races and the like"
    parser.getgroup("kernelkit").addoption("--kk-sanitize", action="store_true", help=explanation)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "kk_unsanitized: --kk-sanitize leaves this test alone")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    is_wanted = item.config.getoption("--kk-sanitize") and not item.get_closest_marker("kk_unsanitized")
    with kk.sanitize() if is_wanted else nullcontext():
        return (yield)


def _chooses_its_devices(metafunc: pytest.Metafunc) -> bool:
    for marker in metafunc.definition.iter_markers("parametrize"):
        names = marker.args[0] if marker.args else marker.kwargs["argnames"]
        if "kk_device" in (names.replace(",", " ").split() if isinstance(names, str) else names):
            return True
    return False


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "kk_device" in metafunc.fixturenames and not _chooses_its_devices(metafunc):
        metafunc.parametrize("kk_device", [str(device) for device in kk.devices()], indirect=True)


@pytest.fixture(scope="session")
def kk_device(request: pytest.FixtureRequest) -> Any:
    """Each kernelkit device that is present, in turn."""
    return kk.device(getattr(request, "param", None))
