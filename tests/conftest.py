import os
import subprocess
import sys
import textwrap

import pytest

import kernelkit as kk


def pytest_addoption(parser):
    explanation = "skip the tests that need NVRTC, instead of failing them"
    parser.addoption("--without-nvrtc", action="store_true", default=sys.platform != "linux", help=explanation)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except kk.DeviceError as error:
        if item.config.getoption("--without-nvrtc") and "NVRTC" in str(error):
            pytest.skip("needs NVRTC")
        raise


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")
    # JAX would otherwise take most of the GPU's memory for itself.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", kk.devices(), ids=str)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and kk.devices()[0].kind != "cuda":
        pytest.skip("no NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Tests start from an empty cache, and leave the user's alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNELKIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("KERNELKIT_DEVICE", raising=False)
        yield


@pytest.fixture
def cache_dir(tmp_path, monkeypatch):
    """An empty cache, in memory too."""
    monkeypatch.setenv("KERNELKIT_CACHE_DIR", str(tmp_path / "cache"))
    kk.cache.clear()
    return tmp_path / "cache"


@pytest.fixture
def start_python():
    """Starts a script, which finds `kk` and `np` imported, in a new process."""

    def start(script, **environment):
        code = "import numpy as np, kernelkit as kk\n" + textwrap.dedent(script)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", code], env=os.environ | environment, text=True, **pipes)

    return start


@pytest.fixture
def run_python(start_python):
    """Runs such a script to its end, and gives what it printed."""

    def run(script, **environment):
        process = start_python(script, **environment)
        try:
            output, errors = process.communicate(timeout=240)
        finally:
            process.kill()
        assert process.returncode == 0, output + errors
        return output

    return run
