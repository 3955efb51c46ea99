import gc
import importlib
import os
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest

import kernelkit as kk


def pytest_addoption(parser):
    explanation = "skip the tests that need NVRTC, instead of failing them"
    parser.addoption("--without-nvrtc", action="store_true", default=sys.platform != "linux", help=explanation)
    explanation = "pass for a Mac, with a fake of Metal's API; add `-m metal` to run only the tests that use it"
    parser.addoption("--fake-metal", action="store_true", help=explanation)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except kk.DeviceError as error:
        if item.config.getoption("--without-nvrtc") and ("NVRTC" in str(error) or "nvJitLink" in str(error)):
            pytest.skip("needs NVRTC")
        raise


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")
    config.addinivalue_line("markers", "metal: uses an Apple GPU, real or fake")
    config.addinivalue_line("markers", "fake_metal: needs --fake-metal")
    config.addinivalue_line("markers", "any_language: compiles no CUDA source, so its `device` may be an Apple GPU")
    config.addinivalue_line("markers", "translated: tests the translator, so its `device` is never an Apple GPU")
    config.addinivalue_line("markers", "interrupts: a signal stops a running CPU kernel, or its other workers")
    if config.getoption("--fake-metal"):
        importlib.import_module("fake_metal").install()
    # A shell starts a background job with Ctrl-C ignored, and the tests of Ctrl-C would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # JAX would otherwise take most of the GPU's memory for itself.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_generate_tests(metafunc):
    if "device" not in metafunc.fixturenames:
        return
    test = metafunc.definition
    takes_apple = test.path.parent.name == "metal" or test.get_closest_marker("any_language")
    devices = [pytest.param(each, id=str(each)) for each in kk.devices() if each.kind != "metal"]
    if takes_apple and not test.get_closest_marker("translated"):
        devices += [pytest.param(d, id=str(d), marks=pytest.mark.metal) for d in kk.devices() if d.kind == "metal"]
    metafunc.parametrize("device", devices)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and kk.devices()[0].kind != "cuda":
        pytest.skip("no NVIDIA GPU")
    if item.get_closest_marker("fake_metal") and not item.config.getoption("--fake-metal"):
        pytest.skip("needs --fake-metal")


@pytest.fixture(autouse=True)
def metal_is_used_properly(request):
    """The fake's complaints count even where they were swallowed, as in a destructor or a thread."""
    yield
    if request.config.getoption("--fake-metal"):
        fake = sys.modules["fake_metal"]
        misuses = list(fake.misuses)
        for record in (fake.misuses, fake.machine.log, fake.machine.compiled):
            record.clear()
        assert not misuses


@pytest.fixture(autouse=True)
def gpu_memory_is_given_back(request):
    """Other workers need what a large test leaves in PyTorch's pool."""
    yield
    if request.node.get_closest_marker("gpu") and "torch" in sys.modules:
        gc.collect()
        sys.modules["torch"].cuda.empty_cache()
        kk.devices()[0].trim()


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
def start_python(request):
    """Starts a script, which finds `kk` and `np` imported, in a new process."""

    prologue = "import numpy as np, kernelkit as kk\n"
    if request.config.getoption("--fake-metal") and request.node.get_closest_marker("metal"):
        folder = os.path.dirname(__file__)
        prologue += f"import sys; sys.path.append({folder!r}); import fake_metal; fake_metal.install()\n"

    def start(script, **environment):
        code = prologue + textwrap.dedent(script)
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


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def no_results(session_cache):
    """The folder of tuning results, which does not exist yet. Compiled kernels stay."""
    folder = kk.cache.info().directory / "tuned"
    shutil.rmtree(folder, ignore_errors=True)
    return folder
