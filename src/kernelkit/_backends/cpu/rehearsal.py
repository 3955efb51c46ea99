"""Builds a kernel's rehearsal, which tells whether a block would touch memory just as an earlier one did.

It takes a kernel whose every access can be counted, which the tokens show. Its addresses and branches may depend on
const elements, which the rehearsal then fetches, but on no other data, which the compiler shows. See
include/cpu/sanitizer/rehearsal.h.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kernelkit._backends import base
from kernelkit._backends.cpu import tallying
from kernelkit._backends.cpu.assembly import Needs
from kernelkit._backends.cpu.build import Build
from kernelkit._backends.cpu.preprocessed import Preprocessed
from kernelkit._backends.cpu.rewrite import Form, Rewriter
from kernelkit._backends.cpu.toolchain import Toolchain
from kernelkit._lang.tokens import apply_edits
from kernelkit._lang.unit import Unit
from kernelkit.errors import UnsupportedError

_MOST_SUBSCRIPTS = 256  # as in abi.h
# These keep the sums in registers, also where a branch skips their update, and the loops fit to be vectorised.
_GCC_FLAGS = ["-fallow-store-data-races", "-fno-tree-pre"]
_FETCHABLE = "data_"  # and the site's number
# One lets a const element be written, and the other makes loops that we cannot see.
_UNFIT_FOR_FETCHING = {"mutable", "goto"}


def _sites_to_fetch(form: Form, needs: Needs) -> set[int]:
    """None, if fetching would not be enough."""
    if form == "fiber" or not all(mark.startswith(_FETCHABLE) for mark in needs.marks):
        return set()
    return {int(mark.removeprefix(_FETCHABLE)) for mark in needs.marks}


class RehearsalBuild(Build):
    def __init__(self, toolchain: Toolchain, unit: Unit, options: base.Options, directory: str) -> None:
        super().__init__(toolchain, unit, options._replace(optimize=True, debug=False), directory)
        self.flags += ["-D__KERNELKIT_REHEARSE__", *([] if toolchain.is_clang else _GCC_FLAGS)]
        self._is_suitable: list[bool] = []
        self._subscripts = 0

    def compile(self, text: Preprocessed) -> tuple[Rewriter, list[Form], list[Needs], bytes]:
        outline, changes, notes = text.outline, set[tallying.Change](), set[tallying.Change]()
        for kernel in self.unit.kernels:
            own = [each.span for each in outline.kernels if each.name == kernel.name]
            tokens = {index for span in own for part in (span, *outline.spans_behind(span)) for index in part}
            try:
                changes |= set(tallying.changes_for(text.syntax, tokens))
                notes |= set(tallying.notes_of_passes(text.syntax, tokens))
                self._is_suitable.append(True)
            except tallying.Unsuitable:
                self._is_suitable.append(False)
        rewriter = self._rewriter_with(text, changes, lambda _: "counted")
        if self._subscripts > _MOST_SUBSCRIPTS or not any(self._is_suitable):
            raise UnsupportedError("it touches memory in too many places, or in ways that cannot be counted")
        forms, needs, instrumented = self.settle(rewriter)
        wanted = list(map(_sites_to_fetch, forms, needs))
        if any(wanted) and _UNFIT_FOR_FETCHING.isdisjoint(text.syntax.texts):
            is_steady = self._have_steady_loops(self._rewriter_with(text, changes | notes, lambda _: "ignored"))
            for index, sites in enumerate(wanted):
                self._is_suitable[index] &= is_steady[index] or not sites
            fetched = {
                site for sites, is_fit in zip(wanted, self._is_suitable, strict=True) if is_fit for site in sites
            }
            if fetched:
                rewriter = self._rewriter_with(text, changes, lambda site: "fetched" if site in fetched else "bounded")
            forms, needs, instrumented = self.settle(rewriter)  # the probe's code cannot be linked
        if self.toolchain.is_clang and any(map(self._is_faithful, range(len(forms)), forms, needs)):
            source = self.read("kernels.ii").decode()
            self.assemble(source.replace("__kk_has_marks = true", "__kk_has_marks = false", 1), instrumented)
        return rewriter, forms, needs, self.link(instrumented)

    def _rewriter_with(
        self, text: Preprocessed, changes: set[tallying.Change], role_of: Callable[[int], tallying.Role]
    ) -> Rewriter:
        spellings, self._subscripts = tallying.applied(text.syntax, changes, role_of)
        edits = [text.replacing(index, spelling) for index, spelling in spellings.items()]
        return self.rewriter(Preprocessed(apply_edits(text.whole, edits), self.unit))

    def _have_steady_loops(self, probe: Rewriter) -> list[bool]:
        """A rehearsal does not stop at a fault, so bad data must not be able to keep it in a loop."""
        # It is never run, so barriers do not matter. A fiber's endless loop would keep every branch alive.
        forms: list[Form] = ["loop"] * len(self.unit.kernels)
        return [not any(mark.startswith("data") for mark in each.marks) for each in self.examine(probe, forms, False)]

    def _is_faithful(self, index: int, form: Form, needs: Needs) -> bool:
        return self._is_suitable[index] and form != "fiber" and not needs.marks

    def details(self, index: int, form: Form, needs: Needs) -> dict[str, Any]:
        is_faithful = self._is_faithful(index, form, needs)
        return super().details(index, form, needs) | {"subscripts": self._subscripts if is_faithful else None}
