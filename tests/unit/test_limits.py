"""Every limit of the design, and what runs away short of one, in a process with capped memory and CPU time."""

import sys

import pytest

PROLOGUE = """
import itertools, os, pathlib, resource
from kernelkit.atomistic import conversion_factor

def doubling(first):
    return f"#define A0 {first}\\n" + "".join(f"#define A{n + 1} A{n} A{n}\\n" for n in range(40))

def read(source):
    return kk.program(source, language=LANGUAGE, include_dirs=["."]).names

def write(name, text):
    pathlib.Path(name).write_text(text)
    return pathlib.Path(name)

def chain(depth, times):
    for n in range(1, depth + 1):
        write(f"{n}.h", f'#include "{n + 1}.h"\\n' * times * (n < depth))
    return '#include "1.h"\\n'

def sparse(name, size):
    os.truncate(write(name, ""), size)
    return pathlib.Path(name)

KERNEL = ("kernel" if LANGUAGE == "metal" else "__global__") + " void f() {}"
os.chdir(FOLDER)
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
"""
# An expression, and what it gives or the words of its refusal.
SOURCES = {
    'read((KERNEL + "//").ljust(16 << 20))': "['f']",
    "read(KERNEL.ljust((16 << 20) + 1))": "16 MiB",
    'read(sparse("huge.h", 1 << 36))': "16 MiB",
    """read('#include "huge.h"')""": "16 MiB",
    'read(pathlib.Path("/dev/zero"))': "16 MiB",
    "read(chain(200, 1) + KERNEL)": "['f']",
    "read(chain(201, 1))": "limit of 200",
    """read(write("self.h", '#include "self.h"\\n' * 2))""": "limit of 200",
    'read(doubling("x") + "A40")': "10 million tokens",
    'read(doubling("x") + "A23 A20 A19 A16")': "10 million tokens",
    'read(doubling("") + "A40")': "10 million tokens",
    'read(doubling("x" * 2**20) + "A20")': "256 MiB",
    'read(doubling("x" * 2**20) + "#define S(x) #x\\n#define T(x) S(x)\\nT(A16)")': "million steps",
    'read("".join(f"#define B{n} B{n + 1}\\n" for n in range(30_000)) + "B0")': "million steps",
    'read("#define I(x) x\\n" + "I(" * 201 + ")" * 201)': "nested",
}
# Both languages share the code for these, which take seconds.
SLOW_SOURCES = {
    'read(";" * 10_000_001)': "10 million tokens",
    "read(chain(60, 2))": "million steps",
    'read("#define F(a) " + "a " * 50_000 + "\\n" + "F() " * 50_000)': "million steps",
    'read("#if " + "__has_include(" * 100_000 + "\\n#endif\\n" + KERNEL)': "['f']",
}
METAL = {
    'read("kernel void f() {" + "(" * 10**5 + ")" * 10**5 + "}")': "limit of 256",
    """read("".join(f"using T{n + 1} = {f'T{n} ' * 30};" for n in range(8)) + "kernel void f(T8 x) {}")""": "words",
}
OTHERS = {
    'kk.program(".entry a " * 200_000, language="ptx", signature="int n").names': "[]",
    'kk.autotune({"a": range(1000), "b": range(100)})(lambda a, b: 0)': "100,000 configurations>",
    'kk.autotune({"a": range(100_001)})': "limit of 100,000",
    'kk.autotune({"a": itertools.count()})': "limit of 100,000",
    'kk.autotune({name: range(1000) for name in "abcdefghij"})': "limit of 100,000",
    'kk.autotune({f"a{n}": range(100_000) for n in range(1000)})': "limit of 100,000",
    'conversion_factor("m".ljust(1000), "mm")': "1000.0",
    'conversion_factor("m".ljust(1001), "m")': "1000 characters",
    'conversion_factor("m*" * 10**8, "m")': "1000 characters",
    'conversion_factor("(" * 100 + "m" + ")" * 100, "mm")': "1000.0",
    'conversion_factor("(" * 101 + "m" + ")" * 101, "m")': "100 deep",
    'conversion_factor("m" + "^9" * 499, "m")': "100,000 at most",
}


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize(
    ("language", "cases"),
    [("cuda", SOURCES), ("metal", SOURCES | METAL), ("cuda", SLOW_SOURCES), (None, OTHERS)],
    ids=["cuda", "metal", "slow", "others"],
)
def test_the_answer_fits_in_a_gibibyte(language, cases, run_python, tmp_path):
    script = f"""LANGUAGE, FOLDER = {language!r}, {str(tmp_path)!r}{PROLOGUE}
for case in {list(cases)!r}:
    try:
        print(eval(case))
    except kk.Error as error:
        print(str(error).splitlines()[0])
"""
    answers = run_python(script, OPENBLAS_NUM_THREADS="1").splitlines()
    assert {
        case: answer for (case, words), answer in zip(cases.items(), answers, strict=True) if words not in answer
    } == {}
