// Checks what one worker does in one launch, wherever the kernel's hooks cannot decide alone.
#pragma once

#include "sanitizer/barriers.h"
#include "sanitizer/journal.h"
#include "sanitizer/memory_map.h"
#include "sanitizer/replay.h"

namespace kk::sanitizer {

// On a finding, the methods that run on the kernel's stacks leave through `Worker::fail`.
class Checker {
public:
    Checker(Inspection& inspection, unsigned number, Watch& watch, __kk::Worker& worker, bool has_warp_operations);

    // On the thread's own stack.
    void start(Range stacks, std::vector<Range> engine);
    void finish();
    // What the kernel's stop comes down to: a finding, or none if the engine's own words for it stand.
    Finding& conclude();

    // True if the block has been dealt with, and else it is to run with its hooks.
    bool start_block();
    void end_block();
    void pass_barrier();
    void meet(unsigned warp, unsigned lanes, bool are_all, bool is_barrier);
    void report_stuck(unsigned rank);

    unsigned rank() const { return rank_of(watch_.clock.now()); }
    const Order& order() const { return order_; }
    const Replayer& replayer() const { return replayer_; }

private:
    struct Access {
        Address address, size;
        Kind kind;
        Address pc;
        Mark mark = 0;
    };

    // The part of a write that another thread has written too.
    struct Rivalry {
        Address address, size;
        Mark rival;
    };

    template <class Work>
    void guarded(Work work);
    bool has_found() const { return finding_.problem != Problem::none; }
    void find(Problem problem, const Access& access, Mark other = 0);
    Mark mark_at(Address pc, Site& site);
    Mark mark_at(Address pc) { return mark_at(pc, site_at(&watch_, pc)); }

    void on_event(Event event, Address first, Address second, const char* text, Address pc);
    void on_access(Access access, Site& site);
    void check_shared(const Access& access, SharedArray& array);
    void check_global(const Access& access, GlobalShadow& shadow);
    bool follows(const Access& access, Mark mark) const;
    void judge(const Access& access, Verdict verdict, Address address, Address size);
    void remember(const Access& access, const Place& place, Site& site);
    void forget_sites();

    bool has_stored(Mark rival);
    void settle(bool has_store_ended);
    void end_interval();

    Inspection& inspection_;
    Watch& watch_;
    __kk::Worker& worker_;
    Order order_;
    MemoryMap memory_;
    Barriers barriers_;
    Replayer replayer_;
    std::uint64_t replayed_blocks_ = 0;
    std::vector<Site*> sites_;
    std::array<Mark, 1024> meetings_{};  // where each thread last waited for its warp
    Finding finding_;

    // A hook runs before its access, so these are looked at afterwards.
    Access contested_{};
    std::vector<Rivalry> rivalries_;
    Address acquired_ = 0;
    unsigned acquirer_ = 0;

    // A read of unwritten memory is a race if the write only comes late. The block goes on to its next barrier to find
    // out which, and its writes are then taken back.
    Finding doubt_;
    std::uint64_t calls_in_doubt_ = 0;
    Journal journal_;

    // For other workers.
    std::atomic<std::uint64_t> calls_{0};
    std::atomic<bool> is_waiting_{false}, is_unhooked_{false}, is_finished_{false};
};

}  // namespace kk::sanitizer
