import sys

import pytest


@pytest.fixture(scope="session")
def torch_caches(tmp_path_factory):
    """PyTorch's caches on disk know nothing of an operator's Python, and would hide a change in it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.mktemp("inductor")))
        yield


@pytest.fixture
def fresh_torch_compiler(torch_caches, request):
    torch = sys.modules["torch"]
    device = request.getfixturevalue("device") if "device" in request.fixturenames else None
    needs_gpu = request.node.get_closest_marker("gpu") or (device and device.kind == "cuda")
    if needs_gpu and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    torch.compiler.reset()
