// Runs a kernel that _backends/cpu/fission.py has cut into loops over the block's threads.
#pragma once

// The sanitizer's compilers instrument a local array as soon as a call gets its address.
#ifdef __KERNELKIT_SANITIZE__
#define __KK_SPLIT __attribute__((always_inline))
#else
#define __KK_SPLIT __attribute__((noinline))
#endif

// They leave one alone otherwise, and drop it from a rehearsal if nothing needs it. The stack holds only a few.
#if defined(__KERNELKIT_SANITIZE__) || defined(__KERNELKIT_REHEARSE__)
#define __KK_MOST_ON_STACK 12
#else
#define __KK_MOST_ON_STACK 0
#endif

namespace __kk {

// A set of a block's threads, as runs along x, so that a loop over one needs no test and can be vectorised.
class Threads {
    struct Run {
        unsigned short first, end, y, z;
    };
    Run runs[1024];
    unsigned count = 0, width, height;

    // Writes the parts of a run that pass, and returns where they end.
    __KK_SPLIT static Run* split(Run* parts, Run run, const int* passes, int left) {
        for (int x = run.first; left; ++parts) {
            while (!passes[x]) ++x;
            // Usually all that pass stand together, which a vectorised sum shows sooner than a search.
            int length = 0;
            parts->first = x;
            if (left > 8 && passes[x + left - 1])
                for (int i = 0; i < left; ++i) length += passes[x + i];
            if (length != left)
                for (length = 1; length < left && passes[x + length];) ++length;
            left -= length;
            parts->end = x += length, parts->y = run.y, parts->z = run.z;
        }
        return parts;
    }
    __attribute__((always_inline)) int row_start(Run run) const { return (run.z * height + run.y) * width; }

public:
    __attribute__((always_inline)) explicit Threads(const Place& place)
        : width(place.block_size.x), height(place.block_size.y) {
        for (unsigned short z = 0; z < place.block_size.z; ++z)
            for (unsigned short y = 0; y < height; ++y) runs[count++] = {0, static_cast<unsigned short>(width), y, z};
    }

    // Those of `all` for which `test(thread, rank)` holds.
    template <class _Test>
    __attribute__((always_inline)) Threads(const Threads& all, _Test test) : width(all.width), height(all.height) {
        for (unsigned index = 0; index < all.count; ++index) {
            const Run run = all.runs[index];
            const int start = row_start(run), last = (run.end - 1) & 1023;
            int passes[1024], passed = 0;
            for (int x = run.first & 1023; x <= last; ++x)
                passed += passes[x] = test(uint3{unsigned(x), run.y, run.z}, start + x);
            if (passed == run.end - run.first) runs[count++] = run;
            else if (passed) count = split(runs + count, run, passes, passed) - runs;
        }
    }

    // Keeps those for which the test holds; false if none is left.
    template <class _Test>
    __attribute__((always_inline)) bool keep(_Test test) {
        const Threads kept(*this, test);
        __builtin_memcpy(runs, kept.runs, kept.count * sizeof(Run));
        return count = kept.count;
    }

    template <class _Body>
    __attribute__((always_inline)) void each(_Body body) const {
        for (unsigned index = 0; index < count; ++index) {
            const Run run = runs[index];
            const int start = row_start(run), last = (run.end - 1) & 1023;
            for (int x = run.first & 1023; x <= last; ++x) {
                const uint3 thread{unsigned(x), run.y, run.z};
                __KK_NOTE_TURN(start + x);
                __KK_COPY_INDEX(threadIdx, thread);
                body(thread, start + x);
            }
        }
        __KK_NOTE_LOOP_END();
    }
};

// Stands where the kernel had a barrier.
__KK_INLINE void between_loops() { __KK_NOTE(pass_barrier), __KK_NOTE_LOOP_END(); }

// A variable that the block has only once is const inside a loop, so that a write which the analysis missed
// fails to compile. Whatever fails to compile here runs on fibers instead.
template <class _Tp>
__KK_INLINE const _Tp& read_only(const _Tp& value) { return value; }

template <class _Tp> constexpr bool is_scalar = !__is_class(_Tp) && !__is_union(_Tp);
template <class _Tp, size_t _Count> constexpr bool is_scalar<_Tp[_Count]> = false;
template <class _Tp> constexpr bool is_scalar<_Tp&> = false;

template <class _Tp> constexpr bool is_scalar_value = is_scalar<_Tp>;
template <class _Tp> constexpr bool is_scalar_value<_Tp&> = is_scalar<_Tp>;

template <class _Tp> struct Mutable { using type = _Tp; };
template <class _Tp> struct Mutable<const _Tp> { using type = _Tp; };

// Headers of ours say so of their classes that keep no address.
template <class _Tp> constexpr bool is_plain_value = false;

// A variable of each thread that lives from one loop to another. It is initialised elsewhere and then
// copied, so it must not be able to know its own address.
template <class _Tp>
struct PerThread {
    static_assert(__is_trivial(_Tp) && sizeof(_Tp) <= 2048);
    static_assert(is_scalar<_Tp> || sizeof(_Tp) < sizeof(void*) || __is_aggregate(_Tp) || is_plain_value<const _Tp>);

    typename Mutable<_Tp>::type values[1024];

    __attribute__((always_inline)) _Tp& operator[](int rank) { return values[rank]; }
    __attribute__((always_inline)) void set(int rank, const _Tp& value) {
        if constexpr (is_scalar<_Tp>) values[rank] = value;
        else __builtin_memcpy(static_cast<void*>(&values[rank]), &value, sizeof value);
    }
};

#if defined(__KERNELKIT_REHEARSE__) && defined(__clang__)
// clang keeps a sum in memory that only feeds itself, and with it the mark of data. So floats count as data here.
template <>
struct PerThread<float> {
    float value;

    __attribute__((always_inline)) float& operator[](int) { return value = rehearsal::unknown<float>(); }
    __attribute__((always_inline)) void set(int, float) {}
};
#endif

template <class _Array, int _Number, bool = _Number <= __KK_MOST_ON_STACK && sizeof(_Array) <= 16 << 10>
struct OnStack {
    __attribute__((always_inline)) static constexpr _Array& or_else(_Array& other) { return other; }
};

template <class _Array, int _Number>
struct OnStack<_Array, _Number, true> {
    _Array array;
    __attribute__((always_inline)) _Array& or_else(_Array&) { return array; }
};

template <class _Tp> struct TypeOf { using type = PerThread<_Tp>; };

}  // namespace __kk
