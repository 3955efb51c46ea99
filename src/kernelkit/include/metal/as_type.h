// Reading a value's bits as another type.
// Declares: as_type
#pragma once

#include "numbers.h"

namespace __kk_metal::metal {
namespace __detail {

// A vector holds unions, whose bits a constant expression may not read, so constants pass through an array.
template <class V> struct _Flat { _Element<V> elements[sizeof(V) / sizeof(_Element<V>)]; };

template <class To, class From> constexpr To __constant_as_type(From value) {
    if constexpr (__is_vector<From>) {
        _Flat<From> flat{};
        for (int i = 0; i < __width<From>; ++i) flat.elements[i] = value[i];
        return __constant_as_type<To>(flat);
    } else if constexpr (__is_vector<To>) {
        _Flat<To> flat = __builtin_bit_cast(_Flat<To>, value);
        auto result = To();
        for (int i = 0; i < __width<To>; ++i) result[i] = flat.elements[i];
        return result;
    } else {
        return __builtin_bit_cast(To, value);
    }
}

}  // namespace __detail

template <class To, class From> __KK_METAL_FUNCTION constexpr To as_type(From value) {
    static_assert(sizeof(To) == sizeof(From), "as_type needs two types of the same size");
    if constexpr (sizeof(To) == sizeof(From)) {
        if constexpr (__detail::__is_vector<To> || __detail::__is_vector<From>)
            if (__builtin_is_constant_evaluated()) return __detail::__constant_as_type<To>(value);
        return __builtin_bit_cast(To, value);
    } else {
        return To();
    }
}

}  // namespace __kk_metal::metal

namespace __kk_metal {
using metal::as_type;
}
