"""Reads such as `*(device const uint*)block->bytes`, of a wide value from a struct's array of narrow ones.

Real code does this at addresses that are no multiple of the value's size, where an NVIDIA GPU faults.
"""

from __future__ import annotations

from kernelkit._lang.metal.edits import Edits
from kernelkit._lang.metal.reach import Part
from kernelkit._lang.metal.stream import Stream
from kernelkit._lang.tokens import is_name

_POSTFIX = (".", "->", "[", "(", "++", "--")
_HELPER = """template <class _Field> constexpr size_t __kk_alignment = ~size_t();
template <class _Tp, size_t _Count> constexpr size_t __kk_alignment<_Tp (&)[_Count]> = alignof(_Tp);
template <class _Field, class _Tp> __KK_METAL_FUNCTION _Tp __kk_read(const _Tp* __address) {
    if (alignof(_Tp) <= __kk_alignment<_Field> || size_t(__address) % alignof(_Tp) == 0) return *__address;
    struct { char __bytes[sizeof(_Tp)]; } __copy;
    for (size_t __n = 0; __n < sizeof(_Tp); ++__n) __copy.__bytes[__n] = ((const char*)__address)[__n];
    return __builtin_bit_cast(_Tp, __copy);
}
"""


def _member_after_cast(stream: Stream, cast: int) -> range | None:
    """The `a->b` of `(device const T*)a->b`."""
    texts, start = stream.texts, stream.closing(cast) + 1
    words = stream.words(stream.inside(cast))
    is_read_only = words[-1:] == ["*"] and words.count("*") == 1 and "const" in words and "volatile" not in words
    if texts[cast] != "(" or not is_read_only or not is_name(texts[start]):
        return None
    end = start + 1
    while texts[end] in (".", "->", "["):
        end = stream.closing(end) + 1 + (texts[end] != "[")
    return range(start, end) if texts[end - 2] in (".", "->") and texts[end] not in _POSTFIX else None


def _may_keep_address(stream: Stream, star: int) -> bool:
    """The helper's result is a copy, which will do only for an operand or a plain initialiser."""
    before = star - 1
    while stream.texts[before] == "(":
        before -= 1
    text, is_argument = stream.texts[before], before < star - 1 and is_name(stream.texts[before])
    return is_argument or text in ("&", ",", "return", "{", "?", ":") or (text, stream.texts[before - 2]) == ("=", "&")


def rewrite_unaligned_reads(part: Part, edits: Edits) -> str:
    """Returns the helper that the result needs."""
    stream, texts, helper = part.stream, part.stream.texts, ""
    for star in part.places(["*"]):
        is_enclosed = texts[star + 1 : star + 3] == ["(", "("]
        if texts[star + 1] != "(" or not (member := _member_after_cast(stream, star + 1 + is_enclosed)):
            continue
        if is_enclosed and (texts[member.stop] != ")" or texts[member.stop + 1] in _POSTFIX):
            continue
        if not _may_keep_address(stream, star):
            helper = _HELPER
            edits.replace(star, f"__kk_read<decltype(({edits.render(member)}))>(")
            edits.append(member.stop - 1 + is_enclosed, ")")
    return helper
