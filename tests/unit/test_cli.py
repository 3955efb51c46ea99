import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kernelkit as kk
from kernelkit._cli import demo
from kernelkit._cli.main import main

GOOD = """
#include <size.h>
__global__ void scale(float* x, float by) {
    __shared__ float s[SIZE]; s[threadIdx.x] = by; __syncthreads(); *x *= s[WHICH]; }
template <class T> __global__ void open(T* x) {}
template <class T> __global__ void closed(const T* x) {}
template __global__ void closed<int>(const int*);
"""


@pytest.fixture
def check(tmp_path, capsys):
    (tmp_path / "size.h").write_text("#define SIZE 64")

    def run(source, *options, name="kernels.cu"):
        (tmp_path / name).write_text(source)
        status = main(["check", str(tmp_path / name), f"-I{tmp_path}", "-DWHICH=3", *options])
        return status, *capsys.readouterr()

    return run


def test_demo_runs_on_every_device(capsys):
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    assert output.count(" ok") == sum(2 if each.kind == "metal" else 6 for each in kk.devices()) and "float64" in output


def test_demo_fails_on_a_wrong_result(capsys, monkeypatch):
    case = next(demo._metal_cases())
    monkeypatch.setattr(demo, "_metal_cases", lambda: [case._replace(expected=case.expected * float("nan"))])
    assert main(["demo"]) == 1
    assert "WRONG" in capsys.readouterr().out


def test_devices_says_why_one_is_missing(capsys):
    assert main(["devices"]) == 0
    output = capsys.readouterr().out
    assert kk.device("cpu").name in output
    for kind in ("cuda", "metal"):
        assert (f"'{kind}' is not available" in output) == all(each.kind != kind for each in kk.devices())


@pytest.mark.parametrize("arch", ["90", "9.0", "H100"])
def test_check_shows_how_to_name_an_architecture(check, arch):
    status, _, errors = check(GOOD, "--arch", arch)
    assert status == 1 and "'sm_90'" in errors


def test_check_does_not_compile_python(check):
    status, _, errors = check("import kernelkit", name="kernels.py")
    assert status == 1 and "is Python" in errors and "kernelkit compile" in errors


def test_check_offers_the_cpu_when_a_compiler_is_missing(check):
    status, _, errors = check(GOOD, "--arch", "cuda:99")
    assert status == 1 and "--arch cpu" in errors


def test_check_as_a_table(check):
    status, output, _ = check(GOOD)
    assert status == 0
    assert all(
        text in output for text in ("scale(float* x, float by)", "closed<int>(const int* x)", "a template", "256")
    )


def test_check_as_json(check):
    status, output, _ = check(GOOD, "--json", "--arch", "sm_80", "--kernel", "scale", "--kernel", "open<double>")
    report = json.loads(output)
    scale, instance = report["files"][0]["kernels"]
    assert (status, report["ok"], report["arch"]) == (0, True, "sm_80")
    assert (scale["registers"] > 0, scale["spill_bytes"], scale["shared_bytes"]) == (True, 0, 256)
    assert instance["parameters"] == [{"name": "x", "type": "double*", "writable": True}]


@pytest.mark.parametrize("arch", ["sm_90", "cpu"])
def test_check_fails_on_errors(check, arch):
    broken = "template <class T> __global__ void f(T* x) {}\nint y = ;"
    status, _, errors = check(broken, "--arch", arch)
    assert status == 1 and "kernels.cu:2" in errors
    status, output, _ = check(broken, "--arch", arch, "--json")
    (error,) = json.loads(output)["files"][0]["errors"]
    assert (status, error["type"], error["line"], error["text"]) == (1, "CompileError", 2, "int y = ;")


def test_check_wants_kernels_except_in_headers(check):
    assert [check("__device__ int one() { return 1; }", name=name)[0] for name in ("a.cu", "a.cuh")] == [1, 0]
    assert check(GOOD, "--kernel", "absent")[0] == main(["check", "absent.cu"]) == 1


