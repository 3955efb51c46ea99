"""The text that Apple's compiler is given."""

import re
import subprocess

import pytest

import kernelkit as kk
from kernelkit._backends.cpu.toolchain import find_toolchain
from kernelkit._backends.metal import constants
from kernelkit._lang.includes import Includes
from kernelkit._lang.metal.apple import NativeConstant, native_unit
from kernelkit._lang.metal.catalog import MACROS, Interface, Request
from kernelkit._lang.metal.library import Library
from kernelkit._lang.metal.listing import catalog_of
from kernelkit._lang.source import Source
from kernelkit._lang.tokens import tokenize

HEADERS = {
    "guarded.h": '#ifndef GUARD\n#define GUARD\n#include "cycle.h"\nint guarded = __LINE__;\n#endif',
    "cycle.h": '#pragma once\n#include "guarded.h"\n#include "cycle.h"\nint cycle = __LINE__; // \\',
    "sub/list.h": '#if defined(SECOND)\n#include "beside.h"\n#else\nint first = __LINE__;\n#endif\n',
    "sub/beside.h": "#define SIZE 1\nint beside = SIZE + __LINE__;",
    "not_a_guard.h": "#ifndef SEEN\n#define SEEN\n#else\nint again = __LINE__;\n#endif\n",
}
MAIN = """#include "guarded.h" /* a comment
that goes on */
#include <guarded.h>
#include \\
   "sub/list.h"
#define SECOND
#define LIST "sub/list.h"
#include LIST
#include "not_a_guard.h"
#include "not_a_guard.h"
#if __has_include("cycle.h") && !__has_include("absent.h")
int found = __LINE__;
#endif
#ifdef ONLY_ON_APPLE
#include "cycle.h"
#endif
kernel void f() { int last = __LINE__; }"""


def unit_of(source, entry="f", arguments=(), folders=(), defines=None, **values):
    library = Library(Source(source), Includes(folders), MACROS, defines or {})
    request = Request(entry, list(arguments), values, {})
    return native_unit(library, catalog_of(library), request, Interface([], [], 1, 1), pytest.fail)


def preprocessed(text, *flags):
    command = [*find_toolchain().command, "-E", "-x", "c++", *flags, "-"]
    return subprocess.run(command, input=text, text=True, capture_output=True)


def test_inlined_headers_preprocess_as_the_files_do(tmp_path):
    (tmp_path / "sub").mkdir()
    for name, text in HEADERS.items():
        (tmp_path / name).write_text(text)
    text = unit_of(MAIN, folders=[tmp_path]).text
    ours, theirs = preprocessed(text, "-P"), preprocessed(MAIN, "-P", f"-I{tmp_path}")
    assert (ours.returncode, theirs.returncode) == (0, 0)
    assert [token.text for token in tokenize(ours.stdout)] == [token.text for token in tokenize(theirs.stdout)]
    assert text.count("int guarded") == 1 and "/* a comment" in text
    assert re.search(r"<source>:15:.*has not supplied the header", preprocessed(text, "-DONLY_ON_APPLE").stderr)
    given = preprocessed(unit_of(MAIN, folders=[tmp_path], defines={"SIZE": "8"}).text, "-P")
    assert "beside = 8 + 2" in given.stdout and "redefined" not in given.stderr


TEMPLATE = """
typedef uint Index;
namespace outer { template <typename T, int N = 2> kernel void k(device T* x) {}
template [[host_name("k_uint")]] kernel decltype(k<Index, 1 + 1>) k<Index, 1 + 1>;
template kernel void k<short>(device short*);
template <> [[host_name("k_special")]] kernel void k<char, 2>(device char* x [[buffer(3)]]) {}
#define UNNAMED(T) template kernel void k<T>(device T*);
UNNAMED(long)
}"""


@pytest.mark.parametrize(
    ("entry", "arguments", "function", "number"),
    [
        ("k_uint", ["Index", "1 + 1"], "k_uint", 0),
        ("outer::k", ["unsigned int"], "k_uint", 0),
        ("outer::k", ["uint32_t", "2"], "k_uint", 0),
        ("outer::k", ["char"], "k_special", 3),
    ],
)
def test_an_instance_is_never_instantiated_twice(entry, arguments, function, number):
    unit = unit_of(TEMPLATE, entry, arguments)
    assert (unit.metal.native.function, unit.metal.native.buffers[0].number) == (function, number)
    assert unit.text.count("host_name") == 2


def test_other_instances_are_appended_or_given_a_name():
    appended = 'namespace outer { template [[host_name("k_instance")]] kernel decltype(k<uint, 3>) k<uint, 3>; }\n'
    assert unit_of(TEMPLATE, "outer::k", ["uint", "3"]).text.endswith(appended)
    text = unit_of(TEMPLATE, "outer::k", ["int16_t"]).text
    assert 'template [[host_name("k_instance")]] kernel void k<short>' in text and text.count("host_name") == 3
    with pytest.raises(kk.UnsupportedError, match=r":8: .*give it a name"):
        unit_of(TEMPLATE, "outer::k", ["long"])


def test_apples_compiler_is_made_to_confirm_the_size_of_each_struct():
    text = unit_of("namespace n { struct S { char c; float3 v; }; } kernel void f(constant n::S& s) {}").text
    assert "static_assert(sizeof(::n::S) == 32 && alignof(::n::S) == 16" in text


def test_buffer_indices():
    source = """constant bool wide [[function_constant(0)]]; constant bool narrow = !wide;
    template <int AT> kernel void f(device int* a [[buffer(AT + 1)]],
                                    constant long* b [[buffer(0), function_constant(wide)]],
                                    constant short& c [[buffer(0), function_constant(narrow)]]) {}"""
    buffers = unit_of(source, "f", ["4"], wide="false").metal.native.buffers
    assert buffers == [(5, False, False), (0, True, True), (0, True, False)]
    with pytest.raises(kk.CompileError, match="index 31"):
        unit_of(source, "f", ["30"], wide="false")
    with pytest.raises(kk.UnsupportedError, match="a and b in one buffer"):
        unit_of(source, "f", ["-1"], wide="true")
    with pytest.raises(kk.UnsupportedError, match=r"cannot work out \(b\)"):
        unit_of("template <int AT> kernel void f(device int* a [[buffer(AT)]], device int* b) {}", "f", ["0"])


@pytest.mark.parametrize(
    ("type_", "value", "code", "data"),
    [
        ("bool2", "true, false", 54, "0100"),
        ("short", "(-2)", 37, "feff"),
        ("long", "(-9223372036854775807 - 1)", 81, "0000000000000080"),
        ("ulong", "18446744073709551615ull", 85, "ff" * 8),
        ("float3", "0x1.8p+1f, (-INFINITY), (-0x0.0p+0f)", 5, "00004040000080ff0000008000000000"),
        ("half", "NAN", 16, "007e"),
        ("bfloat", "0x1.fep+1f", 121, "7f40"),
    ],
)
def test_function_constants_as_bytes(type_, value, code, data):
    encoded = constants.encode(NativeConstant("c", 0, type_, value))
    assert encoded.data_type == code and encoded.value.hex().startswith(data)
