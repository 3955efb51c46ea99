// Arrays of a fixed size, as values.
// Declares: array
#pragma once

#include "core.h"

namespace __kk_metal::metal {

template <class T, size_t N> struct array {
    T __elements[N];

    using value_type = T;
    using size_type = size_t;
    using difference_type = ptrdiff_t;

    constexpr size_t size() const { return N; }
    constexpr size_t max_size() const { return N; }
    constexpr bool empty() const { return N == 0; }

    __KK_METAL_FUNCTION constexpr T& operator[](size_t i) { return __elements[i]; }
    __KK_METAL_FUNCTION constexpr const T& operator[](size_t i) const { return __elements[i]; }
    constexpr T& front() { return __elements[0]; }
    constexpr const T& front() const { return __elements[0]; }
    constexpr T& back() { return __elements[N - 1]; }
    constexpr const T& back() const { return __elements[N - 1]; }
    constexpr T* data() { return __elements; }
    constexpr const T* data() const { return __elements; }
    constexpr T* begin() { return __elements; }
    constexpr const T* begin() const { return __elements; }
    constexpr T* end() { return __elements + N; }
    constexpr const T* end() const { return __elements + N; }
};

}  // namespace __kk_metal::metal
