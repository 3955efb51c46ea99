#include "cpu/stacks.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

namespace kk::cpu {
namespace {

constexpr std::size_t guard_bytes = 64 << 10;
// One extra page makes the distance between stacks odd, which spreads them over the TLB's sets.
const std::size_t slot_bytes = guard_bytes + Stacks::usable_bytes + sysconf(_SC_PAGESIZE);

// A stack and its guard are two mappings, and Linux allows a process 65,530 by default.
constexpr unsigned budget = 16384;
std::atomic<unsigned> reserved{0};

constexpr int unbacked = MAP_PRIVATE | MAP_ANON | MAP_NORESERVE;

}  // namespace

bool Stacks::reserve(unsigned count, bool optional) {
    if (count <= count_) return true;
    release();
    if (optional && reserved + count > budget) return false;
    void* memory = place_ ? place_ : mmap(nullptr, count * slot_bytes, PROT_NONE, unbacked, -1, 0);
    if (memory == MAP_FAILED) return false;
    memory_ = static_cast<char*>(memory);
    reserved += count_ = count;
    for (unsigned i = 0; i < count; ++i) {
        if (mprotect(memory_ + i * slot_bytes + guard_bytes, slot_bytes - guard_bytes, PROT_READ | PROT_WRITE)) {
            release();
            return false;
        }
    }
    return true;
}

void Stacks::release() {
    if (memory_ && place_) mmap(memory_, count_ * slot_bytes, PROT_NONE, unbacked | MAP_FIXED, -1, 0);
    else if (memory_) munmap(memory_, count_ * slot_bytes);
    reserved -= count_;
    memory_ = nullptr;
    count_ = 0;
}

char* Stacks::top(unsigned index) const {
    // Staggered, or every fiber's frame would compete for the same few cache sets.
    // The sanitizer's frames are aligned to 128 bytes, and must lie alike on all stacks.
    return memory_ + (index + 1) * slot_bytes - index * (place_ ? 384 : 192) % 4096;
}

int Stacks::index_of(std::uintptr_t address) const {
    const std::size_t index = (address - reinterpret_cast<std::uintptr_t>(memory_)) / slot_bytes;
    return index < count_ ? static_cast<int>(index) : -1;
}

bool Stacks::is_guard(std::uintptr_t address) const {
    return index_of(address) >= 0 && (address - reinterpret_cast<std::uintptr_t>(memory_)) % slot_bytes < guard_bytes;
}

}  // namespace kk::cpu
