"""What a request fixes, as CUDA text: template arguments, scalars and function constants."""

from __future__ import annotations

from kernelkit._lang.metal.catalog import IS_DEFINED
from kernelkit._lang.metal.declarations import declarators
from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.spelling import respell
from kernelkit._lang.metal.target import Target
from kernelkit._lang.metal.vocabulary import NAMESPACE
from kernelkit._lang.tokens import is_name


def in_cuda(target: Target, text: str) -> str:
    fragment = target.library.fragment(text, target.kernel.declaration)
    respell(edits := Edits(fragment), [span := range(len(fragment.tokens))])
    return edits.render(span)


def _scope_of(target: Target, name: str) -> tuple[str, ...]:
    """Where the kernel finds a name."""
    scopes = [each.scope for each in target.library.by_name.get(name, ())]
    scopes += [each.scope[: each.scope.index(name)] for each in target.needed if name in each.scope]
    own = target.kernel.declaration.scope
    return max(sorted(scopes), key=lambda scope: len(scope) if own[: len(scope)] == scope else -1, default=())


def template_arguments(target: Target) -> str:
    """Qualified, so that they mean the same at CUDA's global scope."""
    texts = []
    for fragment in target.arguments:
        respell(edits := Edits(fragment), [span := range(len(fragment.tokens))])
        for index, text in enumerate(fragment.texts):
            if is_name(text) and edits.current(index) and fragment.texts[index - 1] not in ("::", "."):
                edits.prepend(index, "::".join([NAMESPACE, *_scope_of(target, text), ""]))
        texts.append(edits.render(span))
    return f"<{', '.join(texts)}>" if target.kernel.declaration.template else ""


def _leave_open(part: Part, edits: Edits, unset: set[str]) -> None:
    """A kernel that lacks constants is compiled only to be examined, as if those that follow from them were unknown."""
    stream = part.stream
    for variable in (each for each in part.declarations if each.kind == "variable"):
        if not unset.isdisjoint(stream.words(variable.span)) and unset.isdisjoint(variable.names):
            unset.update(variable.names)
            edits.erase(i for i in variable.span if stream.texts[i] in ("const", "constant", "constexpr", "static"))
            for _, piece in declarators(stream, variable.span[:-1]):
                edits.erase(range(stream.before(piece, "=").stop, piece.stop))


def fix_constants(target: Target, part: Part, edits: Edits, unset: set[str]) -> None:
    stream, values = target.stream, target.request.constants
    kept = set(part.declarations)
    for name, (declaration, _) in target.library.function_constants.items():
        if declaration in kept:
            type_, own = target.catalog.constants[name].type, edits.current(stream.texts.index(name, declaration.start))
            value = in_cuda(target, values.get(name, "0"))
            fixed = f"constexpr {type_} {own} = {type_}({value});"
            edits.replace_all(declaration.span, f"{type_} {own};" if name in unset else fixed)
            part.words.add(type_)
    if unset:
        _leave_open(part, edits, unset)
    for index in part.places([IS_DEFINED]):
        if stream.texts[index + 2] not in target.catalog.constants or stream.texts[index + 3] != ")":
            raise stream.error(index, f"{IS_DEFINED} takes the name of a function constant")
        if edits.current(index):
            edits.replace_all(range(index, index + 4), str(stream.texts[index + 2] in values).lower())
