// Copies between two views of one shape, WORD bytes at a time.

struct Axis {
    long long extent, target_stride, source_stride;  // strides in bytes
};

template <int AXES>
struct Axes {
    Axis axes[AXES];
};

template <int WORD>
struct alignas(WORD) Word {
    char bytes[WORD];
};

template <int WORD, int AXES>
__global__ void strided_copy(char* target, const char* source, Axes<AXES> shape, long long count) {
    const long long stride = (long long)gridDim.x * blockDim.x;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += stride) {
        long long rest = i, to = 0, from = 0;
#pragma unroll
        for (int axis = AXES - 1; axis >= 0; --axis) {
            const long long index = rest % shape.axes[axis].extent;
            rest /= shape.axes[axis].extent;
            to += index * shape.axes[axis].target_stride;
            from += index * shape.axes[axis].source_stride;
        }
        *reinterpret_cast<Word<WORD>*>(target + to) = *reinterpret_cast<const Word<WORD>*>(source + from);
    }
}
