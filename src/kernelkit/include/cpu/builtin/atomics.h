// Atomic operations. Shared memory belongs to one operating-system thread, so there they need no lock.
#pragma once

namespace __kk {

template <int _Size>
struct Unsigned;
template <>
struct Unsigned<2> {
    using type = unsigned short;
};
template <>
struct Unsigned<4> {
    using type = unsigned;
};
template <>
struct Unsigned<8> {
    using type = unsigned long long;
};

// By value, or the sanitizer's check of a reference would keep an atomic's unused result alive.
template <class _To, class _From>
__KK_INLINE _To same_bits(_From from) {
    static_assert(sizeof(_To) <= sizeof from);
    _To to;
    __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
    return to;
}

// CUDA's atomics are relaxed, but code written for a GPU leans on more than arm64 would give them.
constexpr int atomic_order = __ATOMIC_ACQ_REL;

// The sanitizer would take a plain access for the user's own.
__KK_INLINE bool needs_lock([[maybe_unused]] const void* address) {
#ifdef __KERNELKIT_SANITIZE__
    return true;
#else
    return !is_shared(address);
#endif
}

// Replaces a value by `update(value)`, and returns the old one.
template <class _Tp, class _Update>
__KK_INLINE _Tp replace(_Tp* address, _Update update) {
    using Bits = typename Unsigned<sizeof(_Tp)>::type;
    Bits* place = reinterpret_cast<Bits*>(address);
    Bits old = __atomic_load_n(place, __ATOMIC_RELAXED);
    const auto next = [&] { return same_bits<Bits>(static_cast<_Tp>(update(same_bits<_Tp>(old)))); };
    if (!needs_lock(address)) *place = next();
    else
        while (!__atomic_compare_exchange_n(place, &old, next(), true, atomic_order, __ATOMIC_RELAXED)) {}
    return same_bits<_Tp>(polled(old));
}

template <class _Tp, class _Update>
__KK_INLINE _Tp atomic_update(_Tp* address, _Update update) {
    __KK_NOTE_ATOMIC(address, update);
    return replace(address, update);
}

template <class _Tp>
__KK_INLINE _Tp atomic_exchange(_Tp* address, _Tp value) {
    __KK_NOTE_ATOMIC(address, store);
    return replace(address, [=](_Tp) { return value; });
}

template <class _Tp>
__KK_INLINE _Tp atomic_compare_and_swap(_Tp* address, _Tp expected, _Tp value) {
    __KK_NOTE_ATOMIC(address, compare_and_swap);
    return replace(address, [=](_Tp old) { return old == expected ? value : old; });
}

// Out of the sanitizer's sight, so that it needs no lock there either.
template <class _Tp>
#ifdef __KERNELKIT_SANITIZE__
__attribute__((noinline, no_sanitize("thread", "alignment"))) static
#else
__KK_INLINE
#endif
_Tp fetch_add(_Tp* address, _Tp amount) {
    using Bits = typename Unsigned<sizeof(_Tp)>::type;
    if (!is_shared(address)) return __atomic_fetch_add(address, amount, atomic_order);
    const _Tp old = *address;
    *address = Bits(old) + Bits(amount);
    return old;
}

template <class _Tp>
__KK_INLINE _Tp atomic_add(_Tp* address, _Tp amount) {
    __KK_NOTE_ATOMIC(address, update);
    return polled(fetch_add(address, amount));
}

__KK_INLINE float flush_subnormal(float value) {
    const auto bits = same_bits<unsigned>(value);
    return same_bits<float>(bits & 0x7f800000 ? bits : bits & 0x80000000);
}

// A GPU flushes subnormals when it adds floats in global memory, and keeps them in shared memory.
__KK_INLINE float atomic_add(float* address, float amount) {
    if (is_shared(address)) return atomic_update(address, [=](float old) { return old + amount; });
    return atomic_update(address,
                         [=](float old) { return flush_subnormal(flush_subnormal(old) + flush_subnormal(amount)); });
}

__KK_INLINE double atomic_add(double* address, double amount) {
    return atomic_update(address, [=](double old) { return old + amount; });
}

}  // namespace __kk

// The three scopes are one here.
#define __KK_ATOMIC(name, type, parameters, result)               \
    static inline type name parameters { return result; }         \
    static inline type name##_block parameters { return result; } \
    static inline type name##_system parameters { return result; }
#define __KK_ADD(name, type, amount) \
    __KK_ATOMIC(name, type, (type * address, type value), __kk::atomic_add(address, static_cast<type>(amount)))
#define __KK_UPDATE(name, type, next)                     \
    __KK_ATOMIC(name, type, (type * address, type value), \
                __kk::atomic_update(address, [=]([[maybe_unused]] type old) { return next; }))
#define __KK_COMPARE(type)                                                    \
    __KK_ATOMIC(atomicCAS, type, (type * address, type expected, type value), \
                __kk::atomic_compare_and_swap(address, expected, value))
#define __KK_EXCHANGE(type) \
    __KK_ATOMIC(atomicExch, type, (type * address, type value), __kk::atomic_exchange(address, value))
#define __KK_INTEGER(type)                                  \
    __KK_UPDATE(atomicMin, type, old < value ? old : value) \
    __KK_UPDATE(atomicMax, type, old > value ? old : value) \
    __KK_UPDATE(atomicAnd, type, old& value)                \
    __KK_UPDATE(atomicOr, type, old | value)                \
    __KK_UPDATE(atomicXor, type, old ^ value)

__KK_ADD(atomicAdd, int, value)
__KK_ADD(atomicAdd, unsigned, value)
__KK_ADD(atomicAdd, unsigned long long, value)
__KK_ADD(atomicAdd, float, value)
__KK_ADD(atomicAdd, double, value)
__KK_ADD(atomicSub, int, 0u - value)
__KK_ADD(atomicSub, unsigned, 0u - value)
__KK_EXCHANGE(int)
__KK_EXCHANGE(unsigned)
__KK_EXCHANGE(unsigned long long)
__KK_EXCHANGE(float)
__KK_UPDATE(atomicInc, unsigned, old >= value ? 0 : old + 1)
__KK_UPDATE(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
__KK_INTEGER(int)
__KK_INTEGER(unsigned)
__KK_INTEGER(long long)
__KK_INTEGER(unsigned long long)
__KK_COMPARE(int)
__KK_COMPARE(unsigned)
__KK_COMPARE(unsigned short)
__KK_COMPARE(unsigned long long)

#undef __KK_INTEGER
#undef __KK_EXCHANGE
#undef __KK_COMPARE
#undef __KK_UPDATE
#undef __KK_ADD
#undef __KK_ATOMIC

// Atomic element by element, as on a GPU.
static inline float2 atomicAdd(float2* address, float2 value) {
    return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)};
}

static inline float4 atomicAdd(float4* address, float4 value) {
    return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y), atomicAdd(&address->z, value.z),
            atomicAdd(&address->w, value.w)};
}
