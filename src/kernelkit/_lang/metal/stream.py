"""Preprocessed Metal, with its attributes and loop hints lifted out of the way."""

from __future__ import annotations

from typing import NamedTuple

from kernelkit._lang.metal.preprocessing import UNROLL
from kernelkit._lang.metal.vocabulary import FORBIDDEN, is_standard_template
from kernelkit._lang.syntax import CLOSERS, Syntax
from kernelkit._lang.tokens import Token, is_name, spell
from kernelkit.errors import CompileError, UnsupportedError

_MOST_NESTING = 256  # as in clang
_NOTABLE = {"[", UNROLL, "__attribute__"}
# These decide a layout, and so stay where they are.
_KEPT_ATTRIBUTES = ("aligned", "packed", "ext_vector_type", "vector_size")


class Attribute(NamedTuple):
    name: str
    arguments: list[Token]


def _partners(tokens: list[Token], sites: list[Token]) -> dict[int, int]:
    partners: dict[int, int] = {}
    opened: list[int] = []
    for index, token in enumerate(tokens):
        text = token.text
        if text in CLOSERS:
            opened.append(index)
            if len(opened) > _MOST_NESTING:
                raise sites[index].error(f"brackets are nested past the limit of {_MOST_NESTING}")
        elif text in (")", "]", "}"):
            if not opened:
                raise sites[index].error(f"this {text} closes nothing")
            opener = tokens[opened[-1]].text
            if CLOSERS[opener] != text:
                # Statements do not run on inside parentheses, so there the opener is the one at fault.
                if opener != "{":
                    raise sites[opened[-1]].error(f"this {opener} is never closed")
                raise sites[index].error(f"this {text} closes nothing")
            partners[opened.pop()] = index
    if opened:
        raise sites[opened[-1]].error(f"this {tokens[opened[-1]].text} is never closed")
    return partners


def _without_enum_typedefs(tokens: list[Token], sites: list[Token]) -> tuple[list[Token], list[Token]]:
    """NS_ENUM gives `typedef enum E : int E; enum E : int {...}`, of which C++ takes and needs only the second."""
    dropped: set[int] = set()
    for index in (index for index, token in enumerate(tokens) if token.text == "typedef"):
        words = [token.text for token in tokens[index : index + 20]]
        if words[1:4:2] == ["enum", ":"] and ";" in words:
            end = words.index(";")
            if words[end - 1 : end + 3] == [words[2], ";", "enum", words[2]] and "{" not in words[:end]:
                dropped.update(range(index, index + end + 1))
    if not dropped:
        return tokens, sites
    kept = [index for index in range(len(tokens)) if index not in dropped]
    return [tokens[index] for index in kept], [sites[index] for index in kept]


class Stream(Syntax):
    def __init__(self, tokens: list[Token], sites: list[Token]) -> None:
        self.sites: list[Token] = []  # where each token stands in the user's files
        self.attributes: dict[int, list[Attribute]] = {}  # by the token that follows them
        self.unrolls: dict[int, str] = {}  # the count, or nothing, by the loop's first token
        self._templates: set[str] | None = None
        super().__init__(self._lift(*_without_enum_typedefs(tokens, sites)))
        self._check_words()
        self._templates = self._template_names()

    def error(self, index: int, message: str) -> CompileError:
        return self.sites[min(index, len(self.sites) - 1)].error(message)

    def refusal(self, index: int, feature: str) -> UnsupportedError:
        return UnsupportedError(str(self.error(index, f"kernelkit does not support {feature}")))

    def attributes_in(self, span: range) -> list[Attribute]:
        """Those before each token of `span`, and those after its last."""
        return [each for index in range(span.start, span.stop + 1) for each in self.attributes.get(index, ())]

    def list_opening(self, index: int) -> int | None:
        """The `<` of the template arguments that a token closes, the outer one for a `>>`."""
        if self.texts[index] not in (">", ">>"):
            return None
        found = None
        for place in range(index - 1, max(self.enclosing(index), index - 1000), -1):
            if self.texts[place] in (";", "{", "}") or (found and self.texts[index] == ">"):
                break
            if self.texts[place] == "<" and self.closing(place) == index:
                found = place
        return found

    def ends_outer_list(self, index: int) -> bool:
        """Whether template arguments start here whose `>>` also closes the list that they stand in."""
        return self._closes_more_than_it_opens(range(index, self.closing(index) + 1))

    def start_after(self, index: int, *stops: str) -> int:
        """The token after the last of `stops` before `index`, at whichever level; 0 if there is none."""
        while index > 0 and self.texts[index - 1] not in stops:
            index -= 1
        return index

    def _lift(self, tokens: list[Token], sites: list[Token]) -> list[Token]:
        partners = _partners(tokens, sites)
        kept: list[Token] = []
        done = 0
        for index in [index for index, token in enumerate(tokens) if token.text in _NOTABLE]:
            text, inner = tokens[index].text, index + 1 + (tokens[index].text == "__attribute__")
            if index < done or inner not in partners or (text == "[" and tokens[inner].text != "["):
                continue
            kept += tokens[done:index]
            self.sites += sites[done:index]
            done = partners[inner] + 1 + (text != UNROLL)
            if text == UNROLL:
                self.unrolls[len(kept)] = spell(tokens[inner + 1 : partners[inner]])
                continue
            for attribute in self._attributes(tokens, partners, inner):
                self.attributes.setdefault(len(kept), []).append(attribute)
                if attribute.name in _KEPT_ATTRIBUTES:
                    arguments = [each.text for each in attribute.arguments]
                    words = ["__attribute__", "(", "(", attribute.name, *(["(", *arguments, ")"] if arguments else [])]
                    kept += [tokens[index].replaced(word) for word in (*words, ")", ")")]
                    self.sites += [sites[index]] * (len(words) + 2)
        self.sites += sites[done:]
        return kept + tokens[done:]

    @staticmethod
    def _attributes(tokens: list[Token], partners: dict[int, int], opening: int) -> list[Attribute]:
        found, index = [], opening + 1
        while index < partners[opening]:
            name, following = tokens[index].text, tokens[index + 1].text
            end = partners[index + 1] if following == "(" else partners.get(index, index)
            if name.isidentifier() and following != "::":
                found.append(Attribute(name.strip("_"), tokens[index + 2 : end]))
            index = end + 1
        return found

    def _check_words(self) -> None:
        texts = self.texts
        for index, text in enumerate(texts):
            if text in FORBIDDEN:
                is_allowed = (text == "long" and texts[index + 1] != text) or (
                    text == "delete" and texts[index - 1] == "="
                )
                if not is_allowed:
                    raise self.error(index, FORBIDDEN[text])
            elif text[-1:] != '"' and text.startswith('"'):
                raise self.error(index, "this string has no end")

    def _template_names(self) -> set[str]:
        names = set()
        for index, text in enumerate(self.texts):
            if text != "template" or self.texts[index + 1] != "<":
                continue
            rest = range(self.closing(index + 1) + 1, min(index + 1000, len(self.tokens)))
            last = ""
            for word in (self.texts[place] for place in self.walk_declaration(rest)):
                if word in ("(", "=", ";", "{", ":", ",", ">"):
                    break
                last = word if is_name(word) and word != "final" else last
            names.add(last)
        return names

    def _may_open_list(self, index: int) -> bool:
        previous = self.texts[index - 1]
        if self._templates is None:
            return super()._may_open_list(index)
        is_template = previous in self._templates or is_standard_template(previous)
        return is_template or previous == "template" or self.texts[index - 2] == "template"
