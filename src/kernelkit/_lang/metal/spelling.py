"""What is translated token by token: address spaces, literals, names and loop hints."""

from __future__ import annotations

import math
from collections.abc import Iterable

from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.preprocessing import PACK
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.stream import Stream
from kernelkit._lang.metal.vocabulary import CUDA_NAMES, NAMESPACE, SPACES, in_translation, standard_names
from kernelkit._lang.tokens import is_name

# By suffix: the type, its digits, and the exponents of its smallest normal number and of infinity.
_FORMATS = {"bf": ("bfloat", 8, -126, 128), "h": ("half", 11, -14, 16), "f": ("float", 24, -126, 128)}
_NOTABLE = {*SPACES, *CUDA_NAMES, "kernel", "coherent", "::"}
_INFINITY = "__builtin_bit_cast(float, 0x7f800000u)"


def _rounded(value: float, digits: int, least: int, most: int) -> float:
    if not math.isfinite(value) or not value:
        return value
    step = max(math.frexp(value)[1] - 1, least) - digits + 1
    result = math.ldexp(round(math.ldexp(value, -step)), step) if step < most else math.inf
    return result if result < 2.0**most else math.inf


def number_in_cuda(text: str) -> str:
    """Metal has no double, so a literal with no suffix is a float. Raises ValueError for what is no number."""
    lower = text.lower().replace("'", "")
    is_hex = lower.startswith("0x")
    if "p" not in lower if is_hex else not ("." in lower or "e" in lower):
        return text.replace("ll", "l").replace("LL", "L")
    suffix = next((each for each in _FORMATS if lower.endswith(each)), "")
    digits = lower.removesuffix(suffix)
    name, *format_ = _FORMATS[suffix or "f"]
    try:
        value = _rounded(float.fromhex(digits) if is_hex else float(digits), *format_)
    except OverflowError:
        value = math.inf
    if name == "float" and 2.0**-126 <= value < 2.0**127:
        return f"{digits}f"
    exact = f"{value!r}f" if math.isfinite(value) else _INFINITY
    return exact if name == "float" else f"::{NAMESPACE}::metal::{name}({exact})"


def names_in_literal(text: str) -> list[str]:
    """The library's types that a literal needs."""
    if not (text[0].isdigit() or text[0] == ".") or (text.startswith("0x") and "p" not in text.lower()):
        return []
    return [name for suffix, (name, *_) in _FORMATS.items() if suffix != "f" and text.lower().endswith(suffix)]


def _is_const_already(stream: Stream, index: int) -> bool:
    """Whether the specifiers around a `constant` have a `const`, or an earlier `constant`."""
    texts, place = stream.texts, index - 1
    while texts[place].isidentifier() or texts[place] in ("::", ">", ">>"):
        if texts[place] in ("const", "constant"):
            return True
        if texts[place].startswith(">"):
            opening = stream.list_opening(place)
            if opening is None or texts[opening - 1] == "template":
                break
            place = opening
        place -= 1
    for place in stream.walk(range(index + 1, len(stream.tokens))):
        if texts[place] == "const":
            return True
        if not (texts[place].isidentifier() or texts[place] in ("::", "<")) or stream.ends_outer_list(place):
            break
    return False


def _word(stream: Stream, index: int) -> str:
    text, previous = stream.texts[index], stream.texts[index - 1]
    if text == "constant":
        return "" if _is_const_already(stream, index) else "const"
    if text == "::":
        opening = stream.list_opening(index - 1)
        follows_arguments = opening is not None and stream.texts[opening - 1] != "template"
        is_qualified = (is_name(previous) and previous not in SPACES) or follows_arguments
        after_decltype = previous == ")" and stream.texts[stream.enclosing(index - 1) - 1] == "decltype"
        return text if is_qualified or after_decltype else f"::{NAMESPACE}::"
    return "" if text in SPACES or text == "kernel" else in_translation(text)


def qualify_specialisations(part: Part, edits: Edits) -> None:
    """clang lets a library's template be specialised through a using-directive."""
    stream = part.stream
    for each in part.declarations:
        if each.kind != "type" or each.name is None or "metal" in each.scope or stream.texts[each.name - 1] == "::":
            continue
        rivals = part.library.by_name[each.names[0]]
        if each.names[0] in standard_names() and all(stream.texts[(other.name or 0) + 1] == "<" for other in rivals):
            edits.prepend(each.name, "metal::")


def respell(edits: Edits, spans: Iterable[range]) -> None:
    stream, texts = edits.stream, edits.stream.texts
    for span in spans:
        for index in span:
            text = texts[index]
            if text == "coherent":
                # NVIDIA's caches are made coherent by the fences that such code has anyway.
                edits.erase(range(index, index + 4) if texts[index + 1 : index + 4 : 2] == ["(", ")"] else ())
            elif text == PACK:
                end = stream.closing(index + 1) + 1
                edits.replace_all(range(index, end + 1), f'_Pragma("pack{stream.spell(range(index + 1, end))}")')
            elif text in _NOTABLE or text.startswith("__"):
                if (word := _word(stream, index)) != text:
                    edits.replace(index, word)
            elif text[0].isdigit() or (text[0] == "." and text[1:2].isdigit()):
                try:
                    if (number := number_in_cuda(text)) != text:
                        edits.replace(index, number)
                except ValueError:
                    raise stream.error(index, f"{text} is no number of Metal's") from None
            elif index in stream.unrolls and text in ("for", "while", "do"):
                count = stream.unrolls[index].replace("\\", "\\\\").replace('"', '\\"')
                edits.prepend(index, f'_Pragma("unroll{f" ({count})" * bool(count)}") ')
