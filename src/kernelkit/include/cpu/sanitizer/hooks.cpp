// Linked into a sanitized kernel, which is compiled with the instrumentation of the thread sanitizer and of the
// bounds and alignment checks, but with none of their runtimes.

#include "../builtin/unchecked_hooks.h"
#include "cells.h"

using namespace __kk::sanitizer;

#define CALLER reinterpret_cast<Address>(__builtin_return_address(0))

namespace {

template <Kind kind, class... Place>
__KK_HOOK_INLINE bool record(Watch* self, const Site& site, Place&&... place) {
    const Mark mark = self->clock.now() | site.mark | as_stored(kind);
    if (kind != read && kind != peek && self->is_unsettled) return false;
    if constexpr (kind == write) return overwrite(self->clock, place..., mark);
    else return share(self->clock, place..., mark, as_stored(kind));
}

// Kept apart, so that the usual paths need no frame. `step` counts accesses from the site's beginning.
template <Kind kind>
__attribute__((noinline)) void check_cells(Address address, Site& site, Address size, Address step, Address pc) {
    Watch* const self = watch();
    for (Address left = site.cells_in_access, cell = site.first_cell + step * left; left; --left, ++cell)
        if (site.memory == Site::shared
                ? !record<kind>(self, site, static_cast<SharedCell*>(site.cells)[cell])
                : !record<kind>(self, site, static_cast<Page*>(site.cells)[cell / page_cells], cell % page_cells))
            return self->access(address, &site, size, kind, pc, self);
}

template <Kind kind>
__KK_HOOK_INLINE void check_global_cell(Watch* self, Site& site, Address address, Address size, Address step,
                                        Address pc) {
    const Address cell = site.first_cell + step;
    Mark* const firsts = load(static_cast<Page*>(site.cells)[cell / page_cells].first);
    if (__builtin_expect(!firsts || (kind != read && self->is_unsettled), 0))
        return self->access(address, &site, size, kind, pc, self);
    const Mark found = load(firsts[cell % page_cells]), mark = self->clock.now() | site.mark | as_stored(kind);
    if (__builtin_expect(!found, 1) || (kind == write && is_same_step(found, mark) && !(found & has_second)))
        put(firsts[cell % page_cells], mark);
    else if (kind_of(found) != as_stored(kind) || !(found & is_crowded))
        check_cells<kind>(address, site, size, step, pc);
}

// Fibers lay out their stacks alike, so what a site knows of one holds for the next.
__KK_HOOK_INLINE Address offset_for_this_thread(Watch* self, Site& site, Address address) {
    if (site.memory == Site::stack) {
        const Address top = self->stack_tops[self->clock.rank >> rank_shift];
        site.begin += top - site.first_cell, site.first_cell = top;
    }
    return address - site.begin;
}

template <Kind kind>
__KK_HOOK_INLINE void check_tracked(Watch* self, Site& site, Address address, Address offset, unsigned size,
                                    Address pc) {
    const Address bits = __builtin_ctz(size);
    // Rotated, so that an address between two steps is out of range too.
    const Address step = offset >> bits | offset << (-bits & 63);
    if (step < site.simple_count) {
        SharedCell& cell = static_cast<SharedCell*>(site.cells)[step];
        if (kind != write && cell.second >= self->clock.crowded && kind_of(cell.second) == as_stored(kind)) return;
        if (record<kind>(self, site, cell)) return;
    } else if (__builtin_expect(step < site.count, 1)) {
        if (__builtin_expect(site.cells_in_access > 1, size > 8))
            return check_cells<kind>(address, site, size, step, pc);
        return check_global_cell<kind>(self, site, address, size, step, pc);
    } else if (offset_for_this_thread(self, site, address) < site.untracked) {
        return;
    }
    self->access(address, &site, size, kind, pc, self);
}

template <Kind kind>
__KK_HOOK_INLINE void check(Address address, unsigned size, Address pc) {
    Watch* const self = watch();
    Site& site = site_at(self, pc);
    const Address offset = address - site.begin;
    if (offset >= site.untracked) check_tracked<kind>(self, site, address, offset, size, pc);
}

void ask(Address address, Address size, Kind kind, Address pc) {
    watch()->access(address, &site_at(watch(), pc), size, kind, pc, watch());
}

template <Kind kind>
__attribute__((noinline)) void check_atomic(Address address, unsigned size, Address pc) {
    if (kind == update || kind == compare_and_swap)
        watch()->last_atomics[watch()->clock.rank >> rank_shift] = {address, watch()->clock.now() | update};
    // With fences about, it may order other accesses.
    if (watch()->has_fences) ask(address, size, kind, pc);
    else check<kind>(address, size, pc);
}

void check_range(const void* address, Address size, Kind kind, Address pc) {
    if (size) ask(reinterpret_cast<Address>(address), size, kind, pc);
}

// For an instruction whose accesses all have one size and kind.
template <Kind kind>
__KK_HOOK_INLINE void check_fixed_range(const void* place, Address size, Address pc) {
    Site& site = site_at(watch(), pc);
    const Address address = reinterpret_cast<Address>(place), offset = offset_for_this_thread(watch(), site, address);
    if (offset < site.untracked) return;
    // The checker gives a site cells only for sizes that are powers of two.
    if (site.simple_count || site.count) check_tracked<kind>(watch(), site, address, offset, size, pc);
    else check_range(place, size, kind, pc);
}

// For a call whose sizes vary.
__KK_HOOK_INLINE bool is_untracked(const void* address, Address size, Address pc) {
    Site& site = site_at(watch(), pc);
    const Address offset = offset_for_this_thread(watch(), site, reinterpret_cast<Address>(address));
    return offset < site.untracked && size <= site.untracked - offset;
}

// Most copies are of structs on the stack. The site remembers the range of the last write, which can be read too.
void* checked_move(void* to, const void* from, Address size, Address pc) {
    if (!is_untracked(from, size, pc) || !is_untracked(to, size, pc)) {
        check_range(from, size, read, pc);
        check_range(to, size, write, pc);
    }
    return __builtin_memmove(to, from, size);
}

// The compilers' own records.
struct Type {
    unsigned short kind, is_signed : 1, log_bits : 15;
    char name[1];
};

struct Location {
    const char* file;
    unsigned line, column;
};

struct BadIndex {
    Location location;
    const Type *array, *index;
};

struct Misaligned {
    Location location;
    const Type* type;
    unsigned char log_alignment;
};

}  // namespace

