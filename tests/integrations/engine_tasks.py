"""A user's script: `python engine_tasks.py dask|ray` sends work to the local cluster of that engine's example."""

import ipaddress
import os
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest

import kernelkit as kk

EXAMPLES = Path(__file__).parents[2] / "examples"
HEADER = "#define BASE 40"
CUDA = '#include "base.h"\ntemplate <class T> __global__ void f(T* out, const T* x) { *out = BASE + STEP * *x; }'
METAL = '#include "base.h"\nkernel void f(device float* out, const device float* x) { *out = BASE - *x; }'


def launch(kernel, x):
    kernel(out := np.zeros(1, np.float32), x, threads=1, block=1, device=kk.device())
    return out[0], os.getpid()


@kk.autotune({"factor": [3, 2]}, reference=lambda x: 2 * x)
def twice(x, *, factor):
    """Of `__main__`, which on a worker of another machine is another module."""
    return factor * x


def check_that_work_travels(call):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in ("base.h", HEADER), ("f.cu", CUDA), ("f.metal", METAL):
            (folder / file).write_text(text)
        cuda, metal = kk.kernel(folder / "f.cu", defines={"STEP": 1}), kk.program(folder / "f.metal")
        tripled = cuda.specialize(STEP=3)
        assert len(cuda.signature) == len(tripled.signature) == 2 and metal.names == ["f"]
    before, two = kk.cache.info().compiles, kk.constant(np.full(1, 2, np.float32))

    @kk.autotune({"STEP": [1, 5]}, reference=lambda x: 40 + 5 * x)
    def tuned(x, *, STEP):
        return np.array([launch(cuda.specialize(STEP=STEP), x)[0]])

    results = [call(launch, kernel, two) for kernel in (cuda, tripled, kk.first_of(metal["f"], cuda))]
    assert [value for value, _ in results] == [42, 46, 38]
    assert os.getpid() not in [process for _, process in results]
    assert call(lambda function: function(np.ones(1, np.float32)), tuned) == 45
    assert call(lambda x: twice(x), np.ones(1)) == call(lambda function: function(np.ones(1)), twice) == 2
    assert kk.cache.info().compiles == before
    with pytest.raises(kk.CompileError, match="oops") as caught:
        call(launch, kk.kernel("\n__global__ void f(float* out, const float* x) { oops; }"), two)
    assert caught.value.line == 2


def check_that_all_listen_on_loopback():
    hosts = set()
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        try:
            hosts |= {each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN}
        except psutil.NoSuchProcess:
            continue
    assert hosts and all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts), hosts


def on_dask():
    with runpy.run_path(str(EXAMPLES / "dask_cluster.py"))["local_cluster"]() as client:
        check_that_all_listen_on_loopback()
        assert client.submit(twice, np.ones(1)).result() == 2
        check_that_work_travels(lambda function, *arguments: client.submit(function, *arguments).result())


def on_ray():
    with runpy.run_path(str(EXAMPLES / "ray_tasks.py"))["local_cluster"]():
        import ray

        check_that_all_listen_on_loopback()
        check_that_work_travels(lambda function, *arguments: ray.get(ray.remote(function).remote(*arguments)))
        check_that_all_listen_on_loopback()


if __name__ == "__main__":
    {"dask": on_dask, "ray": on_ray}[sys.argv[1]]()
    print("all travelled")
