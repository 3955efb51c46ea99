// Comparisons for one 16-bit format. See family.h.

// Each has four forms: scalar, a pair of 1.0 or 0.0, a pair of bit masks, and whether both lanes hold.
#define __KK_COMPARISON(__name, __formula)                                                                   \
    inline bool __name(__KK_H __g, __KK_H __h) {                                                             \
        float __a = __KK_VALUE(__g), __b = __KK_VALUE(__h);                                                  \
        return __formula;                                                                                    \
    }                                                                                                        \
    inline unsigned __name##2_mask(__KK_H2 __g, __KK_H2 __h) {                                               \
        return __name(__g.x, __h.x) * 0xffffu | __name(__g.y, __h.y) * 0xffff0000u;                          \
    }                                                                                                        \
    inline __KK_H2 __name##2(__KK_H2 __g, __KK_H2 __h) {                                                     \
        return __builtin_bit_cast(__KK_H2, __name##2_mask(__g, __h) & __KK_FORMAT::one_bits * 0x10001u);     \
    }

// With a NaN, the plain comparison is false and the one that ends in u is true.
#define __KK_COMPARISONS(__name, __ordered, __opposite)                                                      \
    __KK_COMPARISON(__h##__name, __ordered)                                                                  \
    __KK_COMPARISON(__h##__name##u, !(__opposite))                                                           \
    inline bool __hb##__name##2(__KK_H2 __g, __KK_H2 __h) { return __h##__name##2_mask(__g, __h) == ~0u; }   \
    inline bool __hb##__name##u2(__KK_H2 __g, __KK_H2 __h) { return __h##__name##u2_mask(__g, __h) == ~0u; }

__KK_COMPARISONS(eq, __a == __b, __a < __b || __a > __b)
__KK_COMPARISONS(ne, __a < __b || __a > __b, __a == __b)
__KK_COMPARISONS(lt, __a < __b, __a >= __b)
__KK_COMPARISONS(le, __a <= __b, __a > __b)
__KK_COMPARISONS(gt, __a > __b, __a <= __b)
__KK_COMPARISONS(ge, __a >= __b, __a < __b)
#undef __KK_COMPARISONS
#undef __KK_COMPARISON

inline bool __hisnan(__KK_H __h) { return __hneu(__h, __h); }
inline __KK_H2 __hisnan2(__KK_H2 __h) { return __hneu2(__h, __h); }
inline int __hisinf(__KK_H __h) { return isinf(__KK_VALUE(__h)) ? (__KK_VALUE(__h) < 0 ? -1 : 1) : 0; }
