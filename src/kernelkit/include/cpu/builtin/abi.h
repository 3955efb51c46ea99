// What a compiled kernel and the CPU engine share. Both include this file, so it needs no other header.
#pragma once

namespace __kk {

struct Index {
    unsigned x, y, z;
};

// A suspended flow of control. The compiler keeps every other register on the stack across a switch.
struct Context {
    void* stack;
    void* resume;
    void* frame;
};

// What lanes meet for. Calls of __activemask() are told apart by their place: `active + n` is the n-th.
enum Site : unsigned { warp_barrier, shuffle, vote, match, reduce, active };

struct Warp {
    // Why lanes stopped, one bit each. A lane in none of the three waits at the block's barrier.
    unsigned exited, meeting, yielded;
    unsigned long long requests[32];  // site << 32 | mask
    unsigned long long offered[32];
    // Written when a group is released, so that a lane which runs ahead cannot spoil them.
    unsigned long long values[32];
    unsigned groups[32];
    unsigned ballots[32];
};

struct CountedBarrier {
    unsigned arrived, generation;
};

struct Span {
    unsigned long begin, size;
};

enum class Failure : int { none, address, stack_overflow, trap, assertion, deadlock, finding };

// One operating-system thread's view of the block that it runs.
struct Worker {
    Index block, block_size, grid_size;
    unsigned long blocks_begun;  // tells this block from all earlier ones
    unsigned dynamic_shared_bytes;
    const char* parameters;
    char* dynamic_shared;
    unsigned votes;  // cast at the coming block barrier
    unsigned tally;  // counted at the last one
    bool polling;    // whether the scheduler takes lanes that yield
    CountedBarrier counted_barriers[48];  // CUDA's 16, then those of tiles larger than a warp
    // Set around calls into the C library, which may hold a lock and so must run to their end.
    volatile int in_library;
    void (*fail)(Failure, const char* text, const char* file, int line, Index thread);
    void (*write)(const char* text, unsigned long size);
    // The calling thread's copy of the library's thread-local storage; empty where that cannot be had.
    Span (*storage_around)(const void* variable);
};

struct alignas(64) Fiber {
    Context context;
    Fiber* next;  // runs when this one stops; the last of a chain leads to the scheduler
    Warp* warp;
    Worker* worker;
    Index thread;
    unsigned lane, rank;
};

using PrepareEntry = void (*)(Worker*);  // once per launch and worker
using LoopEntry = void (*)(Worker*);     // runs a whole block
using FiberEntry = void (*)(Fiber*);     // runs one thread of block after block, and never returns

// Suspends `from` and continues `to`. Returns `from`, once something has switched back to it.
// A fresh context starts as a function whose first argument is that context.
__attribute__((always_inline)) inline Context* transfer(Context* from, Context* to) {
#if defined(__x86_64__)
    __asm__ __volatile__(
        "leaq 1f(%%rip), %%rax\n\t"
        "movq %%rsp, (%%rsi)\n\t"
        "movq %%rax, 8(%%rsi)\n\t"
        "movq %%rbp, 16(%%rsi)\n\t"
        "movq (%%rdi), %%rsp\n\t"
        "movq 16(%%rdi), %%rbp\n\t"
        "jmpq *8(%%rdi)\n"
        "1:"
        : "+S"(from), "+D"(to)
        :
        : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0", "xmm1",
          "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13",
          "xmm14", "xmm15",
#ifdef __AVX512F__
          "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25", "xmm26",
          "xmm27", "xmm28", "xmm29", "xmm30", "xmm31", "k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7",
#endif
#ifdef __APX_F__
          "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26", "r27", "r28", "r29",
          "r30", "r31",
#endif
          "cc", "memory");
    return to;
#elif defined(__aarch64__)
    register Context* target __asm__("x0") = to;
    register Context* source __asm__("x1") = from;
    __asm__ __volatile__(
        "adr x17, 1f\n\t"
        "mov x2, sp\n\t"
        "stp x2, x17, [x1]\n\t"
        "str x29, [x1, #16]\n\t"
        "ldp x2, x17, [x0]\n\t"
        "ldr x29, [x0, #16]\n\t"
        "mov sp, x2\n\t"
        "br x17\n"
        "1: hint #36"  // a landing pad where branch targets are enforced, else nothing
        : "+r"(source), "+r"(target)
        :
        : "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16",
          "x17",
#ifndef __APPLE__
          "x18",
#endif
          "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x30", "v0", "v1", "v2", "v3",
          "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18",
          "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31",
#ifdef __ARM_FEATURE_SVE
          "p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7", "p8", "p9", "p10", "p11", "p12", "p13", "p14", "p15",
#endif
          "cc", "memory");
    return target;
#else
#error "kernelkit's CPU engine runs on x86-64 and arm64"
#endif
}

}  // namespace __kk
