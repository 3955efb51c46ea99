"""Macro definitions and their expansion."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from kernelkit._lang.tokens import MOST_TOKENS, Token, spell, tokenize

# A few tokens may be very long, and a macro can repeat them.
MOST_CHARACTERS = 256 << 20
# Macros can also run away while producing nothing. Each step takes microseconds here.
_MOST_STEPS = 1_000_000
_MOST_NESTING = 200
_WORTH_REMEMBERING = 16  # inner expansions

_text_of = attrgetter("text")
_Key = tuple[str, tuple[tuple[tuple[str, bool], ...], ...]]


@dataclass(frozen=True)
class Macro:
    name: str
    parameters: tuple[str, ...] | None  # None for an object-like macro
    variadic: bool
    body: list[Token]

    @classmethod
    def parse(cls, tokens: list[Token]) -> Macro:
        """From what follows `#define`."""
        name = tokens[0].text
        texts = [token.text for token in tokens]
        if texts[1:2] != ["("] or tokens[1].spaced or ")" not in texts:
            return cls(name, None, False, tokens[1:])
        close = texts.index(")")
        parameters = [text for text in texts[2:close] if text not in (",", "...")]
        variadic = texts[close - 1] == "..."
        if variadic and texts[close - 2] in ("(", ","):
            parameters.append("__VA_ARGS__")
        return cls(name, tuple(parameters), variadic, tokens[close + 1 :])


class _Painted(Token):
    """A macro's name met inside its own expansion. It is never expanded again."""

    __slots__ = ()


class _End:
    """Stands behind a macro's replacement in the input, and knows what was there before it."""

    __slots__ = ("calls", "key", "log", "name", "output", "surprises")
    text = ""

    def __init__(self, name: str, key: _Key | None, output: int, log: int, calls: int, surprises: int) -> None:
        self.name, self.key = name, key
        self.output, self.log, self.calls, self.surprises = output, log, calls, surprises


def _with_spacing(tokens: list[Token], spaced: bool) -> list[Token]:
    if not tokens or tokens[0].spaced == spaced:
        return tokens
    first = tokens[0]
    return [type(first)(first.text, spaced, first.source, first.offset), *tokens[1:]]


def length_of(tokens: list[Token]) -> int:
    return sum(map(len, map(_text_of, tokens)))


def _quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _stringify(tokens: list[Token]) -> str:
    pieces = (
        " " * (token.spaced and index > 0) + (_quote(token.text)[1:-1] if token.text[-1] in "\"'" else token.text)
        for index, token in enumerate(tokens)
    )
    return f'"{"".join(pieces)}"'


