"""Real clusters of Dask, Ray and torchrun, each on loopback."""

import importlib.util
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
TASKS = Path(__file__).with_name("engine_tasks.py")


def needs(package):
    return pytest.mark.skipif(importlib.util.find_spec(package) is None, reason=f"needs {package}")


@pytest.fixture
def run(cache_dir):
    """Runs Python, with a proxy that catches any web request for another machine."""
    # Ray's sockets need a shorter path than pytest's folders have.
    with socket.create_server(("127.0.0.1", 0)) as proxy, tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        settings = {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1,localhost"}
        settings |= {"RAY_TMPDIR": scratch, "DASK_TEMPORARY_DIRECTORY": scratch}

        def run(*arguments, **environment):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            command, environment = [sys.executable, *arguments], os.environ | settings | environment
            with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as process:
                try:
                    output, errors = process.communicate(timeout=480)
                finally:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
            assert process.returncode == 0, output + errors
            assert not select.select([proxy], [], [], 0)[0], proxy.accept()[0].recv(200)
            return output

        yield run


@needs("distributed")
def test_the_dask_example(run):
    assert "8 chunks agree" in run(EXAMPLES / "dask_cluster.py")


@needs("ray")
def test_the_ray_example(run, cache_dir):
    assert "8 tasks agree" in run(EXAMPLES / "ray_tasks.py")
    assert len(list(cache_dir.glob("tuned/*.json"))) == 1


@pytest.mark.parametrize(
    "engine", [pytest.param("dask", marks=needs("distributed")), pytest.param("ray", marks=needs("ray"))]
)
def test_work_travels_without_its_files(run, engine):
    assert "all travelled" in run(TASKS, engine)


@needs("torch")
def test_the_torchrun_example(run, tmp_path):
    # PyTorch's TCP store listens on every interface, so the ranks meet through files.
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={tmp_path / 'agents'}"]
    output = run(
        *["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1", *meeting],
        *[EXAMPLES / "torchrun_ranks.py", f"file://{tmp_path / 'ranks'}"],
        TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1",
        GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0",
        CUDA_VISIBLE_DEVICES=os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0],
    )
    assert "2 ranks agree with PyTorch; compiles: 1" in output
