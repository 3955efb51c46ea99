"""Variables outside functions that get their values late: positions, and `constant float3 up = normalize(...)`.

Metal sets them before a kernel starts, and CUDA has no such time. So each becomes the member of a struct of its
own, and a function that uses it starts by making one. The optimiser folds what it can.
"""

from __future__ import annotations

from kernelkit._lang.metal import positions
from kernelkit._lang.metal.declarations import Declaration, declarators, declared_name, parameters_of
from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.kernels import template_parameters
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.vocabulary import NAMESPACE, standard_names

_OF_FLOATS = """float_parts fma geometric interpolation inverse_trigonometry math matrix_functions rounding
    trigonometry""".split()  # noqa: SIM905
_OF_ANY_NUMBERS = ("extrema", "extrema_of_three")  # of integers, these are constant expressions


def _none_is_constexpr(part: Part, functions: list[Declaration]) -> bool:
    heads = (part.stream.words(range(each.start, each.name or 0)) for each in functions)
    return bool(functions) and not any("constexpr" in head for head in heads)


def _is_constructed_late(part: Part, name: str) -> bool:
    members = (member for each in part.library.by_name.get(name, ()) for member in each.members)
    return _none_is_constexpr(part, [each for each in members if each.names == [name] and each.body])


def _runs_late(part: Part, name: str, has_floats: bool) -> bool:
    topics = (*_OF_FLOATS, *_OF_ANY_NUMBERS * has_floats)
    if own := [each for each in part.library.by_name.get(name, ()) if each.kind == "function" and not each.stage]:
        return _none_is_constexpr(part, own)
    return any(f"metal/{topic}.h" in standard_names().get(name, ()) for topic in topics)


def computed_variables(part: Part) -> list[Declaration]:
    stream, texts, found, names = part.stream, part.stream.texts, [], set[str]()
    named = (each for each in part.declarations if each.kind == "variable" and each.names)
    for each in (each for each in named if each.template is None):
        head = stream.before(each.span, "=", "(", "{")
        words = [word for text in stream.words(head) for word in part.library.spelled_out(text)]
        if each in part.library.positions:
            found.append(each)
            continue
        if "constant" not in words or "constexpr" in words or "::" in stream.words(head[-2:]):
            continue
        has_floats = any("float" in word or "half" in word for word in words)
        value = [index for index in range(head.stop, each.span.stop) if texts[index - 1] != "."]
        calls = (texts[index] for index in value if texts[index + 1] == "(")
        is_late = any(texts[index] in names for index in value) or any(_runs_late(part, c, has_floats) for c in calls)
        if is_late or (value and "*" not in words and any(_is_constructed_late(part, word) for word in words)):
            found.append(each)
            names.update(each.names)
    return found


def _give_position(edits: Edits, variable: Declaration, attribute: str, in_warps: bool) -> bool:
    """Returns whether it depends on the grid's size, of which only the kernel is told."""
    values = positions.components(attribute, in_warps)
    value = f"_position<decltype({edits.current(variable.span.stop - 2)})>({', '.join((values * 3)[:3])})"
    start = " ".join(positions.places_in_group([attribute], in_warps))
    needs_grid = "__kk_threads" in start + value
    start = f"{positions.RECALL_GRID * needs_grid} {start}"
    edits.prepend(variable.span.stop - 1, f" = [] {{ {start} return {value}; }}()")
    return needs_grid


def give_positions(part: Part, edits: Edits, in_warps: bool) -> str:
    """Returns what each kernel has to start with."""
    own = ((each, attribute) for each, attribute in part.library.positions.items() if each in part.declarations)
    needs_grid = [_give_position(edits, each, attribute, in_warps) for each, attribute in own]
    return positions.REMEMBER_GRID * any(needs_grid)


def _uses(part: Part, span: range, holders: dict[str, str]) -> list[int]:
    """Of those that are declared by then, unqualified."""
    texts = part.stream.texts
    found = (index for index in span if texts[index] in holders and texts[index - 1] not in (".", "->", "::"))
    return [index for index in found if part.library.by_name[texts[index]][0].span.stop <= index]


