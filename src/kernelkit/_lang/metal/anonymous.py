"""Anonymous structs with members such as half and float2, which are built into Metal and are classes here.

g++ refuses a member with constructors in an anonymous struct, unless its type depends on a template's parameter.
So the class around it becomes a template with one instance, which takes over its name.
"""

from __future__ import annotations

from collections.abc import Iterator

from kernelkit._lang.metal.declarations import Declaration, declarators
from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.vocabulary import OTHER_SPELLINGS, SCALARS

_BUILT_IN = {*SCALARS, *OTHER_SPELLINGS, "signed", "const", "volatile"} - {"half", "bfloat"}
_HELPER = "struct __kk_identity { template <class _Tp> using _Of = _Tp; };\n"


def _refused_types(part: Part, outer: Declaration) -> Iterator[range]:
    stream = part.stream
    for each in outer.with_members():
        if each.is_member and not each.names and stream.texts[each.start] == "struct":
            for member in (member for member in each.members if member.kind == "variable"):
                name, _ = declarators(stream, member.span[:-1])[0]
                type_ = stream.before(range(member.start, name or member.start), "*", "[")
                words = (word for text in stream.words(type_) for word in part.library.spelled_out(text))
                if not _BUILT_IN.issuperset(words):
                    yield type_


def _is_plain_data(part: Part, declaration: Declaration) -> bool:
    """Whether an alias can stand wherever its name does."""
    stream, texts = part.stream, part.stream.texts
    tag = [texts[declaration.name]] if declaration.name else []
    is_elaborated = any(texts[i - 1] in ("struct", "union") and i != declaration.name for i in part.places(tag))
    has_code = any(each.kind == "function" or texts[each.start] == "static" for each in declaration.with_members())
    is_alone = (
        "typedef" in stream.words(declaration.span[:1]) or texts[stream.closing(declaration.body or 0) + 1] == ";"
    )
    return is_alone and declaration.template is None and not is_elaborated and not has_code


def defer_anonymous_structs(part: Part, edits: Edits) -> str:
    """Returns the helper that the result needs."""
    helper = ""
    for each in part.declarations:
        types = list(_refused_types(part, each))
        if each.body is None or not each.names or not types or not _is_plain_data(part, each):
            continue
        helper, name = _HELPER, f"__kk_{edits.current(each.name) if each.name else each.names[0]}_{each.body}"
        for type_ in types:
            edits.wrap(type_, "typename _Later::template _Of<", "> ")
        is_typedef = part.stream.texts[each.start] == "typedef"
        aliases = f"; using {edits.current(each.name)} = {name}<__kk_identity>" if each.name else ""
        edits.erase([each.start] * is_typedef)
        edits.prepend(each.start, "template <class _Later> ")
        if each.name:
            edits.replace(each.name, name)
        else:
            edits.prepend(each.body, f" {name} ")
        edits.append(part.stream.closing(each.body), aliases + f"; typedef {name}<__kk_identity> " * is_typedef)
    return helper
