"""Walks a token list at one level of nesting, stepping over brackets."""

from __future__ import annotations

from collections.abc import Iterator

from kernelkit._lang.tokens import Token, is_name, spell

# Names whose parentheses belong to no declarator.
ATTRIBUTES = frozenset(
    """__attribute__ __declspec __launch_bounds__ __cluster_dims__ __block_size__ __maxnreg__ __align__
    __builtin_align__ alignas decltype noexcept _Pragma requires""".split()  # noqa: SIM905
)
_VALUE_TYPES = ("int", "unsigned", "long", "short", "bool", "size_t", "auto", "uint32_t", "int64_t")
CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Syntax:
    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        # The empty text at the end also serves as the one before the start.
        self.texts = [*(token.text for token in tokens), ""]
        self._partners: dict[int, int] = {}
        self._enclosing: list[int] = []
        self._template_values: set[str] = set()  # a `<` after one of these is a comparison
        opened: list[int] = []
        in_template_head = False
        for index, text in enumerate(self.texts):
            self._enclosing.append(opened[-1] if opened else -1)
            in_template_head = text == "template" or (in_template_head and text not in ("(", "{", ";"))
            if in_template_head and text in (",", "=", ">") and self.texts[index - 2] in _VALUE_TYPES:
                self._template_values.add(self.texts[index - 1])
            if text in CLOSERS:
                opened.append(index)
            elif opened and text == CLOSERS[self.texts[opened[-1]]]:
                self._partners[opened.pop()] = index

    def enclosing(self, index: int) -> int:
        """The bracket that a token stands in, or closes; -1 if there is none."""
        return self._enclosing[index]

    def _may_open_list(self, index: int) -> bool:
        previous = self.texts[index - 1]
        return (
            previous.endswith("_cast")
            or previous == "template"
            or (is_name(previous) and previous not in self._template_values)
        )

    def closing(self, index: int) -> int:
        """The last token of the group that starts at `index`; that token itself if none does."""
        if self.texts[index] != "<":
            return self._partners.get(index, index)
        if not self._may_open_list(index):
            return index
        # A `<` that finds no `>` soon, and within its own statement, is a comparison.
        depth, place = 0, index
        for _ in range(2000):
            text = self.texts[place]
            depth += self._may_open_list(place) if text == "<" else {">": -1, ">>": -2}.get(text, 0)
            if depth <= 0:
                return place
            if text in ("", ";", ")", "]", "}"):
                break
            place = self._partners.get(place, place) + 1
        return index

    def walk(self, span: range) -> Iterator[int]:
        """The tokens of `span` that are in no inner group; a group is given by its opening token."""
        index = span.start
        while index < span.stop:
            yield index
            index = self.closing(index) + 1

    def walk_declaration(self, span: range) -> Iterator[int]:
        """As `walk`, without attributes."""
        for index in self.walk(span):
            text = self.texts[index]
            belongs_to_attribute = text == "(" and self.texts[index - 1] in ATTRIBUTES
            if not (text in ATTRIBUTES or belongs_to_attribute or (text == self.texts[index + 1] == "[")):
                yield index

    def inside(self, opening: int) -> range:
        closing = self.closing(opening)
        # Of a `>>` that closes two lists, the first half belongs inside.
        return range(opening + 1, closing + (self.texts[closing] == ">>"))

    def split(self, span: range, separator: str = ",") -> list[range]:
        cuts = [index for index in self.walk(span) if self.texts[index] == separator]
        starts, stops = [span.start, *(cut + 1 for cut in cuts)], [*cuts, span.stop]
        return [range(start, stop) for start, stop in zip(starts, stops, strict=True) if start < stop]

    def before(self, span: range, *stops: str) -> range:
        """`span` up to the first of `stops` at its own level."""
        return range(span.start, next((i for i in self.walk(span) if self.texts[i] in stops), span.stop))

    def words(self, span: range) -> list[str]:
        return self.texts[span.start : span.stop]

    def names(self, span: range) -> set[str]:
        return {text for text in set(self.words(span)) if is_name(text)}

    def spell(self, span: range) -> str:
        text = spell(self.tokens[span.start : span.stop])
        return text[:-1] if self.words(span)[-1:] == [">>"] and self._closes_more_than_it_opens(span) else text

    def _closes_more_than_it_opens(self, span: range) -> bool:
        """Of lists of template arguments."""
        words = self.words(span)
        return words.count("<") < words.count(">") + 2 * words.count(">>")

    def declared_name(self, span: range, typed: bool = False) -> int | None:
        """The token that a declarator names. `typed` says that the type came before `span`."""
        name = None
        for index in self.walk_declaration(self.before(span, "=", ":")):
            text, previous = self.texts[index], self.texts[index - 1]
            typed |= previous == ")" and self.texts[self.enclosing(index - 1) - 1] == "decltype"
            if text == "(" and self.texts[index + 1] in ("*", "&"):
                return self.declared_name(self.inside(index), typed=True)
            if is_name(text) and typed and previous not in ("::", "struct", "class", "enum", "union"):
                name = index if self.texts[index + 1] not in ("::", "<") else None
            elif text in ("*", "&", "&&"):
                name = None
            typed |= is_name(text) or text in _TYPE_WORDS
        return name


_TYPE_WORDS = {
    *("void", "bool", "char", "wchar_t", "char16_t", "char32_t", "short", "int", "long", "__int128"),
    *("unsigned", "signed", "float", "double", "auto", "*", "&", "...", "{"),
}