class Expander:
    """Expands macros as a C++ compiler does, and refuses to run away.

    Large expansions are remembered, so macros that double at each level reach the limit in a few steps.
    """

    def __init__(self, complain: Callable[[Token, str], None]) -> None:
        """`complain` hears of what is malformed. If it returns, the expansion goes on as well as it can."""
        self._complain = complain
        self.macros = {name: Macro(name, None, False, []) for name in ("__LINE__", "__FILE__", "__COUNTER__")}
        self._active: set[str] = set()
        self._remembered: dict[_Key, tuple[list[Token], frozenset[str], int]] = {}
        self._log: list[str] = []  # the macros used by the expansion under way
        self._surprises = 0  # events that tie an expansion to its place, so that it cannot be remembered
        self._calls = self._steps = self._counter = self._nesting = 0
        self._site: Token

    def define(self, macro: Macro) -> None:
        self.macros[macro.name] = macro
        self._remembered.clear()

    def undefine(self, name: str) -> None:
        self.macros.pop(name, None)
        self._remembered.clear()

    def spend(self, site: Token, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS or self._calls > 2 * MOST_TOKENS:
            raise site.error(
                "the macros and includes expand past the limit of 10 million tokens, or of a million steps"
            )

    def expand(self, tokens: list[Token], output: list[Token], sites: list[Token] | None = None) -> None:
        """Appends to `output`, and to `sites` the source token that each output token came from."""
        if self.macros.keys().isdisjoint(map(_text_of, tokens)):
            output += tokens
            if sites is not None:
                sites += tokens
            return
        pending: list[Token | _End] = [*reversed(tokens)]
        outermost = self._nesting == 0
        while pending:
            token = pending.pop()
            if isinstance(token, _End):
                self._finish(token, output)
            else:
                if outermost and not self._active:
                    self._site = token
                    self._log.clear()
                macro = self.macros.get(token.text)
                if macro is None or type(token) is _Painted:
                    output.append(token)
                else:
                    self._invoke(macro, token, pending, output)
            if sites is not None and len(sites) < len(output):
                sites += [self._site] * (len(output) - len(sites))

    def _check_size(self, count: int) -> None:
        if count > MOST_TOKENS:
            self.spend(self._site, _MOST_STEPS + 1)

    def _paint(self, token: Token) -> Token:
        self._surprises += 1
        return _Painted(token.text, token.spaced, token.source, token.offset)

    def _invoke(self, macro: Macro, name: Token, pending: list[Token | _End], output: list[Token]) -> None:
        if macro.name in self._active:
            return output.append(self._paint(name))
        arguments: list[list[Token]] | None = []
        if macro.parameters is not None:
            arguments = self._collect_arguments(macro, pending)
        elif not macro.body and macro.name in ("__LINE__", "__FILE__", "__COUNTER__"):
            return output.append(name.replaced(self._built_in(macro.name)))
        if arguments is None:
            return output.append(name)
        self.spend(self._site, 1 + (len(macro.body) + len(arguments)) // 12)
        key = None
        if sum(map(len, arguments)) <= 64 and not any(type(t) is _Painted for a in arguments for t in a):
            key = (macro.name, tuple(tuple((t.text, t.spaced) for t in argument) for argument in arguments))
        known = self._remembered.get(key) if key else None
        if known and self._active.isdisjoint(known[1]):
            self._check_size(len(output) + len(known[0]))
            output += _with_spacing(known[0], name.spaced)
            self._log += known[1]
            self._calls += known[2]
            return None
        end = _End(macro.name, key, len(output), len(self._log), self._calls, self._surprises)
        self._calls += 1
        self._log.append(macro.name)
        replacement = _with_spacing(self._substitute(macro, macro.body, arguments, {}), name.spaced)
        self._check_size(len(output) + len(replacement))
        self._active.add(macro.name)
        pending.append(end)
        if self.macros.keys().isdisjoint(map(_text_of, replacement)):
            output += replacement
        else:
            self.spend(self._site, len(replacement) // 16)
            pending += reversed(replacement)
        return None

    def _finish(self, end: _End, output: list[Token]) -> None:
        self._active.discard(end.name)
        calls = self._calls - end.calls
        if end.key and calls >= _WORTH_REMEMBERING and end.surprises == self._surprises:
            used = frozenset(self._log[end.log :])
            self.spend(self._site, len(used) // 16)
            self._log[end.log :] = used
            self._remembered[end.key] = (output[end.output :], used, calls)

    def _built_in(self, name: str) -> str:
        self._surprises += 1
        if name == "__COUNTER__":
            self._counter += 1
            return str(self._counter - 1)
        return str(self._site.line) if name == "__LINE__" else _quote(self._site.source.label)

    def _collect_arguments(self, macro: Macro, pending: list[Token | _End]) -> list[list[Token]] | None:
        """None if no call follows."""
        assert macro.parameters is not None
        following = next((index for index in reversed(range(len(pending))) if pending[index].text), None)
        if following != len(pending) - 1 and pending:
            self._surprises += 1
        if following is None or pending[following].text != "(":
            return None
        count = len(macro.parameters)
        arguments: list[list[Token]] = [[]]
        depth = 0
        while pending:
            token = pending.pop()
            if isinstance(token, _End):
                self._active.discard(token.name)
                self._surprises += 1
                continue
            depth += (token.text == "(") - (token.text == ")")
            if depth == 0:
                break
            if depth == 1 and token.text == "," and not (macro.variadic and len(arguments) == count):
                arguments.append([])
            elif depth > 1 or token.text != "(":
                arguments[-1].append(self._paint(token) if token.text in self._active else token)
        self.spend(self._site, sum(map(len, arguments)) // 16)
        if depth:
            self._complain(self._site, f"the call of the macro {macro.name} has no closing parenthesis")
        elif not count - macro.variadic <= len(arguments) <= count and (count or arguments != [[]]):
            wanted = f"{'at least ' * macro.variadic}{count - macro.variadic}"
            self._complain(self._site, f"the macro {macro.name} takes {wanted} arguments, not {len(arguments)}")
        return arguments + [[] for _ in range(count - len(arguments))]

    def _expand_argument(self, argument: list[Token]) -> list[Token]:
        if self._nesting >= _MOST_NESTING:
            raise self._site.error(f"macro calls are nested past the limit of {_MOST_NESTING}")
        expanded: list[Token] = []
        self._nesting += 1
        self.expand(argument, expanded)
        self._nesting -= 1
        return expanded

    def _substitute(
        self, macro: Macro, body: list[Token], arguments: list[list[Token]], expanded: dict[str, list[Token]]
    ) -> list[Token]:
        given = dict(zip(macro.parameters or (), arguments, strict=False))
        rest = macro.parameters[-1] if macro.variadic and macro.parameters else None

        def expansion_of(parameter: str) -> list[Token]:
            if parameter not in expanded:
                expanded[parameter] = self._expand_argument(given[parameter])
            return expanded[parameter]

        result: list[Token] = []
        pasting, left_is_empty, index = False, True, 0
        while index < len(body):
            token = body[index]
            index += 1
            following = body[index].text if index < len(body) else ""
            if token.text == "##" and following:
                pasting = True
                continue
            if token.text == "#" and following in given:
                self.spend(self._site, length_of(given[following]) // 64)
                piece = [token.replaced(_stringify(given[following]))]
                index += 1
            elif token.text == "__VA_OPT__" and following == "(" and rest:
                close = _closing(body, index)
                inner = body[index + 1 : close] if expansion_of(rest) else []
                piece, index = self._substitute(macro, inner, arguments, expanded), close + 1
            elif token.text in given:
                piece = given[token.text] if pasting or following == "##" else expansion_of(token.text)
            else:
                piece = [token]
            piece = _with_spacing(piece, token.spaced)
            self._check_size(len(result) + len(piece))
            if pasting and token.text == rest and not left_is_empty and result[-1].text == ",":
                # GNU's `, ## __VA_ARGS__`: the comma goes when there are no arguments.
                result[-1:] = [result[-1], *piece] if piece else []
            elif pasting and piece and not left_is_empty:
                result[-1:] = [*self._paste(result[-1], piece[0]), *piece[1:]]
            else:
                result += piece
            left_is_empty = not result or (not piece and (left_is_empty or not pasting))
            pasting = False
        return result

    def _paste(self, left: Token, right: Token) -> list[Token]:
        text = left.text + right.text
        self.spend(self._site, len(text) // 64)
        if text.isidentifier() or spell(tokenize(text)[:1]) == text:
            return [left.replaced(text)]
        self._complain(self._site, f"pasting {left.text} and {right.text} gives no token")
        return [left, right]


def _closing(tokens: list[Token], opening: int) -> int:
    depth = 0
    for index in range(opening, len(tokens)):
        depth += (tokens[index].text == "(") - (tokens[index].text == ")")
        if depth == 0:
            return index
    return len(tokens)
