"""Kernels, programs, functions, constants and errors go to other processes, which have none of the sender's files."""

import copy
import gc
import importlib
import pickle
import pkgutil
import shutil
import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np
import pytest

import kernelkit as kk
from kernelkit._runtime import pickling
from kernelkit._tuning.kernels import stamp
from kernelkit.integrations.mlx import metal_kernel

FILES = {
    "main.cu": """
        #include "detail/outer.h"
        template <class T, int N> __global__ void value(T* out, float extra) { *out = N * VALUE + extra + MORE; }""",
    "main.metal": """
        #include "detail/outer.h"
        constant int N [[function_constant(0)]];
        template <class T> kernel void value(device T* out, constant float& extra) {
            *out = N * VALUE + extra + MORE;
        }""",
    "detail/outer.h": """
        #include <kernelkit/math.h>
        #include "inner.h"
        #include "../detail/inner.h"
        #include <found.h>
        #if __has_include("absent.h")
        #error "the sender had no such file"
        #endif
        #if MORE == 2
        #include "other_branch.h"
        #else
        #define VALUE (FOUND + INNER)
        #endif""",
    "detail/inner.h": "#pragma once\nenum { INNER = 10 };",
    "detail/other_branch.h": "#define VALUE 7",
    "include/found.h": "#define FOUND 100",
}
COUNTER = """
__device__ int total;
__constant__ int step = 1;
__global__ void add() { total += step; }
__global__ void read(int* out) { *out = total; }"""
SET = "__global__ void set(float* out, float to) { *out = to; }"


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        (path := tmp_path / "sender" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "sender"


def define(folder, name="main.cu"):
    return kk.kernel(folder / name, include_dirs=[folder / "include"], defines={"MORE": 0})


def sent(thing, protocol=None):
    return pickle.loads(pickle.dumps(thing, protocol))


def result(kernel, *arguments, dtype=np.float32, **options):
    kernel(out := np.zeros(1, dtype), *arguments, grid=1, block=1, **options)
    return out[0]


@pytest.mark.parametrize("name", ["main.cu", "main.metal"])
def test_another_process_needs_no_files(device, name, folder, run_python, tmp_path):
    kernel = define(folder, name)
    data = pickle.dumps([kernel, kernel.specialize(T=np.int32, N=2, extra=np.float32(3), MORE=1)])
    shutil.rmtree(folder)
    script = f"""
        import pickle
        kernel, fixed = pickle.loads({data!r})
        fixed(first := np.zeros(1, "i4"), grid=1, block=1, device="{device}")
        kernel.specialize(N=3, MORE=2)(second := np.zeros(1, "f4"), 0.5, grid=1, block=1, device="{device}")
        print(first[0], second[0], kk.cache.info().compiles)
    """
    assert run_python(script, KERNELKIT_CACHE_DIR=str(tmp_path / "empty")) == "224 23.5 2\n"


@pytest.mark.parametrize("name", ["main.cu", "main.metal"])
@pytest.mark.parametrize("first_use", [lambda kernel: kernel.signature, pickle.dumps], ids=["used", "pickled"])
def test_both_sides_keep_the_headers_of_the_first_use(folder, name, first_use):
    first_use(kernel := define(folder, name))
    (folder / "include/found.h").write_text("#define FOUND 200")
    (folder / "detail/absent.h").touch()
    # Twice, as by way of a scheduler.
    twin = sent(sent(kernel))
    assert [result(each.specialize(N=1), 0) for each in (twin, kernel)] == [110, 110]


def test_a_loaded_kernel_finds_the_senders_compiles_and_tuning_results(folder):
    for name in ("main.cu", "main.metal"):
        kernel = define(folder, name).specialize(T="float", N=1)
        kernel.compile("cpu")
        assert sent(kernel).compile("cpu").from_cache
        assert stamp(sent(kernel)) == stamp(kernel)


def test_includes_by_macro(tmp_path):
    for value, name in enumerate(["cpu.h", "gpu.h", "pasted.h", "unnamed.h"], 41):
        (tmp_path / name).write_text(f"*out += {value};")
    source = """
        #ifdef __KERNELKIT_CPU__
        #define HEADER "cpu.h"
        #else
        #define HEADER <gpu.h>
        #endif
        #define TEXT(name) #name
        #define OTHER TEXT(pasted.h)
        __global__ void value(float* out) {
            #include HEADER
            #include OTHER
        }"""
    twin = sent(kk.kernel(source, include_dirs=[tmp_path]))
    assert result(twin) == 41 + 43
    assert twin.compile("sm_90").registers
    with pytest.raises(kk.CompileError, match=r"unnamed\.h did not come with this pickled kernel"):
        result(twin.specialize(OTHER='"unnamed.h"'))


def test_ptx_brings_the_headers_of_its_signature(tmp_path):
    (tmp_path / "types.h").write_text("typedef float real;")
    ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry f(.param .f32 x) { ret; }"
    data = pickle.dumps(kk.kernel(ptx, signature='#include "types.h"\nvoid f(real x)', include_dirs=[tmp_path]))
    (tmp_path / "types.h").unlink()
    loaded = pickle.loads(data)
    loaded.compile("sm_80")
    assert [each.type for each in loaded.signature] == ["float"]


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_every_option_travels(protocol, tmp_path):
    options = {"fast_math": True, "optimize": False, "debug": True, "flags": ["-DA"], "cpu_flags": ["-DB"]}
    kernel = kk.kernel(SET, defines={"C": 1.5}, include_dirs=[tmp_path], lints={"double": "error"}, **options)
    assert sent(kernel, protocol)._code.settings == kernel._code.settings


def test_values_that_compare_equal_stay_apart():
    kernel = kk.kernel(SET)
    assert [np.signbit(result(sent(kernel.specialize(to=zero)))) for zero in (0.0, -0.0)] == [False, True]


@pytest.mark.parametrize("name", ["main.cu", "main.metal"])
def test_an_error_comes_at_the_launch_and_has_the_senders_place(folder, name):
    (folder / "include/found.h").write_text("\n#error planted")
    data = pickle.dumps(define(folder, name))
    shutil.rmtree(folder)
    with pytest.raises(kk.CompileError) as caught:
        result(pickle.loads(data).specialize(N=1), 0)
    error = sent(caught.value)
    assert (error.file, error.line, error.text) == (str(folder / "include/found.h"), 2, "#error planted")


def test_pickling_compiles_nothing_and_loading_again_gives_the_same_kernel(cache_dir):
    kernel, before = kk.kernel(SET), kk.cache.info().compiles
    data = pickle.dumps(kernel)
    assert pickle.dumps(kernel) == data
    assert pickle.loads(data) is pickle.loads(data) is not kernel
    assert kk.cache.info().compiles == before
    assert copy.copy(kernel) is kernel


def test_kernels_of_one_program_share_variables_even_if_they_travel_apart(device):
    program, other = kk.program(COUNTER), kk.program(COUNTER)
    sent(program).variable("step", device).copy_from(np.int32(5))
    for _ in range(2):
        sent(program["add"])(grid=1, block=1, device=device)
    readers = sent(program["read"]), sent(program)["read"], sent(other["read"]), program["read"]
    assert [result(each, dtype=np.int32, device=device) for each in readers] == [10, 10, 0, 0]


def test_loaded_kernels_are_let_go_but_their_variables_are_not(monkeypatch):
    monkeypatch.setattr(pickling, "_MOST_RECENT", 2)
    monkeypatch.setattr(pickling, "_recent", {})
    program = kk.program(COUNTER)
    sent(program["add"])(grid=1, block=1, device="cpu")
    for _ in range(5):
        sent(kk.kernel(SET))
    gc.collect()
    assert len(pickling._recent) == 2
    assert result(sent(program["read"]), dtype=np.int32) == 1


def test_a_program_whose_variables_have_changed_is_refused(device):
    by_host, by_kernel = kk.program(COUNTER), kk.program(COUNTER)
    assert result(by_host["read"], dtype=np.int32, device=device) == 0
    assert sent(by_host).names == ["add", "read"]
    by_host.variable("step", device).copy_from(np.int32(2))
    by_kernel["add"](grid=1, block=1, device=device)
    for thing, variable in (by_host, "step"), (by_host["add"], "step"), (by_kernel, "total"):
        with pytest.raises(kk.UnsupportedError, match=f"variable {variable} has been changed"):
            pickle.dumps(thing)


@pytest.mark.parametrize(
    "thing", [kk.kernel(SET), kk.program(SET), kk.constant(np.ones(1)), kk.autotune({"axis": [0]})(np.cumsum)], ids=type
)
def test_another_release_refuses_a_pickle(thing, monkeypatch):
    data = pickle.dumps(thing)
    monkeypatch.setattr(pickling, "__version__", "99.0")
    with pytest.raises(kk.UnsupportedError, match=rf"made by kernelkit {kk.__version__}.* by 99\.0"):
        pickle.loads(data)


def test_constants(device):
    first = kk.kernel("template <class T> __global__ void f(float* out, const T* x) { *out = x[1]; }")
    for values in np.array([1, 2], ml_dtypes.bfloat16), np.array([[0, 9], [2, 9]], np.int16).T:
        assert result(first, sent(kk.constant(values)), device=device) == 2
    field = kk.kernel("struct S { char c; float x; }; __global__ void f(float* out, S* s) { *out = s->x; }")
    records = kk.constant(np.array([(1, 2.5)], np.dtype([("c", "i1"), ("x", "f4")], align=True)))
    assert result(field, sent(kk.readonly(records)), device=device) == 2.5
    with pytest.raises(kk.ArgumentError, match="'s'"):
        result(field, sent(records), device=device)


def test_what_stands_for_this_processs_memory_is_refused():
    x = np.zeros(4)
    for thing in kk.Pointer(8), kk.asarray(x), kk.strided(x[::2]), kk.readonly(x), kk.Stream("cpu"):
        for protocol in range(2, pickle.HIGHEST_PROTOCOL + 1):
            with pytest.raises(TypeError, match="pickle"):
                pickle.dumps(thing, protocol)


def test_first_of():
    with_ptx = kk.kernel('__global__ void f(float* out, float) { asm volatile("exit;"); }')
    either = kk.first_of(with_ptx, kk.kernel(SET))
    assert result(sent(either), 3) == 3
    assert copy.deepcopy(either) is either

    class Model:
        name = kk.first_of(lambda self: type(self).__name__)

    assert Model().name() == "Model"


def test_mlx_kernels():
    double = metal_kernel("double", ["x"], ["y"], "y[0] = 2 * x[0];")
    call = {"output_shapes": [(1,)], "output_dtypes": [np.float32], "grid": (1, 1, 1), "threadgroup": (1, 1, 1)}
    (twice,) = double(inputs=[np.ones(1, np.float32)], **call)
    assert sent(double)(inputs=[twice], **call)[0] == 4


def test_every_kind_of_error():
    for module in pkgutil.walk_packages(kk.__path__, "kernelkit."):
        if module.name.endswith(("errors", "refusals")):
            importlib.import_module(module.name)
    kinds = [kk.Error]
    for kind in kinds:
        kinds += kind.__subclasses__()
    # That one never leaves the packing of a struct.
    errors = [kind("text") for kind in kinds if kind.__name__ != "FieldError" and "kernelkit" in kind.__module__]
    errors.append(kk.KernelFault("text", kind="race", line=3, block=(1, 0, 0), thread=(2, 0, 0), device_lost=True))
    assert len(errors) > 12
    for error in errors:
        twin = sent(error)
        assert (type(twin), str(twin), vars(twin)) == (type(error), "text", vars(error))


def scale(x, *, factor):
    return factor * x


def doubled(x):
    return 2 * x


def test_a_tuned_function_that_is_no_modules_member_travels_as_its_parts(no_results):
    tuned = kk.autotune({"factor": [3, 2]}, reference=doubled)(scale)
    report = sent(tuned.tune(np.ones(2)))
    assert (report.best, report.from_cache) == ({"factor": 2}, False)
    assert sent(tuned).tune(np.ones(2)).from_cache
    assert sent(tuned)(np.ones(2)).tolist() == [2, 2]
    assert copy.copy(tuned) is copy.deepcopy(tuned) is tuned


def run_script(path, text):
    path.write_text("import pickle, numpy as np, kernelkit as kk\n" + textwrap.dedent(text))
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_pickle_sends_a_scripts_tuned_function_by_name(tmp_path):
    script = """
        import multiprocessing

        @kk.autotune({"factor": [3, 2]}, reference=lambda x: 2 * x)
        def twice(x, *, factor):
            return factor * x

        if __name__ == "__main__":
            assert all(pickle.loads(pickle.dumps(twice, protocol)) is twice for protocol in range(6))
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(twice, [np.ones(1)]))
    """
    assert run_script(tmp_path / "script.py", script) == "[2.]\n"


def test_cloudpickle_sends_a_scripts_tuned_function_by_value(tmp_path, run_python):
    pytest.importorskip("cloudpickle")
    script = f"""
        import cloudpickle
        fill = kk.kernel({SET!r})

        @kk.autotune({{"offset": [1, 0]}}, reference=lambda depth, out: out.fill(5))
        def nested(depth, out, *, offset):
            nested(depth - 1, out) if depth else fill(out, 5 + offset, grid=1, block=1)

        class Model:
            @kk.autotune({{"factor": [3, 2]}}, reference=lambda self, x: 2 * x)
            def forward(self, x, *, factor):
                return factor * x

        before = cloudpickle.dumps([nested, Model().forward])
        fill = None
        print([before, cloudpickle.dumps(nested)])
    """
    pickles = run_script(tmp_path / "script.py", script).strip()
    (tmp_path / "script.py").unlink()
    script = f"""
        import pickle
        (nested, forward), later = map(pickle.loads, {pickles})
        nested(1, out := np.zeros(1, "f4"))
        print(out, forward(np.ones(1)), nested.__name__, later.__wrapped__.__globals__["fill"])
    """
    assert run_python(script) == "[5.] [2.] nested None\n"
