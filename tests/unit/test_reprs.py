"""What a terminal and a notebook show."""

import re
from xml.etree import ElementTree

import numpy as np

import kernelkit as kk
from kernelkit._runtime.tables import Table

SOURCE = "template <class T, int N = 2> __global__ void f(T* x, int n) { *x = V; }\n__global__ void g(float* x) {}"
TIME = r"\d+\.\d\d [mu]?s"


def cells(markup):
    return [["".join(cell.itertext()) for cell in row] for row in ElementTree.fromstring(f"<p>{markup}</p>").iter("tr")]


def test_kernels_and_programs_say_what_they_are_without_compiling(cache_dir):
    many = "".join(f"__global__ void k{n}() {{}}" for n in range(10))
    shown = {
        kk.kernel(SOURCE, "f<float, 3>"): "kernel f<float, 3>",
        kk.kernel(SOURCE, "f").specialize(T=np.int32, n=3, V=2): "kernel f T=int n=3 V=2",
        kk.kernel("no kernel"): "kernel in <source>",
        kk.program(SOURCE): "program in <source>: f, g",
        kk.program(many): "program in <source>: k0, k1, k2, k3, k4, k5, k6, k7 and 2 more",
        kk.program("kernel void f() {"): "program in <source>: no kernels that can be read",
    }
    assert list(map(repr, shown)) == [f"<kernelkit {text}>" for text in shown.values()]
    assert kk.cache.info().entries == 0


def test_arguments():
    x = np.arange(4, dtype=np.float32)
    assert repr(kk.strided(x[::2])) == "kernelkit.strided(array([0., 2.], dtype=float32))"
    assert repr(kk.readonly(kk.asarray(x))) == "<kernelkit read-only view of float32 (4,) on cpu>"
    assert repr(kk.readonly(x)) == "<kernelkit read-only view of float32 (4,) on cpu>"
    assert repr(kk.constant(x)) == "<kernelkit constant float32 (4,)>"


def test_times_have_units_and_a_profile_is_a_table():
    kernel, x = kk.kernel("__global__ void g(float* x) {}"), np.zeros(1, np.float32)
    with kk.profile() as profile:
        assert profile._repr_html_() == "<div>no kernel was timed</div>"
        kernel(x, threads=1)
    assert repr(profile) == "<kernelkit profile of 1 launch>"
    assert cells(profile._repr_html_()) == [re.split("  +", line) for line in str(profile).splitlines()]
    assert re.fullmatch(f"<kernelkit stats: count 1, total {TIME}, mean {TIME}, min .*>", repr(profile.stats["g"]))
    timing = kk.bench(lambda: kernel(x, threads=1))
    assert re.fullmatch(f"<kernelkit timing: median {TIME}, min {TIME}, max {TIME}>", repr(timing))


def test_a_tuning_report_is_a_table(no_results):
    @kk.autotune({"tag": ["<b>", "a&b"]})
    def fill(x, *, tag):
        x[:] = len(tag.replace("&", ""))

    report = fill.tune(np.zeros(1))
    header, *rows = cells(report._repr_html_())
    assert [row[:2] for row in rows] == [["<b>", "ok"], ["a&b", "wrong"]]
    assert [header, *rows] == [re.split("  +", line) for line in repr(report).splitlines()[2:]]


def test_a_notebook_gets_the_top_of_a_long_table():
    table = Table(["n"], [[str(n)] for n in range(1500)], [0])
    assert (len(cells(table.html())), len(table.text().splitlines())) == (201, 1501)
    assert "1,300 more" in table.html()
