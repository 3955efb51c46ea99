"""Our preprocessors against the host's, and at the limits."""

import random
import subprocess

import pytest

import kernelkit as kk
from kernelkit._lang.includes import Includes
from kernelkit._lang.metal.preprocessing import MetalPreprocessor
from kernelkit._lang.preprocessor import Preprocessor
from kernelkit._lang.source import Source
from kernelkit._lang.tokens import tokenize

DOUBLING = "#define A0 x\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40))
CASES = {
    "recursion": "#define a a b\n#define b a c\n#define f(x) x f(x)\na b f(f(a)) f",
    "rescanning": "#define f(a) a*g\n#define g(a) f(a)\n#define open f(\nf(2)(9) open 1) g\n(3)",
    "strings": '#define s(x) #x\n#define xs(x) s(x)\n#define V 4\ns(  a  +"b\\n" \'"\' ) xs(V) s() s(/**/a/**/b)',
    "pasting": "#define c(a, b) a ## b\n#define t(a, b, d) [a ## b ## d]\n#define xy 7\n"
    "c(x, y) c(, y) c(<, <=) c(1, e3) t(,,) t(a,,b) t(,a b,c)",
    "variadic": "#define p(f, ...) (f, ## __VA_ARGS__)\n#define o(a, ...) a __VA_OPT__(+ [__VA_ARGS__])\n"
    "#define n(all...) #all\np(1) p(1, 2, (3, 4)) o(1) o(1, 2, 3) n(a, b)",
    "conditions": "#define A 2\n#if A == 1\none\n#elif defined(A) && !defined B\ntwo\n"
    "#if 0\n#else\nthree\n#endif\n#else\nfour\n#endif",
    "arithmetic": "#if -1 < 0u || (0 && 1 / 0) || -7 / 2 != -3 || 010 + 0x10 + 'a' != 121 "
    "|| (1 ? 2 : 3) << 1 != 4\nwrong\n#endif\nend",
    "characters": r"#if '\377' == -1 && 'ab' == 0x6162 && '\xff\0' == 0xff00 && '\?' == 63 && '\\' == 92 && '\n' == 10"
    " && u'a' - 98 > 0\nright\n#endif\nend",
    "words": "#if (6 bitand 3 bitor 8 xor 1) == 11 and compl 0 not_eq 0\nright\n#endif",
    "lexing": '#define x 1\na\\\nb 1\'000 1e+x 0x1p-3f u8"x" R"d(x)"\n)d" \'x\' x.x x->x /* x\nx */ x // x \\\nx',
    "continued at the end": "#define x 1\nx \\",
    "spanning": "#define f(a, b) b a\nf(1,\n#ifdef NO\n2\n#else\n3\n#endif\n)\n#undef f\nf(1, 2)",
    "built in": "#define here __LINE__\nhere __COUNTER__\n__COUNTER__ here",
    "remembered": DOUBLING + "A6 A7\n#undef A0\n#define A0 y\nA6",
}


def ours(text):
    preprocessor = Preprocessor(Includes([]), {}, {})
    preprocessor.run(Source(text))
    return [token.text for token in preprocessor.tokens]


def theirs(text):
    command = ["c++", "-E", "-P", "-w", "-undef", "-fsigned-char", "-std=gnu++20", "-xc++", "-"]
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    return None if result.returncode else [token.text for token in tokenize(result.stdout)]


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_the_compiler(case):
    assert ours(CASES[case]) == theirs(CASES[case])


def random_program(generator):
    def text(words, depth=0):
        pieces = []
        for _ in range(generator.randrange(4)):
            pieces.append(generator.choice([*words, "A", "B", "F", "G", "+"]))
            if depth < 2 and generator.random() < 0.5:
                pieces.append(f"{generator.choice(['F', 'G', ''])}({text(words, depth + 1)})")
        return " ".join(pieces)

    definitions = [f"#define {name} {text(['1'])}" for name in "AB"]
    definitions += [f"#define {name}(x) {text(['x', 'x', '#x'])}" for name in "FG"]
    return "\n".join([*definitions, text(["y"]), "#undef A\n#undef B\n#undef F\n#undef G\n;\n"])


def test_random_macros_agree_with_the_compiler():
    generator = random.Random(0)
    for _ in range(20):
        program = "".join(random_program(generator) for _ in range(50))
        # Compilers differ in the spaces that expansions leave in strings.
        assert [text.replace(" ", "") for text in ours(program)] == [text.replace(" ", "") for text in theirs(program)]


