"""Names, paths and values never become directives, commands or markup."""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import kernelkit as kk

TEMPLATE = "template <int N = 1> __global__ void f(int* x) { *x = N; }"
HEADS = {"cuda": "__global__ void f(int* x)", "metal": "kernel void f(device int* x)"}
ODD_NAME = 'a\n#error b "c\\ $(touch ran) `touch ran`; é' + "\udcff" * (sys.platform == "linux")


def value_of(kernel):
    kernel(x := np.zeros(1, np.int32), threads=1)
    return x[0]


@pytest.mark.parametrize("language", HEADS)
@pytest.mark.parametrize("name", [ODD_NAME, "-o x", "@flags", "<kernelkit>"], ids=ascii)
def test_the_names_of_files_and_folders(tmp_path, monkeypatch, language, name):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / f"{name} folder").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("KERNELKIT_CACHE_DIR", str(folder / "cache"))
    (folder / "value.h").write_text("#define VALUE 5")
    Path(name).write_text(f"#include <value.h>\n{HEADS[language]} {{ *x = VALUE + !__FILE__[0]; }}")
    kernel = kk.kernel(Path(name), language=language, include_dirs=[folder], debug=True)
    assert value_of(kernel) == 5
    assert "\n#error" not in kernel.compile("sm_90").source
    assert not list(tmp_path.rglob("ran"))


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_an_error_in_such_a_file_can_be_printed(tmp_path, target):
    (path := tmp_path / f"{ODD_NAME}(7): error: no").write_text("\n__global__ void f() { missing(); }")
    with pytest.raises(kk.CompileError, match="missing") as caught:
        kk.kernel(path).compile(target)
    assert caught.value.line == 2 and b"touch ran" in str(caught.value).encode()


@pytest.mark.parametrize("text", ["a\0b", "a\ud800b"], ids=ascii)
def test_what_the_system_cannot_take(text):
    with pytest.raises(kk.CompileError, match="no file can have that name"):
        kk.kernel(Path(text))
    for option in ("include_dirs", "flags", "cpu_flags"):
        with pytest.raises(kk.ArgumentError, match=option):
            kk.kernel(TEMPLATE, **{option: [text]})


def test_the_folder_of_an_unknown_user_is_just_absent():
    assert value_of(kk.kernel(TEMPLATE, include_dirs=["~no such user/include"])) == 1


def test_a_compilers_command_with_an_open_quote(monkeypatch):
    monkeypatch.setenv("KERNELKIT_CXX", "'g++")
    with pytest.raises(kk.ArgumentError, match="KERNELKIT_CXX"):
        kk.kernel(TEMPLATE, "f<2>").compile("cpu")


@pytest.mark.parametrize(
    "value", ["1\n#error", "1\r2", "1 \\ ", "1 ??/", "1 /*", "1 //", '"a', 'R"(', "/* *\ufeff/", '"\ud800"'], ids=ascii
)
def test_a_value_cannot_reach_the_next_line(value):
    with pytest.raises(kk.ArgumentError, match="one line"):
        kk.kernel(TEMPLATE, defines={"A": value})
    with pytest.raises(kk.ArgumentError, match="one line"):
        kk.kernel(TEMPLATE).specialize(N=value)


@pytest.mark.parametrize("language", HEADS)
def test_a_value_reaches_no_shell(language, tmp_path):
    text = f"$(touch {tmp_path}/ran); ' -o `x` */"
    assert value_of(kk.kernel(HEADS[language] + "{ *x = sizeof(A); }", defines={"A": f'"{text}"'})) == len(text) + 1
    assert not os.listdir(tmp_path)


def test_a_number_of_any_size_is_refused():
    with pytest.raises(kk.ArgumentError, match="fits no C"):
        kk.kernel(TEMPLATE, defines={"A": 10**5000})


@pytest.mark.parametrize(
    "name", ["f\0", "f<\ud800>", "f<1\n#error\n>", "f<1\\>", 'f<"\n>', "f<1>/*", "f<1>(); int g<1>", "-o f"], ids=ascii
)
def test_a_name_is_only_looked_up(name):
    with pytest.raises(kk.KernelNotFound, match="its kernels are f") as caught:
        kk.kernel(TEMPLATE, name).compile("sm_90")
    assert repr(name).encode() in str(caught.value).encode()


def test_a_name_may_have_several_lines():
    assert value_of(kk.kernel(TEMPLATE, "f<\n\t3\n>")) == 3


def test_names_in_traces_and_tables(tmp_path):
    name = r"<b>\"}], $x$ */" + "\x1b[2J"
    with kk.profile() as profile:
        assert value_of(kk.kernel(f'[[host_name("{name}")]] {HEADS["metal"]} {{ *x = 5; }}', name)) == 5
    profile.save(trace := tmp_path / "trace.json")
    assert [event["name"] for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"] == [name]
    assert name.replace("\x1b", "?") in str(profile)
    assert r"&lt;b&gt;\&quot;}], <span>$</span>x<span>$</span>" in profile._repr_html_()
