"""A C++ preprocessor.

For CUDA source it only advises: it finds names and headers and enforces the limits, and the compiler then
preprocesses the original text itself. So it passes over what is malformed, and leaves the verdict to the
compiler. Metal source has no second reader, and so gets a subclass that complains.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from kernelkit._lang.conditions import evaluate
from kernelkit._lang.includes import INCLUDE_DIRECTORY, HeaderName, Includes, header_name
from kernelkit._lang.macros import MOST_CHARACTERS, Expander, Macro, length_of
from kernelkit._lang.source import Source
from kernelkit._lang.tokens import MOST_TOKENS, Token, split_lines, tokenize

MOST_INCLUDE_DEPTH = 200
_TESTED_HEADERS = {
    **dict.fromkeys(("stdint.h", "cstdint"), ("limits.h", "stdint.h")),
    **dict.fromkeys(("limits.h", "climits"), ("limits.h",)),
    **dict.fromkeys(("cuda_runtime.h", "cuda_runtime_api.h"), ("cuda_runtime.h", "cuda_runtime_api.h")),
    "cuda.h": ("cuda.h",),
}


@cache
def _definitions_in(header: str) -> list[list[Token]]:
    lines = split_lines(Source.read(INCLUDE_DIRECTORY / "std" / header))
    return [line for line in lines if [token.text for token in line[:2]] == ["#", "define"]]


@dataclass
class _Conditional:
    opening: Token
    enclosing_active: bool
    taken: bool = False
    has_else: bool = False


class Preprocessor:
    def __init__(self, includes: Includes, predefined: Mapping[str, str], given: Mapping[str, str]) -> None:
        """The `given` macros are the caller's: a `#define` in the source does not replace them."""
        self.tokens: list[Token] = []
        self.sites: list[Token] = []  # the token itself, or the name of the macro call that produced it
        # Directives that would replace a given macro, or make errors quote the wrong line.
        self.overruled: list[list[Token]] = []
        self.computed_includes: dict[Token, tuple[list[Token], set[Source | HeaderName]]] = {}
        self.system_headers: set[str] = set()
        self.defined_names: set[str] = set()  # all that ever were
        self._includes = includes
        self._expander = Expander(self._complain)
        self._text: list[Token] = []  # awaits expansion: a macro call may span conditionals
        self._length = 0  # of all the tokens
        self._once: set[Source] = set()
        self._given: set[str] = set()
        for name, value in {**predefined, **given}.items():
            self._define(tokenize(f"#define {name} {value}"))
        self._given = {name.partition("(")[0] for name in given}

    def run(self, source: Source, depth: int = 0) -> None:
        conditionals: list[_Conditional] = []
        active = True
        for section in self._includes.sections(source):
            if section[0].text != "#":
                if active:
                    self._text += section
                continue
            self._expander.spend(section[0])
            directive = section[1].text if len(section) > 1 else ""
            if directive in ("if", "ifdef", "ifndef"):
                conditionals.append(_Conditional(section[0], active))
            if directive in ("if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else") and conditionals:
                current = conditionals[-1]
                if current.has_else:
                    self._complain(section[0], f"#{directive} follows #else")
                current.has_else = directive == "else"
                active = current.enclosing_active and not current.taken and self._holds(directive, section)
                current.taken |= active
            elif directive == "endif" and conditionals:
                active = conditionals.pop().enclosing_active
            elif active:
                self._obey(directive, section, depth)
        if conditionals:
            self._complain(conditionals[-1].opening, "this conditional has no #endif")
        self._flush()

    def _complain(self, token: Token, problem: str) -> None:
        """Of what is malformed."""

    def _obey(self, directive: str, line: list[Token], depth: int) -> None:
        if directive == "line" or directive.isdigit():
            self.overruled.append(line)
        if len(line) < 3:
            return
        if directive == "pragma" and line[2].text == "once":
            self._once.add(line[0].source)
        if directive not in ("define", "undef", "include"):
            return
        self._flush()
        if directive == "define":
            self._define(line)
        elif directive == "undef":
            self._given.discard(line[2].text)
            self._expander.undefine(line[2].text)
        else:
            self._include(line, depth)

    def _define(self, line: list[Token]) -> None:
        if line[2].text in self._given:
            self.overruled.append(line)
        else:
            self._expander.define(Macro.parse(line[2:]))
            self.defined_names.add(line[2].text)

    def _include(self, line: list[Token], depth: int) -> None:
        literal = header_name(line[2:])
        header = literal or header_name(self.expanded(line[2:]))
        if header is None:
            return self._complain(line[0], '#include takes "file" or <file>')
        found = self._includes.find(line[0].source, header)
        if literal is None:
            self.computed_includes.setdefault(line[0], (line, set()))[1].add(found or header)
        if found is None:
            self.system_headers.add(header.name)
            self._include_supplied(line[0], header.name)
        elif found not in self._once:
            if depth >= MOST_INCLUDE_DEPTH:
                raise line[0].error(f"includes are nested past the limit of {MOST_INCLUDE_DEPTH}")
            self._expander.spend(line[0], 4)
            self.run(found, depth + 1)

    def _include_supplied(self, place: Token, header: str) -> None:
        """Learns those of its macros that conditions often test."""
        for name in _TESTED_HEADERS.get(header, ()):
            for line in _definitions_in(name):
                if line[2].text not in self._expander.macros:
                    self._expander.define(Macro.parse(line[2:]))

    def _flush(self) -> None:
        text, self._text, start = self._text, [], len(self.tokens)
        self._expander.expand(text, self.tokens, self.sites)
        if len(self.tokens) > MOST_TOKENS:
            raise text[0].error("the source expands past the limit of 10 million tokens")
        self._length += length_of(self.tokens[start:])
        if self._length > MOST_CHARACTERS:
            raise text[0].error("the source expands past the limit of 256 MiB")

    def expanded(self, tokens: list[Token]) -> list[Token]:
        expanded: list[Token] = []
        self._expander.expand(tokens, expanded)
        return expanded

    def _holds(self, directive: str, line: list[Token]) -> bool:
        condition = line[2:]
        if directive.endswith("def"):
            if not (condition and condition[0].text.isidentifier()):
                self._complain(line[0], f"#{directive} takes a macro's name")
            defined = bool(condition) and self._is_defined(condition[0].text)
            return defined != directive.endswith("ndef")
        if directive == "else":
            return True
        # A macro may expand to `defined(X)`, which compilers accept.
        tokens = self._answer_questions(self.expanded(self._answer_questions(condition)))
        try:
            return bool(evaluate([token.text for token in tokens]))
        except (ValueError, RecursionError):
            self._complain(line[0], f"the condition of #{directive} is no integer expression")
            return False

    def _is_defined(self, name: str) -> bool:
        return name in self._expander.macros or name == "__has_include"

    def _has_header(self, includer: Source, header: HeaderName) -> bool:
        return self._includes.exists(includer, header)

    def _answer_questions(self, tokens: list[Token]) -> list[Token]:
        """Replaces `defined` and `__has_include`, whose operands must not be expanded."""
        answered, index = [], 0
        while index < len(tokens):
            token = tokens[index]
            index += 1
            if token.text == "defined" and index < len(tokens):
                bracketed = tokens[index].text == "(" and index + 1 < len(tokens)
                token = token.replaced(str(int(self._is_defined(tokens[index + bracketed].text))))
                index += 3 if bracketed else 1
            elif token.text == "__has_include" and (header := header_name(tokens, index + 1)):
                token = token.replaced(str(int(self._has_header(token.source, header))))
                index += header.length + 2
            answered.append(token)
        return answered
