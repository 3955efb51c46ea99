// Limits, casts and a little arithmetic.
#pragma once

template <typename T> struct Limits {
    static constexpr constant T max = metal::numeric_limits<T>::max(), min = metal::numeric_limits<T>::min();
    static constexpr constant T finite_max = max, finite_min = min;
};

#define KK_FLOAT_LIMITS(T)                                                                 \
    template <> struct Limits<T> {                                                         \
        static constexpr constant T max = metal::numeric_limits<T>::infinity();            \
        static constexpr constant T min = -metal::numeric_limits<T>::infinity();           \
        static constexpr constant T finite_max = metal::numeric_limits<T>::max();          \
        static constexpr constant T finite_min = -metal::numeric_limits<T>::max();         \
    };
KK_FLOAT_LIMITS(float)
KK_FLOAT_LIMITS(half)
KK_FLOAT_LIMITS(bfloat)
#undef KK_FLOAT_LIMITS

template <> struct Limits<bool> {
    static constexpr constant bool max = true, min = false;
};

template <typename T> struct Limits<complex_t<T>> {
    static constexpr constant complex_t<T> max = complex_t<T>(Limits<T>::max, Limits<T>::max);
    static constexpr constant complex_t<T> min = complex_t<T>(Limits<T>::min, Limits<T>::min);
};

template <typename T> struct WorkPerThread {
    static constexpr constant int n = 8 / sizeof(T);
};

template <bool Condition, typename Then, typename Else> struct ConditionalType {
    using type = metal::conditional_t<Condition, Then, Else>;
};

template <typename To, typename From> inline To cast_to(From value) { return static_cast<To>(value); }
// By the bits, because an Apple GPU may compare a subnormal equal to zero.
template <> inline bool cast_to<bool, float>(float value) { return as_type<uint>(value) << 1 != 0; }
template <> inline bool cast_to<bool, bfloat>(bfloat value) { return ushort(as_type<ushort>(value) << 1) != 0; }
template <> inline bool cast_to<bool, complex64_t>(complex64_t z) {
    return cast_to<bool, float>(z.real) || cast_to<bool, float>(z.imag);
}

template <typename T, typename U> inline T ceildiv(T dividend, U divisor) { return (dividend + divisor - 1) / divisor; }

// The quotient makes up for what the sum rounds away.
inline float log1p(float x) {
    const float sum = 1 + x;
    return sum == 1 || sum == INFINITY ? x : x * (metal::log(sum) / (sum - 1));
}

inline bfloat log1p(bfloat x) { return bfloat(log1p(float(x))); }

inline complex64_t log1p(complex64_t z) {
    const float x = z.real, y = z.imag, angle = metal::atan2(y, 1 + x);
    if (x * x + y * y >= 0.25f) return {0.5f * metal::log((1 + x) * (1 + x) + y * y), angle};
    return {0.5f * log1p(x * (2 + x) + y * y), angle};
}
