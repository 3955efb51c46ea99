// Loads and stores with a cache hint. On a CPU they are plain accesses.
#pragma once

#include "language.h"

template <class T> inline T __ldg(const T* address) { return *address; }
template <class T> inline T __ldca(const T* address) { return *address; }
template <class T> inline T __ldcs(const T* address) { return *address; }
template <class T> inline T __ldlu(const T* address) { return *address; }

// Kernels use these two to see what other blocks wrote, so an earlier load must not be reused.
template <class T> inline T __ldcv(const T* address) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return *address;
}
template <class T> inline T __ldcg(const T* address) { return __ldcv(address); }

// Only the pointer decides the type, so that the value converts to it.
#define __KK_STORE(name)                                                                                     \
    template <class T> inline void name(T* address, typename __kk::without_reference<T>::type value) {       \
        *address = value;                                                                                    \
    }

__KK_STORE(__stwb)
__KK_STORE(__stcg)
__KK_STORE(__stcs)
__KK_STORE(__stwt)
#undef __KK_STORE
