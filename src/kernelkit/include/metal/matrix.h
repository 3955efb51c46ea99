// Matrices, as arrays of column vectors.
// Declares: matrix float2x2 float2x3 float2x4 float3x2 float3x3 float3x4 float4x2 float4x3 float4x4
#pragma once

#include "vector.h"

namespace __kk_metal::metal {

template <class T, int Cols, int Rows = Cols> struct matrix {
    vec<T, Rows> columns[Cols];

    matrix() = default;

    template <class Scalar, __detail::_When<__detail::__is_number<Scalar>> = 0>
    __KK_METAL_FUNCTION constexpr matrix(Scalar diagonal) : columns{} {
#pragma unroll
        for (int i = 0; i < (Cols < Rows ? Cols : Rows); ++i) columns[i][i] = T(diagonal);
    }

    // These are no templates, so that a column may be a list in braces.
    __KK_METAL_FUNCTION constexpr matrix(vec<T, Rows> a, vec<T, Rows> b) : columns{a, b} {
        static_assert(Cols == 2, "this matrix has more than two columns");
    }
    __KK_METAL_FUNCTION constexpr matrix(vec<T, Rows> a, vec<T, Rows> b, vec<T, Rows> c) : columns{a, b, c} {
        static_assert(Cols == 3, "this matrix does not have three columns");
    }
    __KK_METAL_FUNCTION constexpr matrix(vec<T, Rows> a, vec<T, Rows> b, vec<T, Rows> c, vec<T, Rows> d)
        : columns{a, b, c, d} {
        static_assert(Cols == 4, "this matrix has fewer than four columns");
    }

    template <class... Scalars,
              __detail::_When<sizeof...(Scalars) == Cols * Rows && (__detail::__is_number<Scalars> && ...)> = 0>
    __KK_METAL_FUNCTION constexpr matrix(Scalars... elements) : columns{} {
        int next = 0;
        ((columns[next / Rows][next % Rows] = T(elements), ++next), ...);
    }

    template <class U> __KK_METAL_FUNCTION explicit constexpr matrix(const matrix<U, Cols, Rows>& other) : columns{} {
#pragma unroll
        for (int i = 0; i < Cols; ++i) columns[i] = vec<T, Rows>(other[i]);
    }

    __KK_METAL_FUNCTION constexpr vec<T, Rows>& operator[](int i) { return columns[i]; }
    __KK_METAL_FUNCTION constexpr const vec<T, Rows>& operator[](int i) const { return columns[i]; }
};

namespace __detail {

template <class T, int Cols, int Rows, class Function>
__KK_METAL_FUNCTION constexpr matrix<T, Cols, Rows> __by_column(Function column) {
    matrix<T, Cols, Rows> result{};
#pragma unroll
    for (int i = 0; i < Cols; ++i) result[i] = column(i);
    return result;
}

}  // namespace __detail

#define __KK_METAL_OF_MATRIX(...) template <class T, int C, int R, __VA_ARGS__> __KK_METAL_FUNCTION constexpr
#define __KK_METAL_WITH_SCALAR __KK_METAL_OF_MATRIX(class S, __detail::_When<__detail::__is_number<S>> = 0)

template <class T, int C, int R>
__KK_METAL_FUNCTION constexpr matrix<T, C, R> operator+(const matrix<T, C, R>& a, const matrix<T, C, R>& b) {
    return __detail::__by_column<T, C, R>([&](int i) { return a[i] + b[i]; });
}
template <class T, int C, int R>
__KK_METAL_FUNCTION constexpr matrix<T, C, R> operator-(const matrix<T, C, R>& a, const matrix<T, C, R>& b) {
    return __detail::__by_column<T, C, R>([&](int i) { return a[i] - b[i]; });
}
template <class T, int C, int R>
__KK_METAL_FUNCTION constexpr matrix<T, C, R> operator-(const matrix<T, C, R>& a) {
    return __detail::__by_column<T, C, R>([&](int i) { return -a[i]; });
}
__KK_METAL_WITH_SCALAR matrix<T, C, R> operator*(const matrix<T, C, R>& a, S scalar) {
    return __detail::__by_column<T, C, R>([&](int i) { return a[i] * scalar; });
}
__KK_METAL_WITH_SCALAR matrix<T, C, R> operator*(S scalar, const matrix<T, C, R>& a) { return a * scalar; }
__KK_METAL_WITH_SCALAR matrix<T, C, R> operator/(const matrix<T, C, R>& a, S scalar) {
    return __detail::__by_column<T, C, R>([&](int i) { return a[i] / scalar; });
}

__KK_METAL_OF_MATRIX(class V, __detail::_When<__detail::__same<__detail::_Value<V>, vec<T, C>>> = 0)
vec<T, R> operator*(const matrix<T, C, R>& a, V column) {
    vec<T, R> sum = a[0] * column.x;
#pragma unroll
    for (int i = 1; i < C; ++i) sum += a[i] * column[i];
    return sum;
}

__KK_METAL_OF_MATRIX(class V, __detail::_When<__detail::__same<__detail::_Value<V>, vec<T, R>>> = 0)
vec<T, C> operator*(V row, const matrix<T, C, R>& a) {
    vec<T, C> result{};
#pragma unroll
    for (int i = 0; i < C; ++i) {
        result[i] = row.x * a[i].x;
#pragma unroll
        for (int j = 1; j < R; ++j) result[i] += row[j] * a[i][j];
    }
    return result;
}

__KK_METAL_OF_MATRIX(int Inner) matrix<T, C, R> operator*(const matrix<T, Inner, R>& a, const matrix<T, C, Inner>& b) {
    return __detail::__by_column<T, C, R>([&](int i) { return a * b[i]; });
}

__KK_METAL_OF_MATRIX(class B) matrix<T, C, R>& operator+=(matrix<T, C, R>& a, const B& b) { return a = a + b; }
__KK_METAL_OF_MATRIX(class B) matrix<T, C, R>& operator-=(matrix<T, C, R>& a, const B& b) { return a = a - b; }
__KK_METAL_OF_MATRIX(class B) matrix<T, C, R>& operator*=(matrix<T, C, R>& a, const B& b) { return a = a * b; }
__KK_METAL_OF_MATRIX(class B) matrix<T, C, R>& operator/=(matrix<T, C, R>& a, const B& b) { return a = a / b; }

#undef __KK_METAL_WITH_SCALAR
#undef __KK_METAL_OF_MATRIX

#define __KK_METAL_MATRICES(T)                                                                                       \
    typedef matrix<T, 2, 2> T##2x2; typedef matrix<T, 2, 3> T##2x3; typedef matrix<T, 2, 4> T##2x4;                  \
    typedef matrix<T, 3, 2> T##3x2; typedef matrix<T, 3, 3> T##3x3; typedef matrix<T, 3, 4> T##3x4;                  \
    typedef matrix<T, 4, 2> T##4x2; typedef matrix<T, 4, 3> T##4x3; typedef matrix<T, 4, 4> T##4x4;
__KK_METAL_MATRICES(float)

}  // namespace __kk_metal::metal