def _read_in_place(part: Part, edits: Edits, span: range, holders: dict[str, str]) -> None:
    for index in _uses(part, span, holders):
        edits.prepend(index, f"{holders[part.stream.texts[index]]}().")


def _make_member(part: Part, edits: Edits, variable: Declaration) -> None:
    """A member takes no initialiser in parentheses, and its length does not follow from one."""
    stream, texts = part.stream, part.stream.texts
    edits.erase(index for index in stream.before(variable.span, "=", "(", "{") if texts[index] == "static")
    for name in (name for name, _ in declarators(stream, variable.span[:-1]) if name is not None):
        if texts[name + 1] == "(":
            edits.append(name, f" = decltype({edits.current(name)})")
        elif texts[name + 1 : name + 3] == ["[", "]"]:
            braces = stream.before(range(name, variable.span.stop), "{").stop
            edits.append(name + 1, str(len(stream.split(stream.inside(braces)))))


def _start_with(part: Part, edits: Edits, function: Declaration, holders: dict[str, str]) -> None:
    assert function.body is not None and function.parameters is not None
    stream, texts, body = part.stream, part.stream.texts, part.stream.inside(function.body)
    parameters = (declared_name(stream, span) for span in parameters_of(stream, function.parameters))
    hidden = {texts[index] for index in parameters if index is not None}
    classes = {*function.scope[-1:] * function.is_member, *function.names[1:]}
    members = (each for each in part.everything if each.is_member and classes.intersection(each.scope[-1:]))
    hidden.update(name for each in members for name in each.names)
    hidden.update(each.name for each in template_parameters(stream, function))
    holders = {name: holder for name, holder in holders.items() if name not in hidden}
    _read_in_place(part, edits, range(function.parameters, function.body), holders)
    start = ""
    for name, index in {texts[index]: index for index in _uses(part, body, holders)}.items():
        if classes and name in part.fields:
            raise stream.refusal(index, f"{name} both as a field and as a variable that is computed late")
        is_position = part.library.by_name[name][0] in part.library.positions
        if not is_position and not {"*", "&"}.isdisjoint(stream.words(range(function.start, function.name or 0))):
            raise stream.refusal(index, f"{name} in a function that returns an address, since it is computed late")
        own = edits.current(index)
        start += f" const auto __kk_held_{name} = {holders[name]}(); const auto& {own} = __kk_held_{name}.{own};"
    if start:
        # In a block of its own, the body may declare the same name.
        edits.append(function.body, start + " {")
        edits.append(body.stop, "}")


def hold_computed_variables(part: Part, edits: Edits, variables: list[Declaration], gone: list[Declaration]) -> None:
    stream, texts, holders = part.stream, part.stream.texts, dict[str, str]()
    for each in variables:
        holder = f"__kk_holder_{each.names[0]}"
        for name in each.names:
            if len(part.library.by_name[name]) > 1:
                raise stream.refusal(each.start, f"two declarations of {name}, one of which is computed late")
        _read_in_place(part, edits, each.span, holders)
        _make_member(part, edits, each)
        edits.wrap(each.span, f"struct {holder} {{ ", " };")
        holders |= dict.fromkeys(each.names, "::".join(["", NAMESPACE, *each.scope, holder]))
    for index in part.places(holders):
        if texts[index - 1] == "::" and texts[index + 1] != "(" and edits.current(index):
            edits.prepend(index, f"{holders[texts[index]].rpartition('::')[2]}().")
    for each in (each for outer in part.declarations for each in outer.with_members()) if holders else ():
        if each.kind == "function" and each.body is not None and each not in gone:
            _start_with(part, edits, each, holders)
        elif each.kind == "variable" and each.is_member:
            _read_in_place(part, edits, each.span, {name: holders[name] for name in holders.keys() - part.fields})
