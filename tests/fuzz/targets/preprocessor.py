"""The preprocessor and the scan of CUDA's declarations. Some inputs also go to the host's preprocessor."""

import re
import subprocess
import zlib
from functools import cache

import kernelkit as kk
from kernelkit._lang.document import Document
from kernelkit._lang.includes import Includes
from kernelkit._lang.metal.preprocessing import MetalPreprocessor
from kernelkit._lang.source import Source
from kernelkit._lang.tokens import tokenize
from kernelkit._runtime import specialization
from targets import texts

_COMPARE_EVERY = 8  # a process costs many times what the rest does
# What is each compiler's own affair: pragmas, built-in macros, line control, digraphs, wide and odd characters.
_NOT_COMPARABLE = re.compile(
    r"(?i)pragma|include|import|\b_(?!_(VA_ARGS|VA_OPT|COUNTER)__\b)|#\W*(line|ident|\d)|%:|\bL'|[^\n\t -~]"
)


def seeds():
    return texts.samples("macros.txt") + texts.samples("cuda.txt")


@cache
def _vocabulary():
    return texts.pieces_of(*seeds())


def mutate(data, generator):
    return texts.mangled(data, generator, _vocabulary())


def _compare(source):
    """No compiler sees the original of a Metal source, so a difference here would change what a kernel computes."""
    ours = MetalPreprocessor(Includes([]), {}, {})
    ours.run(source)
    if zlib.crc32(source.text.encode()) % _COMPARE_EVERY or _NOT_COMPARABLE.search(source.spliced):
        return
    command = ["c++", "-E", "-P", "-undef", "-fsigned-char", "-nostdinc", "-std=gnu++20", "-xc++", "-"]
    theirs = subprocess.run(command, input=source.text, capture_output=True, text=True, timeout=120)
    if not theirs.returncode and not theirs.stderr:
        # Compilers differ in the spaces that expansions leave in strings.
        got, want = (
            re.sub(r"\s", "", "".join(t.text for t in each)) for each in (ours.tokens, tokenize(theirs.stdout))
        )
        assert got == want


def _prepare_kernels(source, folder):
    document = Document(source, [folder], {"__CUDA_ARCH__": "900"}, {"GIVEN": "3"})
    for name in list(document.definitions)[:3]:
        declaration = document.find(name)
        scalars = {each.name: 1 for each in declaration.parameters if each.name and not each.is_pointer}
        selection = specialization.parse_name(name)._replace(scalars=scalars)
        deduced = dict.fromkeys(specialization.deducible(selection, declaration), "float")
        arguments, edits = specialization.template_arguments(selection, document, declaration, deduced)
        edits += specialization.scalar_edits(selection, document, declaration, True)
        assert document.unit([(declaration, arguments)], edits).text.encode()
        assert document.outline.variables_for(name) <= document.outline.variables.keys()


def check(data, folder):
    if texts.leaves_its_folder(data):
        return False
    (folder / "other.h").write_text("#pragma once\n#define OTHER(x) x\n")
    (path := folder / "self.h").write_bytes(data)
    accepted = True
    for step in (lambda: _prepare_kernels(Source.read(path), folder), lambda: _compare(Source.read(path))):
        try:
            step()
        except kk.Error as error:
            texts.check_refusal(error)
            accepted = False
    return accepted
