// The operators of reductions and scans.
#pragma once

namespace cooperative_groups {

#define __KK_OPERATOR(name, expression)                                           \
    template <class _Tp>                                                          \
    struct name {                                                                 \
        _Tp operator()(_Tp __a, _Tp __b) const { return expression; }             \
    };
__KK_OPERATOR(plus, __a + __b)
__KK_OPERATOR(less, __b < __a ? __b : __a)
__KK_OPERATOR(greater, __a < __b ? __b : __a)
__KK_OPERATOR(bit_and, __a & __b)
__KK_OPERATOR(bit_or, __a | __b)
__KK_OPERATOR(bit_xor, __a ^ __b)
#undef __KK_OPERATOR

}  // namespace cooperative_groups
