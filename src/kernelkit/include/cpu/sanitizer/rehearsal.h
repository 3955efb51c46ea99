// A kernel that writes no memory, and only sums up where it would. _backends/cpu/tallying.py turns each `p[i]` into
// `(site<n, role> | p)[i]`, and `*p` and `p->x` likewise. What is left vectorises as the kernel does, unlike hooks.
#pragma once

#include "abi.h"

namespace __kk::rehearsal {

using sanitizer::Address;

// What a site does. Only const elements are `bounded` or `fetched`; others are then `counted`.
enum Role {
    counted,
    bounded,  // also notes its least and greatest address, which is all that matters where nothing writes
    fetched,  // and really reads, since an address or a branch depends on the value
    ignored,  // in a build that is never run, and only shows whether a loop depends on data
};

static __thread sanitizer::Tally tallies[sanitizer::most_subscripts];
// Each access of each thread has a weight of its own, so the sums also tell who made it, and when. Bounded reads take
// theirs from a second series, so that a thread may skip one and still match in all other accesses.
static __thread unsigned weight, read_weight, turns;

__attribute__((always_inline)) inline void next_loop() { weight = read_weight = 0, turns += 1024; }

__attribute__((always_inline)) inline void note_turn(unsigned rank) {
    const unsigned spread = (turns + rank + 1) * 0x9e3779b1;
    weight = (spread ^ spread >> 15) * 0x85ebca6b, read_weight = spread;
}

__attribute__((always_inline)) inline unsigned after(unsigned old) { return (old << 7 | old >> 25) + 0x632be5ab; }

// In each pass of a loop, where sites are `ignored`.
__attribute__((always_inline)) inline bool note_pass() {
    __asm__ __volatile__("");
    return false;
}

template <int _Site>
__attribute__((always_inline)) inline void count(Address address, unsigned own_weight, unsigned alignment) {
    tallies[_Site].count += 1, tallies[_Site].addresses += address;
    tallies[_Site].weights += own_weight, tallies[_Site].weighted_addresses += own_weight * unsigned(address);
    tallies[_Site].alignment = alignment;
}

template <int _Site>
__attribute__((always_inline)) inline void bound(Address address, unsigned size, unsigned alignment) {
    const Address lowest = tallies[_Site].lowest, highest = tallies[_Site].highest;
    tallies[_Site].lowest = address < lowest ? address : lowest;
    tallies[_Site].highest = address > highest ? address : highest;
    tallies[_Site].reads += 1, tallies[_Site].size |= size;
    tallies[_Site].faults |= unsigned(address) & (alignment - 1);
}

// An index past one dimension of an array is a fault that its address does not show.
template <int _Site, Role _Role, size_t _Extent, class _Index>
__attribute__((always_inline)) inline void check_index(_Index index) {
    if constexpr (_Extent < 2 || _Role == ignored) return;
    else if constexpr (sizeof index <= 4 && _Extent <= 1u << 31) tallies[_Site].faults |= unsigned(index) >= _Extent;
    else tallies[_Site].faults |= Address(index) >= _Extent;
}

// Never linked. Unlike an unused `asm`, it does not make clang keep the branch around it.
__attribute__((const)) unsigned word_at(Address) noexcept __asm__("__kk_mark_data");

// clang drops an unused mark only after it has tried to vectorise, so rehearsal.py compiles once more without any.
constexpr bool __kk_has_marks = true;

constexpr char zeros[64] = {};

// Stands for what memory holds. Its mark stays in the assembly only if an address or a branch depends on it.
template <class _Tp>
struct Unknown {
    static_assert(__is_trivially_copyable(_Tp) && sizeof(_Tp) <= sizeof zeros);
    union {
        unsigned words[(sizeof(_Tp) + 3) / 4];
        _Tp value;
    };

    __attribute__((always_inline)) Unknown() {}

    // The mark names the site if that could be fetched. The compiler takes two with one seed for equal.
    template <int _Site = -1>
    __attribute__((always_inline)) _Tp& read(unsigned seed) {
#pragma GCC unroll 16
        for (unsigned index = 0; index < sizeof words / 4; ++index) {
            unsigned word;  // an output in memory would keep the statement alive for longer
            if constexpr (!__kk_has_marks) word = turns + seed + index;  // a constant might make its use undefined
            else if constexpr (_Site < 0) __asm__(".set __kk_mark_data, 1" : "=r"(word) : "r"(seed + index));
            else __asm__(".set __kk_mark_data_%c2, 1" : "=r"(word) : "r"(seed + index), "n"(_Site));
            words[index] = word;
        }
        return value;
    }

