// A kernel that touches no memory, and only sums up where it would. _backends/cpu/tallying.py turns each `p[i]` into
// `(site<n> | p)[i]`, and `*p` and `p->x` likewise. What is left vectorises as the kernel does, which hooks cannot.
#pragma once

#include "abi.h"

namespace __kk::rehearsal {

static __thread sanitizer::Tally tallies[sanitizer::most_subscripts];
// Each access of each thread has a weight of its own, so the sums also tell who made it, and when.
static __thread unsigned weight, turns;

__attribute__((always_inline)) inline void next_loop() { weight = 0, turns += 1024; }

__attribute__((always_inline)) inline void note_turn(unsigned rank) {
    const unsigned spread = (turns + rank + 1) * 0x9e3779b1;
    weight = (spread ^ spread >> 15) * 0x85ebca6b;
}

__attribute__((always_inline)) inline void next_weight() { weight = (weight << 7 | weight >> 25) + 0x632be5ab; }

template <int _Site>
__attribute__((always_inline)) inline void count(unsigned long address, unsigned alignment) {
    next_weight();
    tallies[_Site].count += 1, tallies[_Site].addresses += address;
    tallies[_Site].weights += weight, tallies[_Site].weighted_addresses += weight * unsigned(address);
    tallies[_Site].alignment = alignment;
}

// Stands for what memory holds. Its mark stays in the assembly only if an address or a branch depends on it.
template <class _Tp>
struct Unknown {
    static_assert(__is_trivially_copyable(_Tp) && sizeof(_Tp) <= 64);
    union {
        unsigned words[(sizeof(_Tp) + 3) / 4];
        _Tp value;
    };

    __attribute__((always_inline)) Unknown() {}
    __attribute__((always_inline)) _Tp& read() {
#pragma GCC unroll 16
        for (unsigned index = 0; index < sizeof words / 4; ++index) {
            unsigned word;  // an output in memory would keep the statement alive for longer
            __asm__(".set __kk_mark_data, 1" : "=r"(word) : "r"(weight + index));
            words[index] = word;
        }
        return value;
    }
};

// With a weight of its own, or the compiler could take two for equal.
template <class _Tp>
__attribute__((always_inline)) inline _Tp unknown() { return next_weight(), Unknown<_Tp>().read(); }

template <int _Site, class _Tp>
struct Elements {
    _Tp* first;
    Unknown<_Tp> element;

    template <class _Index>
    __attribute__((always_inline)) _Tp& operator[](_Index index) {
        count<_Site>(reinterpret_cast<unsigned long>(first + index), alignof(_Tp));
        return element.read();
    }
};

template <int _Site>
struct Site {
    template <class _Tp>
    __attribute__((always_inline)) Elements<_Site, _Tp> operator|(_Tp* first) const { return {first, {}}; }

    // A row is no access yet.
    template <class _Tp, size_t _Count>
    __attribute__((always_inline)) auto operator|(_Tp (*rows)[_Count]) const { return rows; }
};

template <int _Site> constexpr Site<_Site> site;

// For `&p[i]`. It takes no class, whose elements could also be read as its members.
struct Untouched {
    template <class _Tp>
    __attribute__((always_inline)) _Tp* operator|(_Tp* first) const { return first; }
};

constexpr Untouched untouched;

// Takes the place of an atomic function that reads and writes.
template <int _Site, class _Tp, class... _Operands>
__attribute__((always_inline)) inline _Tp update(_Tp* address, _Operands...) { return (site<_Site> | address)[0]; }

}  // namespace __kk::rehearsal

extern "C" __attribute__((visibility("default"), used, externally_visible)) __kk::sanitizer::Tally* __kk_tallies() {
    __kk::rehearsal::turns = 0;
    return __kk::rehearsal::tallies;
}
