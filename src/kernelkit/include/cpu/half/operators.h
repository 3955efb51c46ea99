// C++ operators for one 16-bit format and its pairs. See family.h.

#define __KK_ARITHMETIC(_Tp, __symbol, __function)                                                           \
    inline _Tp operator __symbol(const _Tp& __a, const _Tp& __b) { return __function(__a, __b); }            \
    inline _Tp& operator __symbol##=(_Tp& __a, const _Tp& __b) { return __a = __function(__a, __b); }
#define __KK_RELATION(_Tp, __symbol, __function)                                                             \
    inline bool operator __symbol(const _Tp& __a, const _Tp& __b) { return __function(__a, __b); }
#define __KK_STEP(_Tp, __symbol, __one)                                                                      \
    inline _Tp& operator __symbol##__symbol(_Tp& __a) { return __a = __a __symbol __one; }                   \
    inline _Tp operator __symbol##__symbol(_Tp& __a, int) {                                                  \
        _Tp __old = __a;                                                                                     \
        __a = __a __symbol __one;                                                                            \
        return __old;                                                                                        \
    }

#if __KK_SCALAR_OPERATORS
__KK_ARITHMETIC(__KK_H, +, __hadd)
__KK_ARITHMETIC(__KK_H, -, __hsub)
__KK_ARITHMETIC(__KK_H, *, __hmul)
__KK_ARITHMETIC(__KK_H, /, __hdiv)
__KK_RELATION(__KK_H, ==, __heq)
__KK_RELATION(__KK_H, !=, __hneu)
__KK_RELATION(__KK_H, <, __hlt)
__KK_RELATION(__KK_H, <=, __hle)
__KK_RELATION(__KK_H, >, __hgt)
__KK_RELATION(__KK_H, >=, __hge)
__KK_STEP(__KK_H, +, __KK_ROUND(1))
__KK_STEP(__KK_H, -, __KK_ROUND(1))
inline __KK_H operator+(const __KK_H& __a) { return __a; }
inline __KK_H operator-(const __KK_H& __a) { return __hneg(__a); }
#endif

// A comparison of pairs holds if it does in both lanes. That goes for != too.
#if __KK_PAIR_OPERATORS
__KK_ARITHMETIC(__KK_H2, +, __hadd2)
__KK_ARITHMETIC(__KK_H2, -, __hsub2)
__KK_ARITHMETIC(__KK_H2, *, __hmul2)
__KK_ARITHMETIC(__KK_H2, /, __h2div)
__KK_RELATION(__KK_H2, ==, __hbeq2)
__KK_RELATION(__KK_H2, !=, __hbneu2)
__KK_RELATION(__KK_H2, <, __hblt2)
__KK_RELATION(__KK_H2, <=, __hble2)
__KK_RELATION(__KK_H2, >, __hbgt2)
__KK_RELATION(__KK_H2, >=, __hbge2)
__KK_STEP(__KK_H2, +, __KK_BROADCAST(__KK_ROUND(1)))
__KK_STEP(__KK_H2, -, __KK_BROADCAST(__KK_ROUND(1)))
inline __KK_H2 operator+(const __KK_H2& __a) { return __a; }
inline __KK_H2 operator-(const __KK_H2& __a) { return __hneg2(__a); }
#endif

#undef __KK_STEP
#undef __KK_RELATION
#undef __KK_ARITHMETIC
