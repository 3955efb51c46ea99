// Metal's own copies and fills work in multiples of four bytes. These take any offset and size.
#include <metal_stdlib>

struct Span {
    ulong target, source, size;
};

kernel void copy_bytes(constant Span& span [[buffer(0)]], device uchar* target [[buffer(1)]],
                       const device uchar* source [[buffer(2)]], uint first [[thread_position_in_grid]],
                       uint threads [[threads_per_grid]]) {
    for (ulong i = first; i < span.size; i += threads) target[span.target + i] = source[span.source + i];
}

kernel void clear_bytes(constant Span& span [[buffer(0)]], device uchar* target [[buffer(1)]],
                        uint first [[thread_position_in_grid]], uint threads [[threads_per_grid]]) {
    for (ulong i = first; i < span.size; i += threads) target[span.target + i] = 0;
}
