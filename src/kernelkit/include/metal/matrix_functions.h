// Transposes and determinants.
// Declares: determinant transpose
#pragma once

#include "matrix.h"

namespace __kk_metal::metal {
namespace __detail {

// Determinants of the columns from `first` on, in the given rows.
template <int first, int a, int b, class M> __KK_METAL_FUNCTION constexpr float __minor_of_two(const M& m) {
    return float(m[first][a]) * float(m[first + 1][b]) - float(m[first][b]) * float(m[first + 1][a]);
}
template <int first, int a, int b, int c, class M> __KK_METAL_FUNCTION constexpr float __minor_of_three(const M& m) {
    return m[first][a] * __minor_of_two<first + 1, b, c>(m) - m[first][b] * __minor_of_two<first + 1, a, c>(m) +
           m[first][c] * __minor_of_two<first + 1, a, b>(m);
}

}  // namespace __detail

template <class T, int N> __KK_METAL_FUNCTION constexpr T determinant(const matrix<T, N, N>& m) {
    using __detail::__minor_of_three;
    if constexpr (N == 2) return T(__detail::__minor_of_two<0, 0, 1>(m));
    else if constexpr (N == 3) return T(__minor_of_three<0, 0, 1, 2>(m));
    else return T(m[0].x * __minor_of_three<1, 1, 2, 3>(m) - m[0].y * __minor_of_three<1, 0, 2, 3>(m) +
                  m[0].z * __minor_of_three<1, 0, 1, 3>(m) - m[0].w * __minor_of_three<1, 0, 1, 2>(m));
}

template <class T, int C, int R> __KK_METAL_FUNCTION constexpr matrix<T, R, C> transpose(const matrix<T, C, R>& m) {
    matrix<T, R, C> result{};
#pragma unroll
    for (int i = 0; i < C * R; ++i) result[i % R][i / R] = m[i / R][i % R];
    return result;
}

}  // namespace __kk_metal::metal
