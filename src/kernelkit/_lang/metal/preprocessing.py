"""The preprocessor for Metal source. Its output is what gets compiled, so it passes over nothing."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from kernelkit._lang.includes import INCLUDE_DIRECTORY, HeaderName, Includes
from kernelkit._lang.macros import Macro
from kernelkit._lang.metal import simd_types
from kernelkit._lang.preprocessor import Preprocessor
from kernelkit._lang.source import Source
from kernelkit._lang.tokens import Token, spell, split_lines, tokenize

# Stands in the output for a pragma on the next loop, with the count, if any, in parentheses.
UNROLL = "__kk_unroll"
PACK = "__kk_pack"  # stands for `#pragma pack`, in the form of a declaration
_CLANG_QUESTIONS = ("attribute", "builtin", "cpp_attribute", "extension", "feature", "warning")
_CLANG_WORDS = {"__extension__": "", "_Static_assert": "static_assert", "_Alignas": "alignas", "_Alignof": "alignof"}
# Apple's compiler is a clang, and has these at every version of the language.
_CLANG_MACROS = {
    **dict.fromkeys(("__clang__", "__APPLE__", "__AIR64__", "__LITTLE_ENDIAN__"), "1"),
    "__ORDER_LITTLE_ENDIAN__": "1234",
    "__ORDER_BIG_ENDIAN__": "4321",
    "__BYTE_ORDER__": "__ORDER_LITTLE_ENDIAN__",
    "__CHAR_BIT__": "8",
    **dict.fromkeys(("__cpp_constexpr", "__cpp_variable_templates", "__cpp_return_type_deduction"), "201304L"),
}
_WITHOUT_EFFECT = ("", "line", "warning", "ident")


def is_standard_header(name: str) -> bool:
    is_topic = name.startswith("metal_") and name.isidentifier()
    return is_topic or name.startswith(("simd/", "MetalPerformancePrimitives/")) or name == "TargetConditionals.h"


@cache
def _standard_macros(file: str) -> list[Macro]:
    lines = split_lines(Source.read(INCLUDE_DIRECTORY / "metal" / file))
    return [Macro.parse(line[2:]) for line in lines if line[1].text == "define"]


def _unquote(literal: str) -> str:
    return literal[1:-1].replace('\\"', '"').replace("\\\\", "\\")


class MetalPreprocessor(Preprocessor):
    def __init__(self, includes: Includes, predefined: Mapping[str, str], given: Mapping[str, str]) -> None:
        # Each file that was entered and each directive that was obeyed, with its depth of inclusion.
        self.trail: list[tuple[int, Source | list[Token]]] = []
        self.forbids_fusing = False  # anywhere, which then holds everywhere
        self._pushed: dict[str, list[Macro | None]] = {}
        self._simd_include: tuple[int, Token] | None = None  # the first, with its place in the output
        questions = {f"__has_{question}(name)": "0" for question in _CLANG_QUESTIONS}
        super().__init__(includes, {**questions, **_CLANG_WORDS, **_CLANG_MACROS, **predefined}, given)

    def run(self, source: Source, depth: int = 0) -> None:
        sections = self._includes.sections(source)
        end = sections[-1][-1].end if sections else 0
        if "/*" in source.text[end:] and not tokenize(source.text[end:] + "\n\n@"):
            raise source.error(source.text.index("/*", end), "this comment has no end")
        self.trail.append((depth, source))
        super().run(source, depth)
        if not depth and self._simd_include:
            self._declare_simd_types(*self._simd_include)

    def _declare_simd_types(self, index: int, site: Token) -> None:
        text = simd_types.declarations_for({token.text for token in self.tokens})
        declarations = [site.replaced(token.text) for token in tokenize(text)]
        self.tokens[index:index] = declarations
        self.sites[index:index] = [site] * len(declarations)

    def _complain(self, token: Token, problem: str) -> None:
        raise token.error(problem)

    def _obey(self, directive: str, line: list[Token], depth: int) -> None:
        self.trail.append((depth, line))
        if directive == "error":
            raise line[0].error(f"#error {spell(line[2:])}")
        if directive == "pragma":
            self._pragma(line)
        elif directive in ("define", "undef"):
            if len(line) < 3 or not line[2].text.isidentifier():
                raise line[0].error(f"#{directive} takes a macro's name")
            if line[3:] and line[3].text == "(" and not line[3].spaced and all(each.text != ")" for each in line):
                raise line[0].error(f"the parameters of the macro {line[2].text} have no closing parenthesis")
            super()._obey(directive, line, depth)
        elif directive in ("include", "import"):
            self._flush()
            self._include(line, depth)
        elif directive not in _WITHOUT_EFFECT and not directive.isdigit():
            raise line[0].error(f"#{directive} has no #if" if directive[:2] in ("el", "en") else "unknown directive")

    def _pragma(self, line: list[Token]) -> None:
        words = [token.text for token in line[2:]]
        if words == ["once"]:
            self._once.add(line[0].source)
        elif words[:2] in (["push_macro", "("], ["pop_macro", "("]) and len(words) == 4:
            self._flush()
            name = _unquote(words[2])
            if words[0] == "push_macro":
                self._pushed.setdefault(name, []).append(self._expander.macros.get(name))
            elif self._pushed.get(name):
                macro = self._pushed[name].pop()
                self._expander.define(macro) if macro else self._expander.undefine(name)
        else:
            self._text += self._kept_of_pragma(line[0], line[2:])

    def _kept_of_pragma(self, place: Token, pragma: list[Token]) -> list[Token]:
        """Nothing of most: they do not change what a kernel may compute."""
        words = [token.text for token in pragma]
        self.forbids_fusing |= "contract(off)" in "".join(words) or words == ["STDC", "FP_CONTRACT", "OFF"]
        if words[:2] == ["pack", "("]:
            return [place.replaced(PACK), *pragma[1:], place.replaced(";")]
        if words[:1] == ["unroll"]:
            count = pragma[1:]
        elif words[:3] == ["clang", "loop", "unroll_count"]:
            count = pragma[3:]
        elif words[:1] == ["nounroll"] or words[:5] == ["clang", "loop", "unroll", "(", "disable"]:
            count = [place.replaced("1")]
        elif words[:3] == ["clang", "loop", "unroll"]:
            count = []
        else:
            return []
        return [place.replaced(UNROLL), place.replaced("("), *count, place.replaced(")")]

    def _flush(self) -> None:
        start = len(self.tokens)
        super()._flush()
        if not any(token.text == "_Pragma" for token in self.tokens[start:]):
            return
        pending = list(zip(self.tokens[start:], self.sites[start:], strict=True))[::-1]
        del self.tokens[start:], self.sites[start:]
        while pending:
            token, site = pending.pop()
            replacement = [token]
            if token.text == "_Pragma":
                operand = [pending.pop()[0].text for _ in pending[-3:]]
                if operand[::2] != ["(", ")"] or not operand[1].startswith('"'):
                    raise site.error("_Pragma takes one string literal in parentheses")
                pragma = [site.replaced(each.text) for each in tokenize(_unquote(operand[1]))]
                replacement = self.expanded(self._kept_of_pragma(site, pragma))
            self.tokens += replacement
            self.sites += [site] * len(replacement)

    def _has_header(self, includer: Source, header: HeaderName) -> bool:
        is_refused = "tensor" in header.name or header.name.startswith("MetalPerformancePrimitives/")
        return (is_standard_header(header.name) and not is_refused) or self._includes.find(includer, header) is not None

    def _include_supplied(self, place: Token, header: str) -> None:
        if not is_standard_header(header):
            raise place.error(f"cannot find the header {header}; name its folder in include_dirs")
        if header.startswith("simd/"):
            self._simd_include = self._simd_include or (len(self.tokens), place)
        for macro in _standard_macros("target_macros.h" if header == "TargetConditionals.h" else "macros.h"):
            if macro.name not in self.defined_names:
                self._expander.define(macro)
                self.defined_names.add(macro.name)
