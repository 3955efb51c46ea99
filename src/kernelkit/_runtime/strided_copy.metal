// Copies between two views of one shape, a Word at a time.
#include <metal_stdlib>

struct Axis {
    long extent, target_stride, source_stride;  // strides in bytes
};

template <int AXES>
struct Axes {
    Axis axes[AXES];
};

template <typename Word, int AXES>
kernel void strided_copy(device char* target, const device char* source, constant Axes<AXES>& shape,
                         constant long& count, uint first [[thread_position_in_grid]],
                         uint threads [[threads_per_grid]]) {
    for (long i = first; i < count; i += threads) {
        long rest = i, to = 0, from = 0;
        for (int axis = AXES - 1; axis >= 0; --axis) {
            const long index = rest % shape.axes[axis].extent;
            rest /= shape.axes[axis].extent;
            to += index * shape.axes[axis].target_stride;
            from += index * shape.axes[axis].source_stride;
        }
        *reinterpret_cast<device Word*>(target + to) = *reinterpret_cast<const device Word*>(source + from);
    }
}