def strict(text):
    """Metal's preprocessor, which gives None where it refuses."""
    preprocessor = MetalPreprocessor(Includes([]), {}, {})
    try:
        preprocessor.run(Source(text))
    except kk.CompileError:
        return None
    return [token.text for token in preprocessor.tokens]


MORE_CASES = {
    "stack": '#define A 1\n#pragma push_macro("A")\n#undef A\n#define A 2\nA\n#pragma pop_macro("A")\nA',
    "skipped": "#if 0\n#error no\n#nonsense\n#if (\n#endif\n#elif 1\nyes\n#elif )\n#endif",
    "no arguments": "#define f() 1\n#define g(a, ...) a\nf() g(2)",
}
MALFORMED = [
    "#if 1",
    "#endif",
    "#else",
    "#if 1\n#else\n#else\n#endif",
    "#if\n#endif",
    "#if 1 +\n#endif",
    "#ifdef\n#endif",
    "#if 1 / 0\n#endif",
    "#if 1_0\n#endif",
    "#if 0o7\n#endif",
    "#if ''\n#endif",
    "#error stop",
    "#nonsense",
    "#define",
    "#define 1 2",
    "#define f(a",
    "#include",
    '#include "absent.h"',
    "#define f(a) a\nf(1, 2)",
    "#define f(a, b) a\nf(1)",
    "#define f(a) a\nf(1",
    "#define c(a, b) a ## b\nc(+, /)",
    "x /* open",
    "_Pragma(1)",
]


@pytest.mark.parametrize("text", [*CASES.values(), *MORE_CASES.values()], ids=[*CASES, *MORE_CASES])
def test_metals_preprocessor_agrees_with_the_compiler(text):
    assert strict(text) == theirs(text) is not None


@pytest.mark.parametrize("text", MALFORMED)
def test_metals_preprocessor_refuses_what_the_compiler_does(text):
    assert strict(text) is theirs(text) is None


def test_random_macros_in_metal_agree_with_the_compiler():
    generator = random.Random(1)
    program = "".join(random_program(generator) for _ in range(300))
    assert [text.replace(" ", "") for text in strict(program)] == [text.replace(" ", "") for text in theirs(program)]


@pytest.mark.parametrize(
    "source",
    [
        DOUBLING + "A40",
        DOUBLING.replace(" x\n", "\n") + "A40",
        DOUBLING + "A22 " * 3,
        "#define D(x) x x\n" + "D(" * 40 + "x" + ")" * 40,
        "#define F0(x) x\n" + "".join(f"#define F{n + 1}(x) F{n}(x) F{n}(x)\n" for n in range(40)) + "F40(1)",
        "#define P(x) x ## x\n#define D(x) P(x)\n" + "D(" * 60 + "x" + ")" * 60,
    ],
    ids=["object", "empty", "repeated", "argument", "function", "pasted"],
)
def test_runaway_macros_are_refused(source):
    with pytest.raises(kk.CompileError, match="10 million tokens") as caught:
        kk.kernel(source).compile("sm_90")
    assert caught.value.line == len(source.splitlines())


def test_runaway_macros_in_metal_are_refused():
    with pytest.raises(kk.CompileError, match="10 million tokens"):
        kk.kernel(DOUBLING + "A40", language="metal").compile("sm_90")


def test_deep_nesting_is_refused():
    for source in ("#define I(x) x\n" + "I(" * 300 + ")" * 300, "namespace a {" * 5000 + "}" * 5000):
        with pytest.raises(kk.CompileError, match="nested"):
            kk.kernel(source).compile("sm_90")


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_includes_may_be_200_deep(tmp_path, target):
    for depth in range(201):
        (tmp_path / f"{depth}.h").write_text(f'#include "{depth + 1}.h"' if depth < 200 else "__global__ void f() {}")
    assert kk.kernel('#include "1.h"', include_dirs=[tmp_path]).compile(target).max_threads == 1024
    with pytest.raises(kk.CompileError, match="limit of 200"):
        kk.kernel('#include "0.h"', include_dirs=[tmp_path]).compile(target)


def test_an_include_cycle_is_refused(tmp_path):
    (path := tmp_path / "self.cu").write_text('#include "self.cu"\n' * 2)
    with pytest.raises(kk.CompileError, match="limit of 200"):
        kk.kernel(path).compile("cpu")


def test_a_source_may_have_16_mib(tmp_path):
    source = "__global__ void f() {} //".ljust(16 << 20, "x")
    assert kk.program(source).names == ["f"]
    (path := tmp_path / "large.cu").write_text(source + "x")
    for too_large in (source + "x", source[:-1] + "\u00e9", path):
        with pytest.raises(kk.CompileError, match="16 MiB"):
            kk.kernel(too_large)
