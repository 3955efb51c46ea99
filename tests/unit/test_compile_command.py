"""`kernelkit compile` leaves a cache from which a later process compiles nothing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from kernelkit._cli.main import main

FILES = {
    "include/size.h": "#define BASE 40",
    "kernels.cu": """
        #include <size.h>
        __global__ void first(float* x) { *x = BASE + MORE; }
        __global__ void second(float* x) { *x = -BASE; }
        template <class T> __global__ void generic(T* x) { *x = 5; }""",
    "kernels.metal": "kernel void twice(const device float* x, device float* y) { *y = 2 * *x; }",
    "refused.cu": '__global__ void f(float* x) { asm volatile("exit;"); }',
    "needs_gpu.py": """
import contextlib, numpy as np, kernelkit as kk
for source in "#include <mma.h>\\n__global__ void on_tensor_cores(float* x) {}", "__global__ void f(float*) { oops; }":
    with contextlib.suppress(kk.UnsupportedError, kk.CompileError):
        kk.kernel(source)(np.zeros(1, "f4"), threads=1)
""",
    "broken.cu": "__global__ void f(float* x) { oops; }",
    "library.py": """
import numpy as np, kernelkit as kk
fill = kk.kernel("template <class T, int N> __global__ void fill(T* x) { *x = N; }", fast_math=True)
with_ptx = kk.kernel('__global__ void fill(float* x) { asm volatile(""); asm("st.f32 [%0], 7.0;" :: "l"(x)); }')

def work(device):
    x, y = np.zeros(1, "f4"), np.zeros(1, "i2")
    kk.first_of(with_ptx, fill.specialize(N=7))(x, threads=1, device=device)
    fill.specialize(N=8)(y, threads=1, device=device)
    return x[0], y[0]
""",
    "warm_up.py": "import library, os, sys\nif __name__ == '__main__': library.work('cpu'); os.chdir('/'); sys.exit()",
}


@pytest.fixture
def compile_(tmp_path, cache_dir, monkeypatch, capsys):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    yield lambda *arguments: (main(["compile", *arguments]), *capsys.readouterr())
    sys.modules.pop("library", None)


@pytest.fixture
def run_read_only(cache_dir, run_python):
    """Root writes whatever the modes are, so the process is also watched for attempts."""

    def run(script, **environment):
        watch = f"""
        import os, sys
        def watch(event, arguments):
            if event == "open" and str(arguments[0]).startswith({str(cache_dir)!r}):
                assert not arguments[2] & (os.O_WRONLY | os.O_RDWR), arguments
        sys.addaudithook(watch)
        """
        subprocess.run(["chmod", "-R", "a-w", cache_dir], check=True)
        try:
            return run_python(watch + script, PYTHONWARNINGS="error", **environment)
        finally:
            subprocess.run(["chmod", "-R", "u+w", cache_dir], check=True)

    return run


def test_source_files(device, compile_, run_read_only):
    status, output, errors = compile_(f"--arch={device}", "kernels.cu", "kernels.metal", "-Iinclude", "-DMORE=2")
    assert status == 0 and "second" in output and "the template generic is left out" in errors
    assert compile_(f"--arch={device}", "kernels.cu", "-Iinclude", "-DMORE=2", "--kernel=generic<float>")[0] == 0
    script = f"""
        from pathlib import Path
        file, options = Path.cwd() / "kernels.cu", {{"include_dirs": ["include"], "defines": {{"MORE": 2}}}}
        program, x = kk.program(file, **options), np.zeros(4, "f4")
        launch = {{"threads": 1, "device": "{device}"}}
        for index, kernel in enumerate([kk.kernel(file, "first", **options), program["second"], program["generic"]]):
            kernel(x[index:], **launch)
        twice = kk.kernel(file.with_suffix(".metal"), **options)
        twice(x[:1], x[3:], **launch)
        twice(x, x, **launch)
        print(x.tolist(), kk.cache.info().compiles)
    """
    assert run_read_only(script) == "[84.0, -40.0, 5.0, 84.0] 0\n"


def test_a_script_on_the_devices_present(device, compile_, run_read_only, tmp_path):
    assert compile_("warm_up.py")[0] == 0
    assert Path.cwd() == tmp_path
    script = f"import library; print(*library.work('{device}'), kk.cache.info().compiles)"
    assert run_read_only(script, PYTHONPATH=str(tmp_path)) == "7.0 8 0\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs NVRTC")
def test_a_script_that_runs_on_the_cpu_fills_the_cache_of_a_card(compile_, run_read_only, tmp_path):
    status, output, _ = compile_("--arch=sm_90", "--arch=sm_80", "warm_up.py")
    assert status == 0 and "fill<short, 8>" in output and "sm_80" in output and "6 entries" in output
    driver = Path(__file__).parents[1] / "backends" / "fake_cuda.cpp"
    subprocess.run(["c++", "-std=c++17", "-shared", "-fPIC", driver, "-o", tmp_path / "libcuda.so.1"], check=True)
    script = "import library; library.work('cuda'); print(kk.cache.info().hits, kk.cache.info().compiles)"
    no_compiler = {"KERNELKIT_CXX": os.devnull, "LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    assert run_read_only(script, **no_compiler) == "2 0\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs NVRTC")
def test_a_script_may_catch_errors_and_what_the_cpu_refused_is_compiled_for_the_card(compile_):
    status, output, errors = compile_("--arch=sm_90", "needs_gpu.py")
    assert (status, errors) == (0, "") and "on_tensor_cores" in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["broken.cu"], "oops"),
        (["refused.cu"], "cannot run on cpu"),
        (["absent.cu"], "cannot read"),
        (["absent.py"], "there is no file"),
        (["library.py"], "launched no kernel"),
        (["kernels.metal", "--kernel=thrice"], "no kernel 'thrice'"),
        (["kernels.metal", "--arch=hopper"], "'hopper' names no device"),
        (["warm_up.py", "-DN=1"], "-D is for source files"),
    ],
)
def test_failures_name_their_cause(compile_, arguments, cause):
    status, _, errors = compile_("--arch=cpu", *arguments)
    assert status == 1 and cause in errors


@pytest.mark.filterwarnings("ignore:kernelkit cannot use its cache")
@pytest.mark.parametrize("setting", [("KERNELKIT_CACHE_SIZE", "100"), ("KERNELKIT_CACHE_DIR", "kernels.cu/below")])
def test_it_fails_if_the_cache_does_not_keep_the_kernels(compile_, monkeypatch, setting):
    monkeypatch.setenv(*setting)
    status, _, errors = compile_("--arch=cpu", "kernels.metal")
    assert status == 1 and "2 of 2 entries are not in" in errors
