// Who a thread is, where its shared memory lies, and how it lets others run.
#pragma once

// Leaves a symbol in the assembly. Which marks a kernel can reach decides how it is run.
#define __KK_MARK(name) __asm__ __volatile__(".set __kk_mark_" #name ", 1")

// Kernels get these as parameters. The variables serve device functions, and when none reads them the
// compiler drops the stores, which is why they are static and stored field by field.
static __thread uint3 threadIdx = {}, blockIdx = {};
static __thread dim3 blockDim = {1, 1, 1}, gridDim = {1, 1, 1};
static constexpr int warpSize = 32;

namespace __kk {

#define __KK_INLINE __attribute__((always_inline)) static inline

// Not thread_local, whose first use may run the initialisers of the user's variables too early.
static __thread Worker* worker;
static __thread Fiber* fiber;
static __thread Span static_shared = {};
static __thread unsigned polls;

// A kernel's hidden first parameter.
struct Place {
    uint3 thread, block;
    dim3 block_size, grid_size;
};

// No function: the sanitizer's check of a reference would keep the stores that nothing reads.
#define __KK_COPY_INDEX(to, from) (to.x = from.x, to.y = from.y, to.z = from.z)

__KK_INLINE Fiber* switch_to_next(Fiber* self) {
    return reinterpret_cast<Fiber*>(transfer(&self->context, &self->next->context));
}

// Stops this thread until the scheduler chains it again.
__KK_INLINE Fiber* suspend() {
    Fiber* self = switch_to_next(fiber);
    __KK_NOTE_TURN(self->rank);
    __KK_COPY_INDEX(threadIdx, self->thread);
    return fiber = self;
}

__attribute__((noinline, unused)) static void yield() {
    fiber->warp->yielded |= 1u << fiber->lane;
    suspend();
}

__KK_INLINE void yield_while_waiting() {
    __KK_MARK(polling);
    yield();
}

// The result of an atomic operation, which a thread may be spinning on. The mark goes when the result does,
// so a kernel that only counts still runs as a plain loop.
template <class _Bits>
__KK_INLINE _Bits polled(_Bits bits) {
    if (__builtin_expect(worker->polling, 0) && ++polls % 16 == 0) yield();
    __asm__(".set __kk_mark_polling, 1" : "+r"(bits));
    return bits;
}

template <class _Reference>
static _Reference dynamic_shared() {
    return reinterpret_cast<_Reference>(*worker->dynamic_shared);
}

__KK_INLINE bool is_shared(const volatile void* pointer) {
    const auto address = reinterpret_cast<unsigned long>(pointer);
    return address - static_shared.begin < static_shared.size ||
           address - reinterpret_cast<unsigned long>(worker->dynamic_shared) < worker->dynamic_shared_bytes;
}

[[noreturn]] __KK_INLINE void fail(Failure failure, const char* text, const char* file, int line) {
    worker->fail(failure, text, file, line, {threadIdx.x, threadIdx.y, threadIdx.z});
    __builtin_trap();
}

}  // namespace __kk

__KK_INLINE unsigned __isShared(const void* __pointer) { return __kk::is_shared(__pointer); }

__KK_INLINE void __nanosleep(unsigned) { __kk::yield_while_waiting(); }

[[noreturn]] __KK_INLINE void __trap(const char* __file = __builtin_FILE(), int __line = __builtin_LINE()) {
    __kk::fail(__kk::Failure::trap, "", __file, __line);
}

[[noreturn]] __KK_INLINE void __brkpt(const char* __file = __builtin_FILE(), int __line = __builtin_LINE()) {
    __trap(__file, __line);
}
