"""Where variables live. On a variable `threadgroup` means shared memory; on what a pointer points to, nothing."""

from __future__ import annotations

from kernelkit._lang.metal.declarations import Declaration, declarators, declared_name, parameters_of
from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.stream import Stream
from kernelkit._lang.tokens import is_name

_SIGILS = ("*", "&", "&&")
_FLAG_WORDS = {"metal", "::", "mem_flags", "|", "mem_none", "mem_device", "mem_threadgroup", "mem_texture"}


def _words_before(stream: Stream, start: int, name: int) -> list[str]:
    """Of a declarator, without template arguments, but with what stands in the parentheses of `T (*name)[4]`."""
    words = []
    for index in stream.walk_declaration(range(start, name)):
        encloses_name = stream.texts[index] == "(" and stream.closing(index) > name
        words += _words_before(stream, index + 1, name) if encloses_name else [stream.texts[index]]
    return words


def _own_qualifiers(words: list[str]) -> list[str]:
    """Those of the declared thing itself: all after the last `*` or `&`."""
    return words[max((n + 1 for n, word in enumerate(words) if word in _SIGILS), default=0) :]


def _statement_around(stream: Stream, index: int) -> range:
    start = stream.start_after(index, ";", "{", "}", ":")
    return stream.before(range(start, len(stream.tokens)), ";", "}")


def _shared_types(part: Part) -> set[str]:
    """`threadgroup`, and the aliases that carry it."""
    stream, names, others = part.stream, {"threadgroup"}, dict[str, int]()
    for index in part.places(("typedef", "using")):
        is_typedef = stream.texts[index] == "typedef"
        found = declarators(stream, _statement_around(stream, index)) if is_typedef else [(index + 1, None)]
        aliases = {stream.texts[name]: name for name, _ in found if name is not None}
        places = stream.walk_declaration(_statement_around(stream, index))
        words = [stream.texts[place] for place in places if place not in aliases.values()]
        (others if names.isdisjoint(_own_qualifiers(words)) else names).update(aliases)
    for name in names.intersection(others):
        raise stream.refusal(others[name], f"one name, {name}, for a threadgroup type and for another")
    return names


def _initialise(edits: Edits, name: str, initialiser: range) -> None:
    """CUDA's shared memory takes none. Every thread stores the value, and none goes on before all have."""
    edits.prepend(initialiser.start, f"; {{ const decltype({name}) __kk_first ")
    edits.append(initialiser.stop, f" ::memcpy(&{name}, &__kk_first, sizeof {name}); }} __syncthreads();")


def _place_in_shared_memory(
    edits: Edits, statement: range, shared_types: set[str], kernel_bodies: set[int | None]
) -> None:
    stream = edits.stream
    found = declarators(stream, statement)
    if not found or found[0][0] is None or not {"typedef", "using", "return"}.isdisjoint(stream.words(statement[:2])):
        return
    specifiers = stream.before(range(statement.start, found[0][0]), *_SIGILS, "(")
    common = _words_before(stream, specifiers.start, specifiers.stop)
    if not all(word.isidentifier() or word in ("::", "<") for word in common):
        return
    type_text, was_shared = edits.render(specifiers), False
    for number, (name, piece) in enumerate(found):
        own = [] if name is None else _words_before(stream, max(piece.start, specifiers.stop), name)
        is_shared = name is not None and not shared_types.isdisjoint(_own_qualifiers(common + own))
        storage = ""
        if name is not None and is_shared:
            after = stream.walk_declaration(range(name, piece.stop))
            if value := next((index for index in after if stream.texts[index] in ("=", "{", "(")), None):
                if len(found) > 1 or stream.enclosing(name) not in kernel_bodies:
                    raise stream.refusal(
                        name,
                        "initialising threadgroup memory, except alone and at a kernel's top level",
                    )
                _initialise(edits, edits.current(name), range(value, piece.stop))
            # Metal code casts these arrays to vectors freely.
            is_aligned = not {"alignas", "aligned"}.isdisjoint(stream.words(statement))
            storage = "__shared__ " + "__align__(16) " * (stream.texts[name + 1] == "[" and not is_aligned)
        if number == 0:
            # g++ takes `alignas` only before all specifiers.
            starts_aligned = stream.texts[statement.start] == "alignas"
            edits.prepend(stream.closing(statement.start + 1) + 1 if starts_aligned else statement.start, storage)
        elif is_shared or was_shared:
            edits.replace(piece.start - 1, f"; {storage}{type_text}")
        was_shared = is_shared


