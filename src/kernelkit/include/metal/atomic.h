// Atomic types and functions, and fences.
// Declares: atomic atomic_int atomic_uint atomic_bool atomic_float atomic_ulong
// Declares: memory_order memory_order_relaxed memory_order_acquire memory_order_release memory_order_acq_rel
// Declares: memory_order_seq_cst atomic_thread_fence
// Declares: thread_scope thread_scope_thread thread_scope_simdgroup thread_scope_threadgroup thread_scope_device
// Declares: atomic_load_explicit atomic_store_explicit atomic_exchange_explicit atomic_compare_exchange_weak_explicit
// Declares: atomic_fetch_add_explicit atomic_fetch_sub_explicit atomic_fetch_min_explicit atomic_fetch_max_explicit
// Declares: atomic_fetch_and_explicit atomic_fetch_or_explicit atomic_fetch_xor_explicit
// Declares: atomic_min_explicit atomic_max_explicit
#pragma once

#include "barriers.h"
#include "core.h"

namespace __kk_metal::metal {

enum memory_order {
    memory_order_relaxed = 0,
    memory_order_acquire = 2,
    memory_order_release = 3,
    memory_order_acq_rel = 4,
    memory_order_seq_cst = 5,
};

// 3 is the whole system. Metal gives it no name, so sources define their own.
enum thread_scope {
    thread_scope_thread = 0,
    thread_scope_threadgroup = 1,
    thread_scope_device = 2,
    thread_scope_simdgroup = 4,
};

template <class _Tp>
struct atomic {
    _Tp __value;
};

using atomic_int = atomic<int>;
using atomic_uint = atomic<uint>;
using atomic_bool = atomic<bool>;
using atomic_float = atomic<float>;
using atomic_ulong = atomic<ulong>;

__KK_METAL_FUNCTION void atomic_thread_fence(mem_flags __flags, memory_order __order,
                                             thread_scope __scope = thread_scope_device) {
    if (__order == memory_order_relaxed || __scope == thread_scope_thread) return;
    const bool __is_local = __scope == thread_scope_threadgroup || __scope == thread_scope_simdgroup;
    if (__is_local || __flags == mem_flags::mem_threadgroup) ::__threadfence_block();
    else if (__scope == thread_scope_device) ::__threadfence();
    else ::__threadfence_system();
}

namespace __atomics {

// Which functions a type has. As parameter types, these also let an operand convert instead of being deduced.
template <class _Tp>
struct _Takes {};
template <>
struct _Takes<bool> {
    using _Exchange = bool;
};
template <>
struct _Takes<float> {
    using _Exchange = float;
    using _Sum = float;
};
template <>
struct _Takes<int> {
    using _Exchange = int;
    using _Sum = int;
    using _Integer = int;
};
template <>
struct _Takes<uint> {
    using _Exchange = uint;
    using _Sum = uint;
    using _Integer = uint;
};

// Gives its order to the relaxed operation that runs while it lives.
struct _Ordered {
    memory_order __order;

