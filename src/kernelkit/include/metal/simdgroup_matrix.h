// Matrices that the lanes of a SIMD group hold together.
// Declares: simdgroup_matrix simdgroup_float8x8 simdgroup_half8x8 simdgroup_bfloat8x8 make_filled_simdgroup_matrix
// Declares: simdgroup_load simdgroup_store simdgroup_multiply simdgroup_multiply_accumulate
#pragma once

#include "simdgroup_product.h"

namespace __kk_metal::metal {

template <class _Tp, int _Cols, int _Rows = _Cols>
struct simdgroup_matrix {
    static_assert(_Cols == 8 && _Rows == 8, "a simdgroup_matrix has 8 columns and 8 rows");
    static_assert(__detail::__same<_Tp, float> || __detail::__same<_Tp, half> || __detail::__same<_Tp, bfloat>,
                  "a simdgroup_matrix holds float, half or bfloat");

    using storage_type = __fragments::_Pair<_Tp>;
    storage_type __pair;

    simdgroup_matrix() = default;

    template <class _Scalar, __detail::_When<__detail::__is_number<_Scalar>> = 0>
    __KK_METAL_FUNCTION simdgroup_matrix(_Scalar __diagonal) {
        const uint __i = __fragments::_Layout::__row(__fragments::__lane());
        const uint __j = __fragments::_Layout::__column(__fragments::__lane());
        __pair.x = __i == __j ? _Tp(__diagonal) : _Tp(0);
        __pair.y = __i == __j + 1 ? _Tp(__diagonal) : _Tp(0);
    }

    // These are Apple's elements only under __KK_THREAD_ELEMENTS, which a kernel that can get here has.
    __KK_METAL_FUNCTION storage_type& thread_elements() { return __pair; }
    __KK_METAL_FUNCTION const storage_type& thread_elements() const { return __pair; }
};

using simdgroup_float8x8 = simdgroup_matrix<float, 8, 8>;
using simdgroup_half8x8 = simdgroup_matrix<half, 8, 8>;
using simdgroup_bfloat8x8 = simdgroup_matrix<bfloat, 8, 8>;

template <class _Tp, int _Cols, int _Rows = _Cols, class _Scalar>
__KK_METAL_FUNCTION simdgroup_matrix<_Tp, _Cols, _Rows> make_filled_simdgroup_matrix(_Scalar __value) {
    simdgroup_matrix<_Tp, _Cols, _Rows> __filled;
    __filled.__pair.x = __filled.__pair.y = _Tp(__value);
    return __filled;
}

template <class _Tp>
__KK_METAL_FUNCTION void simdgroup_load(simdgroup_matrix<_Tp, 8>& __d, const _Tp* __source,
                                        ulong __elements_per_row = 8, ulong2 __origin = 0, bool __transpose = false) {
    __d.__pair = __fragments::__load(__source, __elements_per_row, __origin, __transpose);
}

template <class _Tp>
__KK_METAL_FUNCTION void simdgroup_store(simdgroup_matrix<_Tp, 8> __a, _Tp* __target, ulong __elements_per_row = 8,
                                         ulong2 __origin = 0, bool __transpose = false) {
    __fragments::__store(__a.__pair, __target, __elements_per_row, __origin, __transpose);
}

template <class _Result, class _Left, class _Right, class _Addend>
__KK_METAL_FUNCTION void simdgroup_multiply_accumulate(simdgroup_matrix<_Result, 8>& __d,
                                                       simdgroup_matrix<_Left, 8> __a, simdgroup_matrix<_Right, 8> __b,
                                                       simdgroup_matrix<_Addend, 8> __c) {
    __d.__pair = __fragments::_Pair<_Result>(__fragments::__product(__a.__pair, __b.__pair, float2(__c.__pair)));
}

template <class _Result, class _Left, class _Right>
__KK_METAL_FUNCTION void simdgroup_multiply(simdgroup_matrix<_Result, 8>& __d, simdgroup_matrix<_Left, 8> __a,
                                            simdgroup_matrix<_Right, 8> __b) {
    simdgroup_multiply_accumulate(__d, __a, __b, make_filled_simdgroup_matrix<float, 8>(0));
}

template <class _Tp>
__KK_METAL_FUNCTION simdgroup_matrix<_Tp, 8> operator*(simdgroup_matrix<_Tp, 8> __a, simdgroup_matrix<_Tp, 8> __b) {
    simdgroup_multiply(__a, __a, __b);
    return __a;
}

}  // namespace __kk_metal::metal
