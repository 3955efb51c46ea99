"""A compile error shows the user's own line, with a caret under the place."""

import numpy as np
import pytest

import kernelkit as kk
from kernelkit._lang import columns
from kernelkit._lang.quoting import quote
from kernelkit.integrations.mlx import metal_kernel

HEADS = {"cuda": "__global__ void f(float* x) {", "metal": "kernel void f(device float* x) {"}


def marked(error):
    """The first line that is quoted, and what stands from its caret on."""
    lines = str(error).splitlines()
    number = next(n for n, line in enumerate(lines) if line.strip().startswith("^"))
    return lines[number - 1].strip(), lines[number - 1][lines[number].index("^") :]


def error_of(source, target):
    with pytest.raises(kk.CompileError) as caught:
        kk.kernel(source).compile(target)
    return caught.value


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
@pytest.mark.parametrize("language", HEADS)
@pytest.mark.parametrize(
    ("line", "rest"),
    [
        ("\t\tx[0] =\t/* é */ 1 +    missing;", "missing;"),
        ("x[0] = TWICE(x[1]) + TWICE(x[2]) * missing + 1;", "missing + 1;"),
        ("{ int twin = 1; x[0] = twin; }  x[1] = twin + 2;", "twin + 2;"),
        ("x[0] = 1;  BROKEN(x[1]);", "BROKEN(x[1]);"),
    ],
    ids=["spaces", "after macros", "repeated name", "in a macro"],
)
def test_a_compilers_error(tmp_path, target, language, line, rest):
    macros = "#define TWICE(a) ((a) + (a))\n#define BROKEN(a) a = missing\n"
    (path := tmp_path / "source.txt").write_text(f"{macros}{HEADS[language]}\n{line}\n}}", encoding="utf-8")
    error = error_of(path, target)
    assert (error.line, error.text) == (4, line)
    assert marked(error) == (line.strip().replace("\t", " "), rest)


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_in_a_line_that_the_translator_rewrites(target):
    line = "threadgroup float4 v[2]; v[0].xy = 1.5h * v[1].zw; x[0] = simd_sum(missing);"
    assert marked(error_of(f"{HEADS['metal']}\n{line}\n}}", target)) == (line, "missing);")


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_a_preprocessors_error(target):
    assert marked(error_of(f"  #  error stop\n{HEADS['cuda']}}}", target)) == ("#  error stop", "error stop")


def test_our_own_error_in_a_very_long_line():
    shown, rest = marked(error_of(HEADS["metal"] + "x[0] = 1; " * 500 + "double d; " + "x[0] = 2; " * 500 + "}", "cpu"))
    assert rest.startswith("double d;") and shown[:3] == shown[-3:] == "..." and len(shown) < 170


def test_ptx_has_no_columns_so_the_line_is_marked():
    ptx = ".version 8.0\n.target sm_90\n.address_size 64\n.entry f() {\n\tnonsense %r1;\n}"
    with pytest.raises(kk.CompileError) as caught:
        kk.kernel(ptx, signature="").compile("sm_90")
    assert str(caught.value).endswith("\n    nonsense %r1;\n    ^~~~~~~~~~~~~")


def test_in_the_body_of_an_mlx_kernel():
    kernel, x = metal_kernel("k", ["x"], ["y"], "\n  y[0] = x[0] + missing;"), np.ones(1, "f4")
    with pytest.raises(kk.CompileError, match="<source of k>:2") as caught:
        kernel(inputs=[x], output_shapes=[(1,)], output_dtypes=[x.dtype], grid=(1, 1, 1), threadgroup=(1, 1, 1))
    assert marked(caught.value) == ("y[0] = x[0] + missing;", "missing;")


def test_clangs_caret_may_stand_in_a_range():
    log = "f:1:7: error: bad\n  a + b * c;\n      ~~^~~\n"
    assert columns.echoed(log, log.index("\n"), in_bytes=False) == ("  a + b * c;", 8)


def test_wide_and_control_characters():
    assert quote("\x1b[2J 漢e\u0301 x", 9) == "\n    ?[2J 漢e\u0301 x\n    " + " " * 9 + "^"
    assert quote("  ", 1) == ""


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
@pytest.mark.parametrize("language", HEADS)
@pytest.mark.parametrize("directive", ["#line 1", "#line 100", '#line 7 "generated.cu"', '# 7 "generated.cu"'])
def test_line_directives_do_not_move_the_place(directive, language, target):
    error = error_of(f"{directive}\n{HEADS[language]}\nx[0] = missing;\n}}", target)
    assert (error.file, error.line, error.text) == ("<source>", 3, "x[0] = missing;")
