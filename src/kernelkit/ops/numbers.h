// Conversions and sums that mean the same on every device.
#pragma once

#include "strided.h"

#ifdef __METAL_VERSION__
typedef half Half;
typedef bfloat Bfloat;
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
typedef __half Half;
typedef __nv_bfloat16 Bfloat;
#endif

// `Arithmetic` is the type to compute in. For integers it is unsigned, because only then does an overflow wrap.
template <typename T, bool IS_LONG = sizeof(T) == 8>
struct Traits {
    enum { IS_FLOAT = 0 };
    typedef uint32_t Arithmetic;
};
template <typename T> struct Traits<T, true> { enum { IS_FLOAT = 0 }; typedef uint64_t Arithmetic; };
template <> struct Traits<Half> { enum { IS_FLOAT = 1 }; typedef float Arithmetic; };
template <> struct Traits<Bfloat> { enum { IS_FLOAT = 1 }; typedef float Arithmetic; };
template <> struct Traits<float> { enum { IS_FLOAT = 1 }; typedef float Arithmetic; };
#ifndef __METAL_VERSION__
template <> struct Traits<double> { enum { IS_FLOAT = 1 }; typedef double Arithmetic; };
#endif

template <typename T> PORTABLE typename Traits<T>::Arithmetic operand(T x) { return typename Traits<T>::Arithmetic(x); }

template <typename T> PORTABLE T widened(T x) { return x; }
PORTABLE float widened(Half x) { return float(x); }
PORTABLE float widened(Bfloat x) { return float(x); }

template <typename To, bool FLOAT_TO_INTEGER>
struct Conversion {
    template <typename From> static PORTABLE To of(From x) { return To(x); }
};

// C++ leaves a float that is out of range undefined. Here it gives the nearest integer that there is, and NaN gives 0.
template <typename To>
struct Conversion<To, true> {
    template <typename From>
    static PORTABLE To of(From x) {
        const int digits = 8 * sizeof(To) - (To(-1) < To(0));
        const To highest = To(~uint64_t(0) >> (64 - digits)), lowest = To(~highest);
        const From beyond = From(uint64_t(1) << (digits - 1)) * 2;
        return x >= beyond ? highest : x <= From(lowest) ? lowest : x != x ? To(0) : To(x);
    }
};

template <>
struct Conversion<bool, true> {
    template <typename From> static PORTABLE bool of(From x) { return x != 0; }
};

template <typename To, typename From>
PORTABLE To convert(From x) {
    return Conversion<To, Traits<From>::IS_FLOAT && !Traits<To>::IS_FLOAT>::of(widened(x));
}

template <typename To, typename From, int LANES>
PORTABLE Pack<To, LANES> convert_each(Pack<From, LANES> from) {
    Pack<To, LANES> to;
    for (int i = 0; i < LANES; ++i) to.lane[i] = convert<To>(from.lane[i]);
    return to;
}

// The ways to join two values into one. Both extremes keep a NaN.
struct Sum {
    template <typename T> static PORTABLE T of(T a, T b) { return T(operand(a) + operand(b)); }
};
struct Max {
    template <typename T> static PORTABLE T of(T a, T b) { return a > b || a != a ? a : b; }
};
struct Min {
    template <typename T> static PORTABLE T of(T a, T b) { return a < b || a != a ? a : b; }
};

// Joins the lanes pairwise, by halves of a fixed length, which a CPU does in vectors.
template <typename Join, typename T>
PORTABLE T fold(Pack<T, 1> pack) {
    return pack.lane[0];
}

template <typename Join, typename T, int LANES>
PORTABLE T fold(Pack<T, LANES> pack) {
    Pack<T, LANES / 2> halved;
    for (int i = 0; i < LANES / 2; ++i) halved.lane[i] = Join::of(pack.lane[i], pack.lane[i + LANES / 2]);
    return fold<Join>(halved);
}

// Takes one more value into a running result.
template <typename Join, typename T>
PORTABLE void accumulate(Join, PRIVATE T& total, PRIVATE T&, T x) {
    total = Join::of(total, x);
}

// Kahan's sum: `excess` is what rounding has added to the total, so the error does not grow with the count.
template <typename T>
PORTABLE void accumulate(Sum, PRIVATE T& total, PRIVATE T& excess, T x) {
    const T corrected = Traits<T>::IS_FLOAT ? T(x - excess) : x, next = Sum::of(total, corrected);
    if (Traits<T>::IS_FLOAT) {
        const T rounding = (next - total) - corrected;
        excess = rounding - rounding == 0 ? rounding : T(0);  // an infinite total must not turn into NaN
    }
    total = next;
}
