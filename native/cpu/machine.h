// The few things that differ between x86-64 and arm64, and between Linux and macOS.
#pragma once

#include <signal.h>
#include <sys/ucontext.h>

#include <cstdint>

#include "cpu/builtin/abi.h"

namespace kk::cpu {

// The stack pointer that a function expects on entry, at the top of a fresh stack.
inline void* entry_stack(char* top) {
#ifdef __x86_64__
    return top - 8;  // where a call would have left its return address
#else
    return top;
#endif
}

template <class Argument>
__kk::Context fresh_context(char* top, void (*function)(Argument*)) {
    return {entry_stack(top), reinterpret_cast<void*>(function), nullptr};
}

// The registers of the code that a signal interrupted.
class Interrupted {
public:
    explicit Interrupted(void* context) : machine_(static_cast<ucontext_t*>(context)->uc_mcontext) {}

#if defined(__APPLE__) && defined(__x86_64__)
    auto& pc() { return machine_->__ss.__rip; }
    auto& sp() { return machine_->__ss.__rsp; }
    auto& quotient() { return machine_->__ss.__rax; }
#elif defined(__APPLE__)
    auto& pc() { return machine_->__ss.__pc; }
    auto& sp() { return machine_->__ss.__sp; }
#elif defined(__x86_64__)
    auto& pc() { return machine_.gregs[REG_RIP]; }
    auto& sp() { return machine_.gregs[REG_RSP]; }
    auto& quotient() { return machine_.gregs[REG_RAX]; }
#else
    auto& pc() { return machine_.pc; }
    auto& sp() { return machine_.sp; }
#endif

    // Steps over a trapping integer division, leaving all ones in the quotient as a GPU does.
    bool skip_division() {
#ifdef __x86_64__
        auto* code = reinterpret_cast<const unsigned char*>(pc());
        while (*code == 0x66 || *code == 0x67 || *code == 0x64 || *code == 0x65 || *code == 0x2e ||
               *code == 0x3e || (*code & 0xf0) == 0x40)
            ++code;
        if ((code[0] & 0xfe) != 0xf6 || (code[1] & 0x30) != 0x30) return false;
        const int mode = code[1] >> 6, operand = code[1] & 7;
        code += 2;
        const int base = mode != 3 && operand == 4 ? *code++ & 7 : operand;
        code += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
        pc() = reinterpret_cast<std::uintptr_t>(code);
        quotient() = -1;
        return true;
#else
        return false;  // arm64 divides by zero without a trap
#endif
    }

private:
    decltype(ucontext_t::uc_mcontext)& machine_;
};

// Round to nearest, keep subnormals and trap on nothing, for as long as this object lives.
class StandardFloatMode {
public:
    StandardFloatMode() : saved_(read()) { enter(); }
    ~StandardFloatMode() { leave(); }
    void enter() const { change(standard); }
    void leave() const { change(saved_); }

private:
#ifdef __x86_64__
    using Mode = std::uint32_t;
    static constexpr Mode standard = 0x1f80, status_bits = 0x3f;
    static Mode read() { return __builtin_ia32_stmxcsr(); }
    static void write(Mode mode) { __builtin_ia32_ldmxcsr(mode); }
#else
    using Mode = std::uint64_t;
    static constexpr Mode standard = 0, status_bits = 0;
    static Mode read() {
        Mode mode;
        asm volatile("mrs %0, fpcr" : "=r"(mode));
        return mode;
    }
    static void write(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif
    static void change(Mode mode) {
        if ((read() ^ mode) & ~status_bits) write(mode);
    }
    Mode saved_;
};

}  // namespace kk::cpu