def _make_constant(edits: Edits, variable: Declaration) -> None:
    """clang folds a `const float` into the constants that follow from it, where NVRTC asks for `constexpr`."""
    stream = edits.stream
    specifiers = stream.before(range(variable.start, variable.span.stop), *_SIGILS, "=", "(", "{")
    words, rest = stream.words(specifiers), stream.words(range(specifiers.stop, variable.span.stop))
    has_value = not {"=", "(", "{"}.isdisjoint(rest)
    if has_value and "constant" in words and "constexpr" not in words and (not variable.is_member or "static" in words):
        edits.prepend(specifiers.start + words.index("constant"), "constexpr ")


def place_variables(part: Part, edits: Edits, computed: list[Declaration]) -> None:
    stream, shared_types = part.stream, _shared_types(part)
    bodies = [stream.inside(each.body) for each in part.functions if each.body is not None]
    places = (index for body in bodies for index in body if stream.texts[index] in shared_types)
    statements = {_statement_around(stream, index) for index in places if stream.texts[stream.enclosing(index)] == "{"}
    for statement in statements:
        _place_in_shared_memory(edits, statement, shared_types, {each.body for each in part.functions if each.stage})
    for variable in (each for each in part.everything if each.kind == "variable" and each not in computed):
        _make_constant(edits, variable)
    for variable in (each for each in part.declarations if each.kind == "variable" and each.names):
        if any(each.name == "buffer" for each in stream.attributes_in(variable.span[:-1])):
            raise stream.refusal(variable.span.start, "[[buffer]] at program scope; make it a kernel's parameter")
        if variable in computed:
            continue
        words = {word for text in stream.words(variable.span) for word in part.library.spelled_out(text)}
        if words.isdisjoint(("constant", "constexpr", "const")) and len(variable.span) > 2:
            raise stream.error(variable.span.start, f"{variable.names[0]} is at program scope, and so must be constant")


def use_plain_barriers(part: Part, edits: Edits) -> None:
    """The CPU runs a kernel as loops only if it sees where its barriers are."""
    stream, texts = part.stream, part.stream.texts
    for index in part.places({"threadgroup_barrier"} - part.library.by_name.keys()):
        start, arguments = index - 2 * (texts[index - 2 : index] == ["metal", "::"]), stream.inside(index + 1)
        words = set(stream.words(arguments))
        if texts[index + 1] == "(" and "mem_flags" in words and words <= _FLAG_WORDS:
            edits.replace_all(range(start, arguments.stop + 1), "__syncthreads()")


def check_casts(part: Part) -> None:
    """A cast of a `constant` pointer parameter would drop its `const` here. Metal allows none between spaces."""
    stream, texts = part.stream, part.stream.texts
    for function in (each for each in part.functions if each.body is not None and each.parameters is not None):
        spans = (span for span in parameters_of(stream, function.parameters or 0) if "constant" in stream.words(span))
        names = {texts[name] for span in spans if (name := declared_name(stream, span)) and texts[name - 1] == "*"}
        uses = [index for index in stream.inside(function.body or 0) if texts[index] in names] if names else []
        # A declaration of the same name may hide it.
        names -= {texts[index] for index in uses if texts[index - 1] in ("*", "&") and is_name(texts[index - 2])}
        for index in (index for index in uses if texts[index] in names and texts[index + 1] not in ("[", "->", ".")):
            end = index - 1 - (texts[index - 1] == "(")
            opening = stream.enclosing(end) if texts[end] == ")" else stream.list_opening(end)
            words = stream.words(range(opening, end)) if opening else []
            if (
                words[-1:] == ["*"]
                and "device" in words
                and (words[0] == "(" or texts[(opening or 0) - 1].endswith("_cast"))
            ):
                raise stream.error(index, f"{texts[index]} points to constant memory, and cannot be cast to device")
