#include "sanitizer/arena.h"

#include <sys/mman.h>

namespace kk::sanitizer {

Arena::~Arena() {
    if (base_) munmap(base_, arena_bytes);
}

bool Arena::reserve() {
    void* memory = mmap(nullptr, 2 * arena_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return false;
    const Address lead = -reinterpret_cast<Address>(memory) % arena_bytes;
    char* const base = static_cast<char*>(memory) + lead;
    if (lead) munmap(memory, lead);
    munmap(base + arena_bytes, arena_bytes - lead);
    if (mprotect(base, sites_offset + sites_bytes, PROT_READ | PROT_WRITE)) return munmap(base, arena_bytes), false;
    base_ = base;
    return true;
}

}  // namespace kk::sanitizer
