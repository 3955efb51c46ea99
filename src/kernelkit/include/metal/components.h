// What vec and packed_vec have in common: components, constructors and swizzles.
#pragma once

#include "numbers.h"

namespace __kk_metal::metal::__detail {

template <class T, int N> struct _Fields {
    union { T x, r; };
    union { T y, g; };
    union { T z, b; };
    union { T w, a; };
    T __rest[N - 4];
};
template <class T> struct _Fields<T, 1> { union { T x, r; }; };
template <class T> struct _Fields<T, 2> { union { T x, r; }; union { T y, g; }; };
template <class T> struct _Fields<T, 3> { union { T x, r; }; union { T y, g; }; union { T z, b; }; };
template <class T> struct _Fields<T, 4> { union { T x, r; }; union { T y, g; }; union { T z, b; }; union { T w, a; }; };

// Sets each component to `function` of the same components of `operands`. There is no loop to unroll.
template <class T, int N, class Target, class Function, class... Operands>
__KK_METAL_FUNCTION constexpr void __fill(Target& target, Function function, const Operands&... operands) {
    target.x = T(function(operands.x...));
    if constexpr (N > 1) target.y = T(function(operands.y...));
    if constexpr (N > 2) target.z = T(function(operands.z...));
    if constexpr (N > 3) target.w = T(function(operands.w...));
    if constexpr (N > 4) {
#pragma unroll
        for (int i = 0; i < N - 4; ++i) target.__rest[i] = T(function(operands.__rest[i]...));
    }
}

template <class Result, class Function, class... Operands>
__KK_METAL_FUNCTION constexpr Result __map(Function function, const Operands&... operands) {
    Result result{};
    __fill<_Element<Result>, __width<Result>>(result, function, operands...);
    return result;
}

// A swizzle that is written to. The references past the Nth repeat the first.
template <class T, int N> struct _Swizzled {
    T &x, &y, &z, &w;

    __KK_METAL_FUNCTION constexpr T& operator[](int i) const { return i == 0 ? x : i == 1 ? y : i == 2 ? z : w; }
    __KK_METAL_FUNCTION constexpr const _Swizzled& operator=(vec<T, N> value) const {
        __fill<T, N>(*this, [](T component) { return component; }, value);
        return *this;
    }
    __KK_METAL_FUNCTION constexpr const _Swizzled& operator=(const _Swizzled& other) const {
        return *this = vec<T, N>(other);
    }
    template <int... indices> __KK_METAL_FUNCTION constexpr auto _swizzle() const {
        return vec<T, N>(*this).template _swizzle<indices...>();
    }
    template <int... indices> __KK_METAL_FUNCTION constexpr auto _swizzled() const;
};
template <class T, int N> struct _Number<_Swizzled<T, N>> : _Described<_Vector, vec<T, N>, T, N> {};

template <class T, int N, int... indices, class Source> __KK_METAL_FUNCTION constexpr auto __refer(Source& source) {
    static_assert(((indices < N) && ...), "the swizzle names a component that this vector does not have");
    static_assert(((1 << indices) + ...) == ((1 << indices) | ...), "a swizzle that is written repeats a component");
    constexpr int at[4] = {indices...};
    return _Swizzled<T, sizeof...(indices)>{source[at[0]], source[at[1]], source[at[2]], source[at[3]]};
}

template <class T, int N> template <int... indices> constexpr auto _Swizzled<T, N>::_swizzled() const {
    return __refer<T, N, indices...>(*this);
}

// An element in braces. NVRTC would refuse to narrow it.
template <class T> struct _Listed {
    T value;
    template <class Scalar, _When<__is_number<Scalar>> = 0>
    __KK_METAL_FUNCTION constexpr _Listed(Scalar scalar) : value(__convert<T>(scalar)) {}
};

// Three elements take the room of four.
constexpr int __room_for(int count) { return count <= 2 ? count : 2 * __room_for((count + 1) / 2); }

// NVRTC makes one wide load of a whole vector that is copied, but not of its components. So reads start with a copy.
template <class T, int N, bool is_packed>
struct alignas(sizeof(T) * (is_packed ? 1 : __room_for(N))) _Components : _Fields<T, N> {
    _Components() = default;

    template <class Scalar, _When<__is_number<Scalar>> = 0>
    __KK_METAL_FUNCTION constexpr _Components(Scalar scalar) : _Fields<T, N>{} {
        __fill<T, N>(*this, [value = __convert<T>(scalar)] { return value; });
    }

