// The scalar, pair and raw types of one 16-bit format. See family.h.

struct alignas(2) __KK_RAW { unsigned short x; };
struct alignas(4) __KK_RAW2 { unsigned short x, y; };

// The set of conversions is NVIDIA's, since it decides what is ambiguous: `h + 1.0f` is, `h * h` is not.
struct alignas(2) __KK_H {
protected:
    unsigned short __x;

public:
    __KK_H() = default;
    constexpr __KK_H(const __KK_RAW& __raw) : __x(__raw.x) {}
    __KK_H& operator=(const __KK_RAW& __raw) { return __x = __raw.x, *this; }
    volatile __KK_H& operator=(const __KK_RAW& __raw) volatile { return __x = __raw.x, *this; }
    volatile __KK_H& operator=(const volatile __KK_RAW& __raw) volatile { return __x = __raw.x, *this; }
    operator __KK_RAW() const { return {__x}; }
    operator __KK_RAW() const volatile { return {__x}; }

#if __KK_CONVERSIONS
#define __KK_FROM_INTEGER(_Tp)                                                                               \
    __KK_H(_Tp __value) : __x(__KK_FORMAT::from_integer(__value, __kk::fp::Rounding::rn)) {}
#define __KK_ASSIGN(_Tp) __KK_H& operator=(_Tp __value) { return *this = __KK_H(__value); }
#define __KK_TO_INTEGER(_Tp)                                                                                 \
    operator _Tp() const { return __kk::fp::saturate_to<_Tp>(__KK_FORMAT::to_float(__x)); }
#define __KK_BOTH_SIGNS(__macro, _Tp) __macro(signed _Tp) __macro(unsigned _Tp)

    explicit __KK_H(__KK_OTHER __value);
    __KK_H(float __value) : __x(__KK_FORMAT::from_float(__value)) {}
    __KK_H(double __value) : __x(__KK_FORMAT::from_double(__value, __kk::fp::Rounding::rn)) {}
    __KK_BOTH_SIGNS(__KK_FROM_INTEGER, short)
    __KK_BOTH_SIGNS(__KK_FROM_INTEGER, int)
    __KK_BOTH_SIGNS(__KK_FROM_INTEGER, long)
    __KK_BOTH_SIGNS(__KK_FROM_INTEGER, long long)

    __KK_ASSIGN(float)
    __KK_ASSIGN(double)
    __KK_BOTH_SIGNS(__KK_ASSIGN, short)
    __KK_BOTH_SIGNS(__KK_ASSIGN, int)
    __KK_BOTH_SIGNS(__KK_ASSIGN, long long)

    operator float() const { return __KK_FORMAT::to_float(__x); }
    constexpr operator bool() const { return (__x & 0x7fff) != 0; }
    __KK_TO_INTEGER(char)
    __KK_BOTH_SIGNS(__KK_TO_INTEGER, char)
    __KK_BOTH_SIGNS(__KK_TO_INTEGER, short)
    __KK_BOTH_SIGNS(__KK_TO_INTEGER, int)
    __KK_BOTH_SIGNS(__KK_TO_INTEGER, long)
    __KK_BOTH_SIGNS(__KK_TO_INTEGER, long long)

#undef __KK_BOTH_SIGNS
#undef __KK_TO_INTEGER
#undef __KK_ASSIGN
#undef __KK_FROM_INTEGER
#endif
};

// Inside the library, numbers come and go through these, which work with the conversions above turned off.
// They take references because every copy makes the compiler weigh all of those conversions.
namespace __kk::fp {
inline unsigned short __encoding(const __KK_H& __h) { return __builtin_bit_cast(unsigned short, __h); }
inline float __value_of(const __KK_H& __h) { return __KK_FORMAT::to_float(__encoding(__h)); }
}  // namespace __kk::fp

struct alignas(4) __KK_H2 {
    __KK_H x, y;

    __KK_H2() = default;
    constexpr __KK_H2(const __KK_H& __low, const __KK_H& __high) : x(__low), y(__high) {}
    __KK_H2(const __KK_RAW2& __raw) : x(__KK_RAW{__raw.x}), y(__KK_RAW{__raw.y}) {}
    __KK_H2& operator=(const __KK_RAW2& __raw) { return *this = __KK_H2(__raw); }
    operator __KK_RAW2() const { return {__kk::fp::__encoding(x), __kk::fp::__encoding(y)}; }
};
