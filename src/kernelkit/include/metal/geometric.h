// Products, lengths and directions of floating-point vectors. Narrow floats are computed in float.
// Declares: cross distance distance_squared dot faceforward length length_squared normalize reflect refract
#pragma once

#include "elementwise.h"
#include "vector.h"

namespace __kk_metal::metal {
namespace __detail {

// Metal has no such functions of scalars alone, so projects define their own.
template <int count, class... A> using _Direction = _When<(__is_vector<A> || ...), _Real<count, A...>>;

template <class V> __KK_METAL_FUNCTION constexpr _With<V, float> __widened(V value) { return _With<V, float>(value); }

template <int N> __KK_METAL_FUNCTION constexpr float __dot(vec<float, N> a, vec<float, N> b) {
    float sum = a.x * b.x;
#pragma unroll
    for (int i = 1; i < N; ++i) sum += a[i] * b[i];
    return sum;
}
template <class V> __KK_METAL_FUNCTION constexpr float __square(V a) { return __dot(a, a); }
template <class V> __KK_METAL_FUNCTION constexpr float __square(V a, V b) { return __square(a - b); }
template <class V> __KK_METAL_FUNCTION V __unit(V a) { return a * ::rsqrtf(__square(a)); }

template <class V> __KK_METAL_FUNCTION constexpr V __cross(V a, V b) {
    static_assert(__width<V> == 3, "cross needs vectors of three components");
    return V(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
}
template <class V> __KK_METAL_FUNCTION constexpr V __facing(V normal, V incident, V reference) {
    return __dot(reference, incident) < 0 ? normal : -normal;
}
template <class V> __KK_METAL_FUNCTION constexpr V __reflected(V incident, V normal) {
    return incident - 2 * __dot(normal, incident) * normal;
}

}  // namespace __detail

#define __KK_METAL_GEOMETRIC(name, count, Result, ...)                                                               \
    template <class... A, class V = __detail::_Direction<count, A...>>                                               \
    __KK_METAL_FUNCTION __detail::Result<V> name(A... v) { return __detail::Result<V>(__VA_ARGS__); }                \
    __KK_METAL_EVERY_MODE(name)
__KK_METAL_GEOMETRIC(dot, 2, _Element, __detail::__dot(__detail::__widened(V(v))...))
__KK_METAL_GEOMETRIC(length_squared, 1, _Element, __detail::__square(__detail::__widened(V(v))...))
__KK_METAL_GEOMETRIC(distance_squared, 2, _Element, __detail::__square(__detail::__widened(V(v))...))
__KK_METAL_GEOMETRIC(length, 1, _Element, ::sqrtf(__detail::__square(__detail::__widened(V(v))...)))
__KK_METAL_GEOMETRIC(distance, 2, _Element, ::sqrtf(__detail::__square(__detail::__widened(V(v))...)))
__KK_METAL_GEOMETRIC(normalize, 1, _Value, __detail::__unit(__detail::__widened(V(v))...))
__KK_METAL_GEOMETRIC(cross, 2, _Value, __detail::__cross(__detail::__widened(V(v))...))
__KK_METAL_GEOMETRIC(faceforward, 3, _Value, __detail::__facing(__detail::__widened(V(v))...))
__KK_METAL_GEOMETRIC(reflect, 2, _Value, __detail::__reflected(__detail::__widened(V(v))...))
#undef __KK_METAL_GEOMETRIC

template <class A, class B> __KK_METAL_FUNCTION __detail::_Direction<2, A, B> refract(A incident, B normal, float eta) {
    using V = __detail::_Direction<2, A, B>;
    auto i = __detail::__widened(V(incident)), n = __detail::__widened(V(normal));
    float cosine = __detail::__dot(n, i), k = 1 - eta * eta * (1 - cosine * cosine);
    return V(k < 0 ? decltype(i)(0) : eta * i - (eta * cosine + ::sqrtf(k)) * n);
}

}  // namespace __kk_metal::metal