    template <class... Scalars, _When<sizeof...(Scalars) == N && (N > 1) && !(__is_vector<Scalars> || ...)> = 0>
    __KK_METAL_FUNCTION constexpr _Components(Scalars... scalars) : _Fields<T, N>{__convert<T>(scalars)...} {}

    template <class... Pieces, _When<(sizeof...(Pieces) > 1 && sizeof...(Pieces) < N) &&
                                     (0 + ... + __width<Pieces>) == N, long> = 0>
    __KK_METAL_FUNCTION constexpr _Components(Pieces... pieces) : _Fields<T, N>{} {
        int next = 0;
        ((__place(next, pieces), next += __width<Pieces>), ...);
    }

    // Braces do not repeat a scalar, as parentheses do: what they leave out is zero.
    __KK_METAL_FUNCTION constexpr _Components(::std::initializer_list<_Listed<T>> values) : _Fields<T, N>{} {
#pragma unroll
        for (int i = 0; i < N; ++i)
            if (i < int(values.size())) (*this)[i] = values.begin()[i].value;
    }

    // From a packed vector, a volatile one or a swizzle.
    template <class Vector, _When<__same<_Value<Vector>, vec<T, N>>, char> = 0>
    __KK_METAL_FUNCTION constexpr _Components(const Vector& other) : _Fields<T, N>{} {
        __fill<T, N>(*this, [](T component) { return component; }, other);
    }

    template <class Vector, _When<__is_vector<Vector> && __width<Vector> == N && !__same<_Element<Vector>, T>> = 0>
    __KK_METAL_FUNCTION explicit constexpr _Components(const Vector& other) : _Fields<T, N>{} {
        _Value<Vector> copy = other;
        __fill<T, N>(*this, [](_Element<Vector> component) { return __convert<T>(component); }, copy);
    }

    __KK_METAL_FUNCTION constexpr T& operator[](int i) {
        if (__builtin_is_constant_evaluated()) return const_cast<T&>(__by_name(i));
        return reinterpret_cast<T*>(this)[i];
    }
    // Metal gives no address to an element of a vector that is not packed.
    __KK_METAL_FUNCTION constexpr _If<is_packed, const T&, T> operator[](int i) const {
#ifndef __KERNELKIT_CPU__
        if constexpr (!is_packed && N > 1 && N <= 4) {
            _Components copy = *this;
            T first = copy.x, second = copy.y, third = copy.__by_name(2), fourth = copy.__by_name(3);
            return i == 0 ? first : i == 1 ? second : i == 2 ? third : fourth;
        }
#endif
        if (__builtin_is_constant_evaluated()) return __by_name(i);
        return reinterpret_cast<const T*>(this)[i];
    }
    __KK_METAL_FUNCTION volatile T& operator[](int i) volatile { return reinterpret_cast<volatile T*>(this)[i]; }
    __KK_METAL_FUNCTION const volatile T& operator[](int i) const volatile {
        return reinterpret_cast<const volatile T*>(this)[i];
    }

    template <int... indices> __KK_METAL_FUNCTION constexpr const vec<T, sizeof...(indices)> _swizzle() const {
        static_assert(((indices < N) && ...), "the swizzle names a component that this vector does not have");
        _Components copy = *this;
        return vec<T, sizeof...(indices)>(copy.__by_name(indices)...);
    }
    template <int... indices> __KK_METAL_FUNCTION constexpr auto _swizzled() {
        return __refer<T, N, indices...>(*this);
    }

    __KK_METAL_FUNCTION constexpr const T& __by_name(int i) const {
        if constexpr (N > 4) if (i > 3) return this->__rest[i - 4];
        if constexpr (N > 3) if (i == 3) return this->w;
        if constexpr (N > 2) if (i == 2) return this->z;
        if constexpr (N > 1) if (i == 1) return this->y;
        return this->x;
    }

    template <class Piece> __KK_METAL_FUNCTION constexpr void __place(int first, Piece piece) {
        if constexpr (__is_vector<Piece>) {
#pragma unroll
            for (int i = 0; i < __width<Piece>; ++i) (*this)[first + i] = __convert<T>(piece[i]);
        } else {
            (*this)[first] = __convert<T>(piece);
        }
    }
};

}  // namespace __kk_metal::metal::__detail
