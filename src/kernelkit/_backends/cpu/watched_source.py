"""Prepares the user's source for the sanitizer. What it inserts is in include/cpu/sanitizer/notices.h."""

from __future__ import annotations

from collections.abc import Iterator

from kernelkit._backends.cpu.preprocessed import Preprocessed
from kernelkit._lang.syntax import Syntax
from kernelkit._lang.tokens import Edit, apply_edits, is_name
from kernelkit._lang.uses import STEPS, may_be_unary, occurrences

_NOT_ON_THE_STACK = {"static", "extern", "__shared__", "typedef", "using", "constexpr", "const", "volatile"}
_BEFORE_A_BLOCK = {")", "const", "noexcept", "mutable", "else", "do", ";", "{", "}", ":"}


def statement_around(syntax: Syntax, index: int) -> range:
    start = index
    while syntax.texts[start - 1] not in (";", "{", "}", ":", ""):
        start -= 1
    return syntax.before(range(start, len(syntax.texts) - 1), ";")


def _keep_shared(text: Preprocessed) -> Iterator[Edit]:
    """Or a variable that is never written would become a constant, and one that is never read would go."""
    for index in text.occurrences("__shared__"):
        if "extern" not in text.syntax.words(statement_around(text.syntax, index)):
            yield text.replacing(index, "__shared__ __attribute__((used))")


def _addresses(text: Preprocessed) -> Iterator[Edit]:
    texts = text.syntax.texts
    for index in text.occurrences("&"):
        if is_name(texts[index + 1]) and texts[index + 2] == "[" and may_be_unary(text.syntax, index):
            yield text.replacing(index + 1, f"::__kk::sanitizer::decayed({texts[index + 1]}, 0)")


def _subscripts(syntax: Syntax, name: int) -> tuple[int, int]:
    """How many follow a name, and the token after them."""
    count, index = 0, name + 1
    while syntax.texts[index] == "[":
        count, index = count + 1, syntax.closing(index) + 1
    return count, index


def _evades_the_compiler(syntax: Syntax, use: int, axes: int) -> bool:
    """Whether its own check of an index does not cover this use. clang's lets `++` go one past the end."""
    texts, (count, after) = syntax.texts, _subscripts(syntax, use)
    is_step = texts[use - 1] in STEPS or texts[after] in STEPS
    return texts[use - 2] != "sizeof" and (count < axes or texts[use - 1] == "&" or is_step)


def _is_ordinary_block(syntax: Syntax, opening: int) -> bool:
    """Whether a declaration in it runs, may have a destructor, and is never jumped past."""
    if opening < 0 or syntax.texts[opening] != "{" or syntax.texts[opening - 1] not in _BEFORE_A_BLOCK:
        return False
    if {"case", "default"}.intersection(syntax.texts[index] for index in syntax.walk(syntax.inside(opening))):
        return False
    while opening >= 0 and syntax.texts[opening - 1] in _BEFORE_A_BLOCK:
        head = syntax.words(range(statement_around(syntax, opening - 1).start, opening))
        is_constant = "constexpr" in head and "if" not in head
        if (
            is_constant
            or head[:1] in (["struct"], ["class"], ["union"])
            or "goto" in syntax.words(syntax.inside(opening))
        ):
            return False
        opening = syntax.enclosing(opening)
    return True


def declared_names(syntax: Syntax, statement: range) -> list[int]:
    """None, if it is no plain declaration."""
    names = [syntax.declared_name(piece, typed=number > 0) for number, piece in enumerate(syntax.split(statement))]
    if not names or names[0] is None:
        return []
    words = [syntax.texts[index] for index in syntax.walk_declaration(range(statement.start, names[0]))]
    is_type = words and words[0].isidentifier() and all(word.isidentifier() or word in ("::", "<") for word in words)
    return [name for name in names if name is not None] if is_type else []


def _escaping_arrays(syntax: Syntax, start: int) -> Iterator[tuple[int, int, range]]:
    """Each local array of a statement that needs margins: its name, the token after its declarator, and its type."""
    texts, scope = syntax.texts, syntax.enclosing(start)
    statement = syntax.before(range(start, len(texts) - 1), ";", "}")
    names = declared_names(syntax, statement) if texts[statement.stop] == ";" else []
    if not names or _NOT_ON_THE_STACK.intersection(texts[start : names[0]]) or not _is_ordinary_block(syntax, scope):
        return
    for name in names:
        end = syntax.before(range(name, statement.stop), ",").stop
        if texts[name + 1] != "[" or occurrences(syntax, range(name + 1, end), texts[name]):
            continue
        uses = occurrences(syntax, range(end, syntax.closing(scope)), texts[name])
        if any(texts[use - 2] == "decltype" for use in uses):
            continue  # it would see our reference
        if any(_evades_the_compiler(syntax, use, _subscripts(syntax, name)[0]) for use in uses):
            yield name, end, range(start, names[0])


def _guard_local_arrays(text: Preprocessed) -> Iterator[Edit]:
    syntax, texts = text.syntax, text.syntax.texts
    starts = {
        statement_around(syntax, index).start
        for index in text.occurrences("[")
        if is_name(texts[index - 1]) and (texts[index - 2].isidentifier() or texts[index - 2] in (",", ">", ">>", ")"))
    }
    for start in starts:
        for index, end, type_ in _escaping_arrays(syntax, start):
            name = texts[index]
            yield text.replacing(index, f"__kk_first_{name}")
            guard = f'::__kk::sanitizer::Guarded __kk_guard_{name}(__kk_first_{name}, "{name}");'
            # A later declarator may use the array, so it gets a statement of its own.
            rest = f"{syntax.spell(type_)} " if texts[end] == "," else ""
            yield text.replacing(end, f"; {guard} auto& {name} = __kk_guard_{name}.array; {rest}")


def watched(text: Preprocessed, is_cautious: bool) -> str:
    """`is_cautious` leaves out the changes that rest on a guess about the syntax."""
    guesses = [] if is_cautious else [*_addresses(text), *_guard_local_arrays(text)]
    return apply_edits(text.whole, [*_keep_shared(text), *guesses])