extern "C" {

void __kk_before_volatile();

// Takes the place of the others in code that runs outside a launch.
void __kk_unwatched() {}

void __kk_event(Event event, Address first, Address second, const char* text) {
    watch()->event(watch(), event, first, second, text, CALLER);
}

void __kk_fence(bool reaches_other_blocks) {
    watch()->event(watch(), Event::fence, reaches_other_blocks, 0, nullptr, CALLER);
}

void __kk_atomic(Address address, unsigned size, Kind kind) {
    if (kind == update) check_atomic<update>(address, size, CALLER);
    else if (kind == peek) check_atomic<peek>(address, size, CALLER);
    else if (kind == store) check_atomic<store>(address, size, CALLER);
    else check_atomic<compare_and_swap>(address, size, CALLER);
}

// The first is for a caller that has itself done the beginning of `check`.
#define ACCESS(name, bytes, plain, when_volatile)                                                          \
    void __kk_tracked_##name##bytes(Address address, Site* site, Address offset, Watch* self) {            \
        check_tracked<plain>(self, *site, address, offset, bytes, CALLER);                                 \
    }                                                                                                      \
    void __tsan_##name##bytes(Address address) { check<plain>(address, bytes, CALLER); }                   \
    void __tsan_unaligned_##name##bytes(void* address) {                                                   \
        check_fixed_range<plain>(address, bytes, CALLER);                                                  \
    }                                                                                                      \
    void __tsan_volatile_##name##bytes(Address address) {                                                  \
        __kk_before_volatile(), check_atomic<when_volatile>(address, bytes, CALLER);                       \
    }                                                                                                      \
    void __tsan_unaligned_volatile_##name##bytes(void* address) {                                          \
        __kk_before_volatile(), check_range(address, bytes, when_volatile, CALLER);                        \
    }
#define ACCESSES(bytes) ACCESS(read, bytes, read, peek) ACCESS(write, bytes, write, store)

ACCESSES(1)
ACCESSES(2)
ACCESSES(4)
ACCESSES(8)
ACCESSES(16)

void __tsan_vptr_read(void** table) { check_range(table, sizeof *table, read, CALLER); }
void __tsan_vptr_update(void** table, void*) { check_range(table, sizeof *table, write, CALLER); }
void __tsan_read_range(void* address, Address size) { check_fixed_range<read>(address, size, CALLER); }
void __tsan_write_range(void* address, Address size) { check_fixed_range<write>(address, size, CALLER); }
void* __tsan_memcpy(void* to, const void* from, Address size) { return checked_move(to, from, size, CALLER); }
void* __tsan_memmove(void* to, const void* from, Address size) { return checked_move(to, from, size, CALLER); }

void* __tsan_memset(void* to, int byte, Address size) {
    if (!is_untracked(to, size, CALLER)) check_range(to, size, write, CALLER);
    return __builtin_memset(to, byte, size);
}

void __ubsan_handle_out_of_bounds(const BadIndex* fault, Address index) {
    const unsigned spare = 64 - (1u << (fault->index->log_bits < 6 ? fault->index->log_bits : 6));
    if (fault->index->is_signed) index = static_cast<long>(index << spare) >> spare;
    watch()->event(watch(), Event::bad_index, index, fault->index->is_signed, fault->array->name, CALLER);
}

void __ubsan_handle_type_mismatch_v1(const Misaligned* fault, Address address) {
    watch()->event(watch(), Event::misaligned, address, 1ul << fault->log_alignment, fault->type->name, CALLER);
}
}
