// Every elementwise op: out = Op::of(a, b), computed in Wide. An op of one input ignores b.
#pragma once

#include "numbers.h"

#define ELEMENTWISE_OP(Name, COUNT, result)                                     \
    struct Name {                                                               \
        enum { INPUTS = COUNT };                                                \
        template <typename T> static PORTABLE T of(T a, T b) { return result; } \
    }

ELEMENTWISE_OP(Add, 2, T(operand(a) + operand(b)));
ELEMENTWISE_OP(Subtract, 2, T(operand(a) - operand(b)));
ELEMENTWISE_OP(Multiply, 2, T(operand(a) * operand(b)));
ELEMENTWISE_OP(Divide, 2, a / b);
ELEMENTWISE_OP(SiluMul, 2, silu_of(a) * b);
ELEMENTWISE_OP(Cast, 1, a);
ELEMENTWISE_OP(Relu, 1, a <= 0 ? T(0) : a);
ELEMENTWISE_OP(Gelu, 1, gelu_of(a));
ELEMENTWISE_OP(Silu, 1, silu_of(a));
ELEMENTWISE_OP(Sigmoid, 1, sigmoid_of(a));
ELEMENTWISE_OP(Tanh, 1, tanh_of(a));
ELEMENTWISE_OP(Exp, 1, exp_of(a));

template <int RANK>
struct Layout {
    Axes<RANK, 3> axes;  // of a, b and out. An axis that is broadcast has a stride of 0
    int64_t packs;
    int number_at;  // 0 or 1 if the number stands for that input
};

// The strides along a pack if they are 0 or 1, and else 2. A number has 0. Only the CPU tells 1 from 2.
#ifndef A_STEP
#define A_STEP 2
#define B_STEP 2
#define OUT_STEP 2
#endif

#if ON_CPU
// Here a pack is a long run, and stays in memory. With known strides the loop is vectorised.
template <typename Op, typename A, typename B, typename Wide, typename Out, int RANK, int LANES, bool SPREAD>
PORTABLE void map_pack(const GLOBAL A* a, const GLOBAL B* b, GLOBAL Out* out, Layout<RANK> layout, Wide number,
                       int64_t index) {
    const Runs<3> runs = locate<LANES, false>(layout.axes, index);
    const Run left = runs.of[0], right = runs.of[1], target = runs.of[2];
    const Wide first_x = layout.number_at == 0 ? number : convert<Wide>(a[left.offset]);
    const Wide first_y = layout.number_at == 1 ? number : convert<Wide>(b[right.offset]);
    for (int i = 0; i < target.length; ++i) {
        const Wide x = A_STEP ? convert<Wide>(a[left.offset + i * (A_STEP == 1 ? 1 : left.stride)]) : first_x;
        const Wide y = B_STEP ? convert<Wide>(b[right.offset + i * (B_STEP == 1 ? 1 : right.stride)]) : first_y;
        out[target.offset + i * (OUT_STEP == 1 ? 1 : target.stride)] = convert<Out>(Op::of(x, y));
    }
}
#else
template <typename Op, typename A, typename B, typename Wide, typename Out, int RANK, int LANES, bool SPREAD>
PORTABLE void map_pack(const GLOBAL A* a, const GLOBAL B* b, GLOBAL Out* out, Layout<RANK> layout, Wide number,
                       int64_t index) {
    const Runs<3> runs = locate<LANES, SPREAD>(layout.axes, index);
    // Both loads are under way before the first is needed.
    const Held<A, LANES, SPREAD> first = A_STEP ? fetch<LANES, SPREAD>(a, runs.of[0]) : Held<A, LANES, SPREAD>();
    const Held<B, LANES, SPREAD> second = B_STEP ? fetch<LANES, SPREAD>(b, runs.of[1]) : Held<B, LANES, SPREAD>();
    const Wide only_x = A_STEP || layout.number_at == 0 ? number : convert<Wide>(a[runs.of[0].offset]);
    const Wide only_y = B_STEP || layout.number_at == 1 ? number : convert<Wide>(b[runs.of[1].offset]);
    const Pack<A, LANES> left = first.unpacked();
    const Pack<B, LANES> right = second.unpacked();
    Pack<Out, LANES> results;
    for (int i = 0; i < LANES; ++i) {
        const Wide x = convert<Wide>(left.lane[i]), y = convert<Wide>(right.lane[i]);
        results.lane[i] = convert<Out>(Op::of(A_STEP ? x : only_x, B_STEP ? y : only_y));
    }
    store(out, runs.of[2], results);
}
#endif
