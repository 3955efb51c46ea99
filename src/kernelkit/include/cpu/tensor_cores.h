// <kernelkit/mma.cuh> on the CPU, where that header says what these do. What a GPU leaves undefined is a fault here.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace __kk::tensor_cores {

__KK_INLINE void require(bool holds, const char* text) {
    if (!holds) fail(Failure::assertion, text, "", 0);
}

// Every lane's word. Not inlined, since a kernel has hundreds of these and a switch of fibers is long.
__attribute__((noinline)) static const Word* gather(Word own) {
    const Meeting meeting = meet(shuffle, ~0u, own);
    require(meeting.group() == ~0u, "all 32 lanes take part in a matrix operation");
    return meeting.warp->values;
}

__KK_INLINE float widened(Word bits, __nv_bfloat16*) { return same_bits<float>(unsigned(bits) << 16); }
__KK_INLINE float widened(Word bits, __half*) { return __half2float(__ushort_as_half(bits)); }

// The 16 numbers that four lanes hold of a row, in some order that is the same for both factors.
template <class _Tp>
__KK_INLINE void widen_row(float (&row)[16], const Word* lanes) {
    for (int index = 0; index < 16; ++index) row[index] = widened(lanes[index / 4] >> index % 4 * 16, (_Tp*)nullptr);
}

struct Sums {
    float values[4];
};

template <class _Tp>
__attribute__((noinline, no_sanitize("thread", "alignment", "bounds"))) static Sums multiply(Sums sums, Word upper,
                                                                                           Word lower, Word right) {
    const unsigned group = fiber->lane / 4, pair = fiber->lane % 4 * 2;
    float rows[2][16], columns[2][16];
    widen_row<_Tp>(rows[0], gather(upper) + 4 * group);
    widen_row<_Tp>(rows[1], gather(lower) + 4 * group);
    const Word* const all_columns = gather(right);
    for (int index = 0; index < 2; ++index) widen_row<_Tp>(columns[index], all_columns + 4 * (pair + index));
    for (int index = 0; index < 4; ++index) {
        double sum = sums.values[index];
        for (int k = 0; k < 16; ++k) sum += double(rows[index / 2][k]) * columns[index % 2][k];
        sums.values[index] = sum;
    }
    return sums;
}

__KK_INLINE unsigned pair_of(unsigned short low, unsigned short high) { return low | unsigned{high} << 16; }

template <bool _Transposes, int _Count>
__KK_INLINE void load_matrices(unsigned (&matrices)[_Count], const void* own_row) {
    static_assert(_Count == 1 || _Count == 2 || _Count == 4, "it loads 1, 2 or 4 matrices");
    const unsigned group = fiber->lane / 4, pair = fiber->lane % 4 * 2;
    require(fiber->lane >= 8 * _Count || Word(own_row) % 16 == 0, "a row of ldmatrix is aligned to 16 bytes");
    const Word* const addresses = gather(Word(own_row));
    for (int matrix = 0; matrix < _Count; ++matrix) {
        const auto row = [&](unsigned index) { return (const unsigned short*)addresses[8 * matrix + index]; };
        matrices[matrix] =
            _Transposes ? pair_of(row(pair)[group], row(pair + 1)[group]) : *(const unsigned*)(row(group) + pair);
    }
    gather(0);  // or a lane that runs ahead could overwrite a row
}

// A thread's copies that are under way. Their targets hold NaN until they are waited for, so a missing wait shows.
class Copies {
    struct Copy {
        char* target;
        unsigned size, group;
        char bytes[16];
    };
    static constexpr unsigned most = 64;

    Copy copies[most];
    unsigned long block;
    unsigned first, end, group;

    void finish_first() {
        const Copy& copy = copies[first++ % most];
        __builtin_memcpy(copy.target, copy.bytes, copy.size);
    }

public:
    static Copies& own() {
        static __thread Copies __kk_private_copies[1024];
        Copies& found = __kk_private_copies[threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)];
        if (found.block != worker->blocks_begun) found.block = worker->blocks_begun, found.first = found.end = 0;
        return found;
    }

    void start(void* target, const void* source, unsigned size, unsigned source_bytes) {
        if (end - first == most) finish_first();
        Copy& copy = copies[end++ % most] = {static_cast<char*>(target), size, group, {}};
        if (source_bytes) __builtin_memcpy(copy.bytes, source, source_bytes);
        __builtin_memset(target, 0xff, size);
    }

    void commit() { ++group; }

    void wait(unsigned pending) {
        while (first != end && group - copies[first % most].group > pending) finish_first();
    }
};

}  // namespace __kk::tensor_cores

namespace kernelkit {

template <class _Tp>
__KK_INLINE void mma_m16n8k16(float (&d)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    using namespace __kk::tensor_cores;
    using __kk::join_words;
    const Sums sums =
        multiply<_Tp>({d[0], d[1], d[2], d[3]}, join_words(a[0], a[2]), join_words(a[1], a[3]), join_words(b[0], b[1]));
    for (int index = 0; index < 4; ++index) d[index] = sums.values[index];
}

template <int _Count>
__KK_INLINE void ldmatrix(unsigned (&matrices)[_Count], const void* row) {
    __kk::tensor_cores::load_matrices<false>(matrices, row);
}

template <int _Count>
__KK_INLINE void ldmatrix_trans(unsigned (&matrices)[_Count], const void* row) {
    __kk::tensor_cores::load_matrices<true>(matrices, row);
}

__KK_INLINE unsigned movmatrix_trans(unsigned matrix) {
    const unsigned group = __kk::fiber->lane / 4, pair = __kk::fiber->lane % 4 * 2;
    const __kk::Word* const lanes = __kk::tensor_cores::gather(matrix);
    const auto at = [&](unsigned row) { return lanes[4 * row + group / 2] >> group % 2 * 16; };
    return __kk::tensor_cores::pair_of(at(pair), at(pair + 1));
}

template <int _Bytes>
__KK_INLINE void cp_async(void* target, const void* source, unsigned source_bytes = _Bytes) {
    using namespace __kk::tensor_cores;
    static_assert(_Bytes == 4 || _Bytes == 8 || _Bytes == 16, "it copies 4, 8 or 16 bytes");
    require((size_t(target) | size_t(source)) % _Bytes == 0, "cp_async's addresses are aligned to its size");
    require(source_bytes <= _Bytes, "cp_async reads no more than it writes");
    Copies::own().start(target, source, _Bytes, source_bytes);
}

__KK_INLINE void cp_async_commit() { __kk::tensor_cores::Copies::own().commit(); }

template <int _Pending>
__KK_INLINE void cp_async_wait() {
    __kk::tensor_cores::Copies::own().wait(_Pending);
}

__KK_INLINE void barrier_wait(unsigned barrier, unsigned threads) { __kk::counted_barrier(barrier % 16, threads); }

__KK_INLINE void barrier_arrive(unsigned barrier, unsigned threads) {
    __KK_MARK(polling);
    __kk::arrive_at_counted_barrier(barrier % 16, threads);
}

}  // namespace kernelkit