    __KK_METAL_FUNCTION explicit _Ordered(memory_order __wanted) : __order(__wanted) {
        if (__order != memory_order_relaxed && __order != memory_order_acquire) ::__threadfence();
    }
    __KK_METAL_FUNCTION ~_Ordered() {
        if (__order != memory_order_relaxed && __order != memory_order_release) ::__threadfence();
    }
};

template <class _Tp>
__KK_METAL_FUNCTION _Tp* __place(const volatile atomic<_Tp>* __object) {
    return const_cast<_Tp*>(&__object->__value);
}

#ifdef __KERNELKIT_CPU__

template <class _Tp>
__KK_METAL_FUNCTION _Tp __load(_Tp* __address) {
    _Tp __found;
    __KK_NOTE_ATOMIC(__address, peek);
    __atomic_load(__address, &__found, __ATOMIC_ACQUIRE);
    return ::__kk::same_bits<_Tp>(::__kk::polled(::__kk::to_word(__found)));
}

template <class _Tp>
__KK_METAL_FUNCTION void __store(_Tp* __address, _Tp __desired) {
    __KK_NOTE_ATOMIC(__address, store);
    __atomic_store(__address, &__desired, __ATOMIC_RELEASE);
}

__KK_METAL_FUNCTION bool __exchange(bool* __address, bool __desired) {
    __KK_NOTE_ATOMIC(__address, store);
    return ::__kk::polled<uint>(__atomic_exchange_n(__address, __desired, ::__kk::atomic_order));
}

#else

template <class _Tp>
__KK_METAL_FUNCTION _Tp __load(_Tp* __address) {
    return *static_cast<volatile _Tp*>(__address);
}

template <class _Tp>
__KK_METAL_FUNCTION void __store(_Tp* __address, _Tp __desired) {
    *static_cast<volatile _Tp*>(__address) = __desired;
}

// A GPU has no atomics on bytes, so this sets or clears the byte within its word.
__KK_METAL_FUNCTION bool __exchange(bool* __address, bool __desired) {
    const uint __byte = reinterpret_cast<ulong>(__address) % 4, __shift = 8 * __byte;
    uint* __word = reinterpret_cast<uint*>(__address - __byte);
    const uint __old = __desired ? ::atomicOr(__word, 1u << __shift) : ::atomicAnd(__word, ~(0xffu << __shift));
    return __old >> __shift & 0xff;
}

#endif

template <class _Tp>
__KK_METAL_FUNCTION _Tp __exchange(_Tp* __address, _Tp __desired) {
    return ::atomicExch(__address, __desired);
}

template <class _Tp>
__KK_METAL_FUNCTION bool __compare_exchange(_Tp* __address, _Tp& __expected, _Tp __desired) {
    const _Tp __wanted = __expected;
    __expected = ::atomicCAS(__address, __wanted, __desired);
    return __expected == __wanted;
}

// Compares bits, so that a loop over a NaN ends.
__KK_METAL_FUNCTION bool __compare_exchange(float* __address, float& __expected, float __desired) {
    uint __bits = ::__float_as_uint(__expected);
    const bool __is_done = __compare_exchange(reinterpret_cast<uint*>(__address), __bits, ::__float_as_uint(__desired));
    __expected = ::__uint_as_float(__bits);
    return __is_done;
}

// With two values only, a failed comparison finds `desired` there already, unless nothing was to change.
__KK_METAL_FUNCTION bool __compare_exchange(bool* __address, bool& __expected, bool __desired) {
    const bool __wanted = __expected;
    __expected = __wanted == __desired ? __load(__address) : __exchange(__address, __desired);
    return __expected == __wanted;
}

__KK_METAL_FUNCTION float __subtract(float* __address, float __amount) { return ::atomicAdd(__address, -__amount); }

template <class _Tp>
__KK_METAL_FUNCTION _Tp __subtract(_Tp* __address, _Tp __amount) {
    return ::atomicSub(__address, __amount);
}

}  // namespace __atomics

template <class _Tp>
__KK_METAL_FUNCTION typename __atomics::_Takes<_Tp>::_Exchange atomic_load_explicit(
    const volatile atomic<_Tp>* __object, memory_order __order) {
    const __atomics::_Ordered __ordered(__order);
    return __atomics::__load(__atomics::__place(__object));
}

template <class _Tp>
__KK_METAL_FUNCTION void atomic_store_explicit(volatile atomic<_Tp>* __object,
                                               typename __atomics::_Takes<_Tp>::_Exchange __desired,
                                               memory_order __order) {
    const __atomics::_Ordered __ordered(__order);
    __atomics::__store(__atomics::__place(__object), __desired);
}

// The order on failure is never the stronger one.
template <class _Tp>
__KK_METAL_FUNCTION bool atomic_compare_exchange_weak_explicit(volatile atomic<_Tp>* __object, _Tp* __expected,
                                                               typename __atomics::_Takes<_Tp>::_Exchange __desired,
                                                               memory_order __on_success, memory_order) {
    const __atomics::_Ordered __ordered(__on_success);
    return __atomics::__compare_exchange(__atomics::__place(__object), *__expected, __desired);
}

#define __KK_METAL_UPDATE(name, family, operation)                                                                  \
    template <class _Tp>                                                                                            \
    __KK_METAL_FUNCTION _Tp name(volatile atomic<_Tp>* __object, typename __atomics::_Takes<_Tp>::family __operand, \
                                 memory_order __order) {                                                            \
        const __atomics::_Ordered __ordered(__order);                                                               \
        return operation(__atomics::__place(__object), __operand);                                                  \
    }
__KK_METAL_UPDATE(atomic_exchange_explicit, _Exchange, __atomics::__exchange)
__KK_METAL_UPDATE(atomic_fetch_add_explicit, _Sum, ::atomicAdd)
__KK_METAL_UPDATE(atomic_fetch_sub_explicit, _Sum, __atomics::__subtract)
__KK_METAL_UPDATE(atomic_fetch_min_explicit, _Integer, ::atomicMin)
__KK_METAL_UPDATE(atomic_fetch_max_explicit, _Integer, ::atomicMax)
__KK_METAL_UPDATE(atomic_fetch_and_explicit, _Integer, ::atomicAnd)
__KK_METAL_UPDATE(atomic_fetch_or_explicit, _Integer, ::atomicOr)
__KK_METAL_UPDATE(atomic_fetch_xor_explicit, _Integer, ::atomicXor)
#undef __KK_METAL_UPDATE

// These two are all that Metal has for 64 bits.
__KK_METAL_FUNCTION void atomic_min_explicit(volatile atomic_ulong* __object, ulong __operand, memory_order __order) {
    const __atomics::_Ordered __ordered(__order);
    ::atomicMin(reinterpret_cast<unsigned long long*>(__atomics::__place(__object)), __operand);
}

__KK_METAL_FUNCTION void atomic_max_explicit(volatile atomic_ulong* __object, ulong __operand, memory_order __order) {
    const __atomics::_Ordered __ordered(__order);
    ::atomicMax(reinterpret_cast<unsigned long long*>(__atomics::__place(__object)), __operand);
}

}  // namespace __kk_metal::metal