def test_cache_commands(cache_dir, capsys):
    kk.kernel("__global__ void f() {}").compile("sm_90")
    assert [main(["cache", action]) for action in ("info", "clear", "info")] == [0, 0, 0]
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(",")[0] for line in lines] == ["1 entries", "removed 1 entries", "0 entries"]
    assert str(cache_dir) in lines[0]


def test_the_kernels_that_we_ship_compile_for_a_gpu():
    package = Path(kk.__file__).parent
    assert main(["check", str(package / "_cli" / "demo.cu")]) == 0
    assert main(["check", str(package / "_runtime" / "strided_copy.cu"), "--kernel", "strided_copy<4, 2>"]) == 0


METAL = """
#include <size.h>
float weight() { return SIZE * 0.5; }
kernel void fill(device float* x, uint i [[thread_position_in_grid]]) { x[i] = weight() + WHICH; }
template <class T> kernel void open(device T* x) {}
template <class T> kernel void closed(const device T* x) { threadgroup T unused[2]; }
template [[host_name("closed_int")]] kernel void closed<int>(const device int*);
"""


def test_check_takes_metal(check):
    status, output, _ = check(METAL, "--json", name="kernels.metal")
    kernels = json.loads(output)["files"][0]["kernels"]
    assert status == 0 and {k["name"]: k["compiled"] for k in kernels} == {
        "fill": True,
        "closed_int": True,
        "open": False,
    }
    status, _, errors = check(METAL.replace("0.5", "absent"), name="kernels.metal")
    assert status == 1 and "kernels.metal:3" in errors


def test_translate_prints_cuda_that_runs(tmp_path, capsys):
    (tmp_path / "size.h").write_text("#define SIZE 64")
    (path := tmp_path / "kernels.metal").write_text(METAL)
    command = ["translate", str(path), f"-I{tmp_path}", "-DWHICH=3"]
    assert main(command) == 0
    program = kk.program(capsys.readouterr().out)
    assert program.names == ["__kk_metal::fill", "__kk_metal::open", "__kk_metal::closed"]
    program["fill"](x := np.zeros(4, np.float32), 3, 1, 1, 1, threads=4)
    assert x.tolist() == [35, 35, 35, 0]
    assert main([*command, "--kernel", "closed_int"]) == 0
    output = capsys.readouterr().out
    assert "closed_int is __kk_metal::closed<int>" in output and "__shared__" in output and "weight" not in output


@pytest.mark.parametrize(
    ("name", "source", "problem"),
    [
        ("a.cu", "__global__ void f() {}", "not Metal"),
        ("a.metal", "kernel void f() { double x; }", "a.metal:1"),
        ("a.metal", "kernel void f(texture2d<float> t) {} kernel void g() {}", "textures"),
        ("a.metal", "", "no kernel"),
    ],
)
def test_translate_says_what_it_cannot_do(tmp_path, capsys, name, source, problem):
    (tmp_path / name).write_text(source)
    assert main(["translate", str(tmp_path / name)]) == 1 and problem in capsys.readouterr().err


def test_profile(tmp_path):
    (tmp_path / "beside.py").write_text("import kernelkit as kk\nidle = kk.kernel('__global__ void idle() {}')")
    (tmp_path / "script.py").write_text(
        "import sys, beside\nfor _ in sys.argv[1:]: beside.idle(threads=1, device='cpu')\nprint(__name__)\nsys.exit(3)"
    )
    command = [
        sys.executable,
        "-m",
        "kernelkit",
        "profile",
        "--trace",
        "trace.json",
        tmp_path / "script.py",
        "a",
        "--b",
    ]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 3, done.stderr
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [["__main__"], ["kernel", "count"], ["idle", "2"]]
    assert (tmp_path / "trace.json").read_text().count('"idle"') == 2
    assert main(["profile", str(tmp_path / "absent.py")]) == 1
