// One sanitized launch: the memory that its kernel may use, and what its workers have in common.
#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include "sanitizer/finding.h"
#include "sanitizer/order.h"
#include "sanitizer/shadow.h"

namespace kk::sanitizer {

class Checker;

struct Range {
    Address begin = 0, size = 0;

    bool holds(Address address, Address bytes) const { return bytes <= size && address - begin <= size - bytes; }
    Address distance(Address address) const;
};

// An argument or a variable: runs of bytes, repeated along axes. Each stride, from the greatest on, spans the rest.
struct Array {
    Address begin, run_bytes;
    std::vector<std::pair<Address, Address>> axes;  // extent and stride
    bool is_writable;
    unsigned granule;
    bool is_variable;
    GlobalShadow* shadow = nullptr;  // null where nothing writes, so nothing can race

    Range span() const;
    Range run_near(Address address) const;
};

// Memory of which each worker has a copy.
struct Storage {
    std::string name;  // empty for the engine's own variables
    Address bytes;
    std::optional<Address> offset;  // in dynamic shared memory; the rest are located by the kernel's library
};

// Two more builds of the kernel, or nulls: its rehearsal, and the one without hooks.
struct Rehearsal {
    __kk::PrepareEntry prepare, prepare_unchecked;
    __kk::LoopEntry entry, unchecked;
    void (*swap_tallies)(Tally*, Address count);
    Address subscripts;
};

struct Setting {
    std::vector<Array> arrays;
    std::vector<Storage> storage;
    void (*locate)(Address* addresses);
    Address parameter_bytes;
    bool has_fences;
    // The kernel may get addresses that no argument tells of. Only one near known memory is a fault then.
    bool has_unknown_memory;
    Rehearsal rehearsal{};
};

class Inspection {
public:
    explicit Inspection(Setting setting);
    ~Inspection();

    // Null once there are too many workers.
    Checker* add_checker(Watch& watch, __kk::Worker& worker, bool has_warp_operations);
    const Checker& checker_of(Mark mark) const { return *checkers_[worker_of(mark)]; }

    unsigned number_site(Address pc);
    Address pc_of(Mark mark) const { return pcs_[site_of(mark)]; }
    std::size_t shadow_bytes() const;

    Setting setting;
    Releases releases;
    Finding finding;
    std::atomic<std::uint64_t> replayed_blocks{0};
    // Of the launch, once it runs.
    __kk::Index grid{}, block{};
    const std::atomic<bool>* is_cancelled = nullptr;

private:
    std::deque<GlobalShadow> shadows_;
    std::mutex mutex_;
    std::array<std::unique_ptr<Checker>, most_workers> checkers_;
    unsigned checker_count_ = 0;
    std::vector<Address> pcs_{0};
    std::unordered_map<Address, unsigned> sites_;
};

}  // namespace kk::sanitizer
