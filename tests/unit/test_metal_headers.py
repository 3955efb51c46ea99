"""A translated source includes only the headers whose names it uses, so each must stand alone and list them truly."""

import re
from pathlib import Path

import pytest

import kernelkit as kk

FOLDER = Path(kk.__file__).parent / "include" / "metal"
# The files of macros are Metal, and only the translator's preprocessor reads them.
HEADERS = sorted(path.name for path in FOLDER.glob("*.h") if not path.name.endswith("macros.h"))
KEYWORD_TEXT = """
alignas alignof and asm auto bool break case catch char class const const_cast constexpr continue decltype default
delete do double else enum explicit extern false float for friend goto if inline int long mutable namespace new
noexcept not nullptr operator or private protected public register reinterpret_cast return short signed sizeof
static static_assert static_cast struct switch template this true typedef typename union unsigned using virtual void
volatile while xor
"""
KEYWORDS = set(KEYWORD_TEXT.split())


def declared_by(header):
    lines = (FOLDER / header).read_text().splitlines()
    return [name for line in lines if line.startswith("// Declares:") for name in line.split()[2:]]


def words_of(header):
    """Reserved names, which start with an underscore, are left out."""
    code = re.sub(r'//.*|"[^"\n]*"', "", (FOLDER / header).read_text())
    return set(re.findall(r"\b[A-Za-z]\w*", code))


def source_naming(header, names):
    """A qualified name is looked for in `metal` too, but not among CUDA's names."""
    usings = "\n".join(f"namespace of_{name} {{ using __kk_metal::{name}; }}" for name in names)
    return f"""#include <metal/{header}>
    namespace __kk_metal {{ using namespace metal; }}
    {usings}
    __global__ void nothing() {{}}"""


@pytest.mark.parametrize("target", ["sm_90", "sm_75", "cpu"])
@pytest.mark.parametrize("header", HEADERS)
def test_a_header_alone_provides_what_it_lists(header, target):
    # The host's compilers have clang's built-in functions themselves.
    names = [name for name in declared_by(header) if target != "cpu" or not name.startswith("__builtin_")]
    compiled = kk.kernel(source_naming(header, names)).compile(target)
    assert target == "cpu" or "nothing" in compiled.ptx


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_takes_no_name_that_is_not_listed(header):
    """A namespace cannot have the name of anything else in its scope."""
    listed = {name for each in HEADERS for name in declared_by(each)}
    free = words_of(header) - listed - words_of("core.h") - KEYWORDS
    claims = " ".join(f"namespace {word} {{}}" for word in sorted(free))
    source = source_naming(header, []) + f"\nnamespace __kk_metal {{ {claims} namespace metal {{ {claims} }} }}"
    assert "nothing" in kk.kernel(source).compile("sm_90").ptx


def test_a_name_that_is_not_provided_is_noticed():
    with pytest.raises(kk.CompileError, match="exp"):
        kk.kernel(source_naming("vector.h", ["exp"])).compile("cpu")


def test_macros_are_only_definitions():
    lines = (FOLDER / "macros.h").read_text().splitlines()
    assert [line for line in lines if not re.match(r"#define |//|$", line)] == []


def test_projects_are_left_the_names_that_metal_lacks():
    listed = {name for header in HEADERS for name in declared_by(header)}
    assert not listed & {"log1p", "expm1", "erf", "erfinv", "hypot", "cbrt", "is_empty", "make_void"}