    __attribute__((always_inline)) _Tp& pretend(Address address) {
#pragma GCC unroll 16
        for (unsigned index = 0; index < sizeof words / 4; ++index) words[index] = word_at(address + 4 * index);
        return value;
    }

    template <int _Site>
    __attribute__((always_inline)) _Tp& fetch(Address address) {
        const Address offset = address - tallies[_Site].window, bytes = tallies[_Site].window_bytes;
        const bool has_room = bytes >= sizeof(_Tp);
        const char* const base = has_room ? reinterpret_cast<const char*>(tallies[_Site].window) : zeros;
        const Address last = has_room ? bytes - sizeof(_Tp) : 0;
        tallies[_Site].is_fetched = true;
        __builtin_memcpy((void*)&value, base + (offset < last ? offset : last), sizeof(_Tp));
        return value;
    }
};

template <class _Tp>
__attribute__((always_inline)) inline _Tp unknown() { return Unknown<_Tp>().read(weight = after(weight)); }

template <class _Tp> constexpr bool is_const = false;
template <class _Tp> constexpr bool is_const<const _Tp> = true;

template <class _Operand> constexpr size_t extent = 0;
template <class _Tp, size_t _Count> constexpr size_t extent<_Tp (&)[_Count]> = _Count;

template <int _Site, Role _Role, class _Tp, size_t _Extent>
struct Elements {
    _Tp* first;
    Unknown<_Tp> element;

    template <class _Index>
    __attribute__((always_inline)) _Tp& operator[](_Index index) {
        const Address address = reinterpret_cast<Address>(first + index);
        check_index<_Site, _Role, _Extent>(index);
        if constexpr (_Role == ignored) {
            return element.pretend(address);
        } else if constexpr (_Role == counted || !is_const<_Tp>) {
            count<_Site>(address, weight = after(weight), alignof(_Tp));
            return element.template read<(is_const<_Tp> ? _Site : -1)>(weight);
        } else {
            const unsigned own_weight = weight ^ (read_weight = after(read_weight));
            count<_Site>(address, own_weight, alignof(_Tp));
            bound<_Site>(address, sizeof(_Tp), alignof(_Tp));
            if constexpr (_Role == fetched) return element.template fetch<_Site>(address);
            else return element.read(own_weight);
        }
    }
};

// A row is no access yet.
template <int _Site, Role _Role, class _Tp, size_t _Count, size_t _Extent>
struct Elements<_Site, _Role, _Tp[_Count], _Extent> {
    _Tp (*first)[_Count];

    template <class _Index>
    __attribute__((always_inline)) auto& operator[](_Index index) {
        check_index<_Site, _Role, _Extent>(index);
        return first[index];
    }
};

template <int _Site, Role _Role>
struct Site {
    template <size_t _Extent, class _Tp>
    __attribute__((always_inline)) static Elements<_Site, _Role, _Tp, _Extent> elements(_Tp* first) { return {first}; }

    template <class _Operand>
    __attribute__((always_inline)) auto operator|(_Operand&& operand) const {
        return elements<extent<_Operand&>>(operand);
    }
};

template <int _Site, Role _Role> constexpr Site<_Site, _Role> site;

// For `&p[i]`. It takes no class, whose elements could also be read as its members.
struct Untouched {
    template <class _Tp>
    __attribute__((always_inline)) _Tp* operator|(_Tp* first) const { return first; }
};

constexpr Untouched untouched;

// Takes the place of an atomic update, or of a load or store with a hint for the cache.
template <int _Site, Role _Role, class _Tp, class... _Operands>
__attribute__((always_inline)) inline auto access(_Tp* address, _Operands...) {
    static_assert(!is_const<_Tp> || !sizeof...(_Operands));
    return (site<_Site, _Role> | address)[0];
}

}  // namespace __kk::rehearsal

// Were their address known, a fetch might read them, and so they could not stay in registers. g++ would take
// the address itself, to step through them.
extern "C" __attribute__((visibility("default"), used, externally_visible, optimize("O1", "no-ivopts"))) void
__kk_swap_tallies(__kk::sanitizer::Tally* others, unsigned long count) {
    __kk::rehearsal::turns = 0;
    for (unsigned long index = 0; index < count; ++index) {
        const __kk::sanitizer::Tally own = __kk::rehearsal::tallies[index];
        __kk::rehearsal::tallies[index] = others[index], others[index] = own;
    }
}
