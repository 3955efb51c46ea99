"""The pytest plugin. It opens no driver unless a test asks for `kk_device`."""

from __future__ import annotations

from typing import Any

import pytest

import kernelkit as kk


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
