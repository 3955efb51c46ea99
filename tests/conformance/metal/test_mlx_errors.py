"""What `metal_kernel` refuses, and whom its compile errors blame."""

import numpy as np
import pytest
from mlx_calls import DOUBLE, run

import kernelkit as kk
from kernelkit.integrations.mlx import metal_kernel


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"output_names": []}, "at least one output"),
        ({"input_names": "x"}, "input_names takes a list"),
        ({"input_names": ["out"]}, "two parameters are named 'out'"),
        ({"output_names": ["a b"]}, "'a b' in output_names"),
        ({"name": "a-b"}, "letters, digits and _"),
        ({"source": None}, "source is text"),
        ({"compile_options": "fast"}, "takes a dict"),
        ({"compile_options": {"unroll": 1}}, "no compile option 'unroll'"),
        ({"compile_options": {"math_mode": "precise"}}, "'safe', 'relaxed' or 'fast'"),
    ],
)
def test_bad_definitions(changes, message):
    with pytest.raises(kk.ArgumentError, match=message) as caught:
        metal_kernel(**{"name": "k", "input_names": ["x"], "output_names": ["out"], "source": "", **changes})
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": []}, "inputs must have size 1.* has size 0"),
        ({"inputs": np.ones((1, 9), "f")}, "inputs takes a list"),
        ({"inputs": [None]}, "'x': expected an array, a number or a list of numbers, got NoneType"),
        ({"inputs": [np.ones(9)]}, "'x': Metal has no type for float64"),
        ({"inputs": [np.ones(9, ">f4")]}, "'x': .*byte order"),
        ({"inputs": [np.ma.ones((), "f")]}, "'x': .*mask"),
        ({"inputs": [[[1], [2, 3]]]}, "'x': .*equal lengths"),
        ({"inputs": [[[np.ones((), "f")]]]}, "'x': a list must hold numbers"),
        ({"inputs": [2**63]}, "'x': .*64 bits"),
        ({"output_shapes": [(9,), (9,)]}, "output_shapes must have size 1"),
        ({"output_shapes": [(-1,)]}, "negative extent"),
        ({"output_dtypes": []}, "output_dtypes must have size 1"),
        ({"output_dtypes": [np.float64]}, "output_dtypes: Metal has no type for float64"),
        ({"output_dtypes": [[1]]}, "output_dtypes: expected a dtype"),
        ({"template": {"T": 1}}, r"\(name, value\) pairs"),
        ({"template": [("T", "float")]}, "T is a dtype, an int or a bool, not str"),
        ({"template": [("T", None)]}, "T is a dtype, an int or a bool"),
        ({"template": [("T", np.ones(2))]}, "T is a dtype, an int or a bool, not ndarray"),
        ({"template": [("N", 2**31)]}, "N does not fit in an int"),
        ({"grid": (9,)}, "grid takes three integers"),
        ({"grid": (9.0, 1, 1)}, "grid takes three integers"),
        ({"grid": (9, -1, 1)}, "negative extent"),
        ({"grid": (2**32, 1, 1)}, "4294967296|4,294,967,296"),
        ({"threadgroup": (0, 1, 1)}, "has no threads"),
        ({"threadgroup": (64, 32, 1)}, "2048 threads, and the most is 1024"),
        ({"init_value": "0"}, "init_value is a real number"),
        ({"init_value": 10**400}, "init_value is a real number"),
        ({"stream": 3}, "stream= takes"),
    ],
)
def test_bad_calls(changes, message):
    call = {"inputs": [np.ones(9, "f")], "output_shapes": [(9,)], "output_dtypes": ["float32"]}
    call |= {"grid": (9, 1, 1), "threadgroup": (9, 1, 1), **changes}
    with pytest.raises(kk.Error, match=f"^metal_kernel 'probe': .*({message})") as caught:
        metal_kernel("probe", ["x"], ["out"], DOUBLE)(**call)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("header", "source", "part", "line", "text"),
    [
        ("\n\n", "\nout[0] = 1;\n  out[1] = missing;\n", "source", 3, "  out[1] = missing;"),
        ("// one\r\nfloat f() { return missing; }", "out[0] = f();", "header", 2, "float f() { return missing; }"),
        ("// one\r// two", "out[0] = 1;\ndouble wide;", "source", 2, "double wide;"),
        ("", "\nx[0] = 1;", "source", 2, "x[0] = 1;"),
        ('#include "absent.h"', "", "header", 1, '#include "absent.h"'),
    ],
)
def test_compile_errors_point_into_what_the_user_wrote(device, header, source, part, line, text):
    call = {"definition": {"header": header}, "template": [("T", np.float32)], "device": device}
    with pytest.raises(kk.CompileError) as caught:
        run(source, {"x": np.ones(9, "f")}, (2,), **call)
    error = caught.value
    assert (error.file, error.line, error.text) == (f"<{part} of probe>", line, text)
    assert f"<{part} of probe>:{line}:" in str(error)
    assert text.strip() in str(error)
    assert isinstance(error, RuntimeError)


def test_an_error_inside_the_prelude_is_blamed_on_the_call():
    with pytest.raises(kk.CompileError) as caught:
        run("\nceildiv(x, 2);", {"x": np.ones(9, "f")}, (1,))
    assert (caught.value.file, caught.value.line, caught.value.text) == ("<source of probe>", 2, "ceildiv(x, 2);")
    assert "prelude" not in str(caught.value)


@pytest.mark.parametrize("source", ["\nif (true) {\nout[0] = 1;", "\nout[0] = 1; }\n", "\nout[0] = 1\n"])
def test_what_is_missing_at_the_end_is_blamed_on_the_source(source):
    with pytest.raises(kk.CompileError) as caught:
        run(source, {}, (1,))
    assert caught.value.file == "<source of probe>"
    assert caught.value.text == source.split("\n")[caught.value.line - 1]
