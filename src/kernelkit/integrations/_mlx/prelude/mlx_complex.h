// complex64_t. A real number converts to it, and it converts to a real number by losing its imaginary part.
#pragma once

template <typename T> struct complex_t;

template <typename T> constexpr constant bool is_complex_v = false;
template <typename T> constexpr constant bool is_complex_v<complex_t<T>> = true;

namespace kk_prelude {

template <typename T> struct IsReal { static constexpr constant bool value = is_arithmetic_v<T>; };
template <> struct IsReal<half> { static constexpr constant bool value = true; };
template <> struct IsReal<bfloat> { static constexpr constant bool value = true; };
template <typename T> using IfReal = enable_if_t<IsReal<T>::value, int>;

}  // namespace kk_prelude

// A method serves objects of one address space.
#define KK_COMPLEX_CONVERSIONS(space)                                                                     \
    template <typename U, kk_prelude::IfReal<U> = 0> constexpr operator U() const space { return U(real); } \
    constexpr operator vec<T, 2>() const space { return vec<T, 2>(real, imag); }

template <typename T> struct complex_t {
    using value_type = T;
    T real, imag;

    constexpr complex_t() thread : real(0), imag(0) {}
    constexpr complex_t() threadgroup : real(0), imag(0) {}
    constexpr complex_t(T re, T im) thread : real(re), imag(im) {}
    constexpr complex_t(vec<T, 2> parts) thread : real(parts.x), imag(parts.y) {}
    template <typename U, kk_prelude::IfReal<U> = 0> constexpr complex_t(U re) thread : real(T(re)), imag(0) {}
    template <typename U> constexpr complex_t(complex_t<U> z) thread : real(T(z.real)), imag(T(z.imag)) {}

    KK_COMPLEX_CONVERSIONS(thread)
    KK_COMPLEX_CONVERSIONS(threadgroup)
    KK_COMPLEX_CONVERSIONS(device)
    KK_COMPLEX_CONVERSIONS(constant)
};
#undef KK_COMPLEX_CONVERSIONS

using complex32_t = complex_t<half>;
using complex64_t = complex_t<float>;

#define KK_COMPLEX_OPERATOR(Result, op) \
    template <typename T> constexpr Result operator op(complex_t<T> z, complex_t<T> w)

template <typename T> constexpr complex_t<T> operator-(complex_t<T> z) { return {T(-z.real), T(-z.imag)}; }
KK_COMPLEX_OPERATOR(complex_t<T>, +) { return {T(z.real + w.real), T(z.imag + w.imag)}; }
KK_COMPLEX_OPERATOR(complex_t<T>, -) { return {T(z.real - w.real), T(z.imag - w.imag)}; }
KK_COMPLEX_OPERATOR(complex_t<T>, *) {
    return {T(z.real * w.real - z.imag * w.imag), T(z.real * w.imag + z.imag * w.real)};
}
KK_COMPLEX_OPERATOR(complex_t<T>, /) {
    const complex_t<T> scaled = z * complex_t<T>(w.real, T(-w.imag));
    const T norm = w.real * w.real + w.imag * w.imag;
    return {T(scaled.real / norm), T(scaled.imag / norm)};
}

// Of each part by itself, with the divisor's sign.
KK_COMPLEX_OPERATOR(complex_t<T>, %) {
    T parts[] = {z.real, z.imag};
    const T divisors[] = {w.real, w.imag};
    for (int i = 0; i < 2; ++i) {
        parts[i] -= divisors[i] * T(int64_t(parts[i] / divisors[i]));
        if (parts[i] != 0 && (parts[i] < 0) != (divisors[i] < 0)) parts[i] += divisors[i];
    }
    return {parts[0], parts[1]};
}

// Ordered by the real part first.
KK_COMPLEX_OPERATOR(bool, ==) { return z.real == w.real && z.imag == w.imag; }
KK_COMPLEX_OPERATOR(bool, <) { return z.real == w.real ? z.imag < w.imag : z.real < w.real; }
KK_COMPLEX_OPERATOR(bool, <=) { return z.real == w.real ? z.imag <= w.imag : z.real < w.real; }
KK_COMPLEX_OPERATOR(bool, >) { return w < z; }
KK_COMPLEX_OPERATOR(bool, >=) { return w <= z; }
#undef KK_COMPLEX_OPERATOR

// MLX has no other operators between a complex and a real number.
#define KK_COMPLEX_MIXED template <typename T, typename U, kk_prelude::IfReal<U> = 0> constexpr complex_t<T>
KK_COMPLEX_MIXED operator+(complex_t<T> z, U x) { return {T(z.real + T(x)), z.imag}; }
KK_COMPLEX_MIXED operator+(U x, complex_t<T> z) { return z + x; }
KK_COMPLEX_MIXED operator-(complex_t<T> z, U x) { return {T(z.real - T(x)), z.imag}; }
KK_COMPLEX_MIXED operator-(U x, complex_t<T> z) { return -z + x; }
KK_COMPLEX_MIXED operator/(U x, complex_t<T> z) { return complex_t<T>(x) / z; }
#undef KK_COMPLEX_MIXED

#define KK_COMPLEX_ACCUMULATE(space)                                                                    \
    template <typename T> constexpr space complex_t<T>& operator+=(space complex_t<T>& z, complex_t<T> w) { \
        z.real += w.real;                                                                               \
        z.imag += w.imag;                                                                               \
        return z;                                                                                       \
    }
KK_COMPLEX_ACCUMULATE(thread)
KK_COMPLEX_ACCUMULATE(threadgroup)
KK_COMPLEX_ACCUMULATE(device)
#undef KK_COMPLEX_ACCUMULATE
