// What a sanitized kernel's hooks and the checker in the native module share.
#pragma once

namespace __kk::sanitizer {

using Address = unsigned long;

// The first five are stored. A `peek` is an atomic or volatile read, and races with plain writes alone.
enum Kind : unsigned { read = 1, write, update, peek, detailed, store, compare_and_swap };

// Every loop around atomicCAS starts with a plain read, so the two must not count as a race.
constexpr Kind as_stored(Kind kind) { return kind == store ? update : kind == compare_and_swap ? peek : kind; }

// One access. From the top: worker (6 bits), tick (28), rank in the block (10), site (15), flags (2) and kind (3).
// A worker's tick grows with each block, barrier, warp operation and fence, so its marks sort by time.
using Mark = unsigned long long;
constexpr int site_shift = 5, rank_shift = 20, warp_shift = 25, tick_shift = 30, worker_shift = 58;
constexpr Mark kind_bits = 7, rank_bits = Mark{1023} << rank_shift;
// Of a global cell's first mark: there is a second, and that is from another block, so a third would add nothing.
constexpr Mark has_second = 8, is_crowded = 16;

struct Clock {
    Mark rank;         // of the running thread, in its place; the kernel stores it, so it comes first
    Mark tick;         // and the worker
    Mark block_start;  // its block's first tick
    Mark barrier;      // the first tick after the block's latest barrier
    Mark last;         // the greatest mark that this worker could make
    Mark crowded;      // `barrier` if two threads stand for any number, which takes a kernel without warp operations

    Mark now() const { return tick | rank; }
    bool is_in_block(Mark mark) const { return mark - block_start <= last - block_start; }
};

// Most memory is either written by one thread or only read, between two barriers. Two marks can tell that.
struct SharedCell {
    Mark first, second;
};

constexpr unsigned page_cells = 1024;

// Each part is allocated when it is first needed.
struct Page {
    Mark *first, *second;
    void* histories;
    const void* claims;  // which stand for `first` until then
    bool is_locked;
};

// What one instruction of the kernel touched last. While it stays in that range, a hook can decide alone.
struct alignas(64) Site {
    enum Memory : unsigned char { shared, global, stack };

    Address begin;
    Address untracked;  // the bytes from `begin` at which an access may start, in memory without cells
    // In accesses from `begin`. The first is for shared memory with one cell to an access, and the second for the rest.
    Address simple_count, count;
    void* cells;  // SharedCell* at `begin`, or Page* for the whole array
    Address first_cell;  // on a stack: the top of the one that `begin` is in
    Mark mark;  // the site's number, in its place
    unsigned cells_in_access;
    Memory memory;

    void forget() { untracked = simple_count = count = 0; }
};

// Sums over the accesses of one subscript in the source, by one block of a rehearsal. Two blocks whose addresses
// differ by a constant have the same count and weights, and their other sums differ by that multiple of those.
struct Tally {
    Address addresses;
    unsigned count, weights, weighted_addresses, alignment;
    unsigned faults;  // not 0 if an index or an alignment was wrong

    // Of those accesses that cannot write, in a rehearsal that fetches.
    unsigned reads, size, is_fetched;
    Address lowest, highest;
    // Set by the checker: memory that nothing writes. Elsewhere, what is fetched is made up.
    Address window, window_bytes;
};

constexpr unsigned most_subscripts = 256;

enum class Event : unsigned {
    pass_barrier,
    arrive,      // at a barrier; the line
    meet,        // for a warp operation; the mask
    return_early,
    end,
    fence,       // whether it reaches other blocks
    allocate,    // address, size
    release,     // address
    open_array,  // address, size, name
    close_array,
    bad_index,   // index, whether that is signed, the array's type
    misaligned,  // address, alignment, type
};

// One worker's state. It lies at the start of an aligned arena that also holds the worker's stacks, so a hook finds
// it from the stack pointer; a thread-local variable of a loaded library would take a call.
struct Watch {
    Clock clock;
    bool is_unsettled;  // the checker wants to see the next write
    bool has_fences;
    void* checker;
    void (*access)(Address, Site*, Address size, Kind, Address pc, Watch*);
    void (*event)(Watch*, Event, Address, Address, const char*, Address pc);

    struct Atomic {
        Address address;
        Mark mark;
    } last_atomics[1024];  // each thread's latest that reads and writes
    Address stack_tops[1024];
};

constexpr Address arena_bytes = 1ul << 30, sites_offset = 1ul << 20, most_code_bytes = 1ul << 24;
// Between the watch and those lie the sites that _backends/cpu/watched_assembly.py numbers, and reads inline.
static_assert(sizeof(Watch) <= 64 << 10 && sizeof(Site) == 64);
static_assert(__builtin_offsetof(Site, begin) == 0 && __builtin_offsetof(Site, untracked) == 8);
constexpr Address local_margin = 512;
constexpr Address sites_bytes = most_code_bytes / 4 * sizeof(Site);

// On a kernel's stack.
__attribute__((always_inline)) inline Watch* watch() {
    Address stack;
#ifdef __x86_64__
    __asm__("movq %%rsp, %0" : "=r"(stack));
#else
    __asm__("mov %0, sp" : "=r"(stack));
#endif
    return reinterpret_cast<Watch*>(stack & -arena_bytes);
}

// Two calls are at least four bytes apart.
inline Site& site_at(Watch* watch, Address pc) {
    return *reinterpret_cast<Site*>(reinterpret_cast<Address>(watch) + sites_offset +
                                    (pc & (most_code_bytes - 4)) * (sizeof(Site) / 4));
}

}  // namespace __kk::sanitizer
