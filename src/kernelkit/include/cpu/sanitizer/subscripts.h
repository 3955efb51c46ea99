// Checks of indices and alignment in plain C++, so that the optimiser drops those that cannot fail.
// _backends/cpu/watched_loops.py turns `a[i]` into `a[checked<...>(a, i)]`. Were `a` wrapped instead, g++ would lose
// sight of which local array it is, and call a hook for each element.
#pragma once

#define __KK_EXEMPT __attribute__((always_inline, no_sanitize("alignment,bounds-strict")))

namespace __kk::sanitizer {

template <class _Array>
constexpr const char* name_of() { return __PRETTY_FUNCTION__; }

template <class _Tp> constexpr bool is_row = false;
template <class _Tp, size_t _Count> constexpr bool is_row<_Tp[_Count]> = true;

// A class's own operator has the compiler's checks. Any other operand fails to compile, and so gets those too.
template <class _Operand>
struct Subscript {
    template <bool, size_t, class _Key>
    __KK_EXEMPT static constexpr _Key&& check(const _Operand& operand, _Key&& key) {
        using Element = decltype(const_cast<_Operand&>(operand).operator[](static_cast<_Key&&>(key)));
        return static_cast<_Key&&>(key);
    }
};

template <class _Tp, size_t _Count>
struct Subscript<_Tp[_Count]> {
    template <bool _IsFollowed, size_t>
    __KK_EXEMPT static constexpr long check(const volatile void*, long index) {
        // A row past the last is only an address, until an element is taken from it.
        if (_Count > 1 && Address(index) >= _Count + (is_row<_Tp> && !_IsFollowed))
            __KK_NOTE(bad_index, index, true, name_of<_Tp[_Count]>()), __builtin_trap();
        return index;
    }
};

template <class _Tp>
struct Subscript<_Tp*> {
    template <bool, size_t _Alignment>
    __KK_EXEMPT static constexpr long check(_Tp* first, long index) {
        if (!__builtin_is_constant_evaluated() && Address(first) % _Alignment)
            __KK_NOTE(misaligned, Address(first + index), _Alignment), __builtin_trap();
        return index;
    }
};

template <class _Tp>
struct Subscript<_Tp* __restrict__> : Subscript<_Tp*> {};

template <class _Tp>
struct Subscript<_Tp[]> : Subscript<const _Tp*> {};

// `_IsFollowed` by another subscript. A typedef may change the alignment, which a template's type would forget.
template <bool _IsFollowed, size_t _Alignment, class _Operand, class _Index>
__KK_EXEMPT constexpr decltype(auto) checked(const _Operand& operand, _Index&& index) {
    return Subscript<_Operand>::template check<_IsFollowed, _Alignment>(operand, static_cast<_Index&&>(index));
}

// A call from checked code would check the closure's address, and so keep all that it captures in memory.
template <class _Loop>
__KK_EXEMPT constexpr void run(_Loop loop) { loop(); }

}  // namespace __kk::sanitizer
