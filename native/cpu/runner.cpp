#include "cpu/runner.h"

#ifdef __linux__
#include <link.h>
#endif

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <utility>

#include "cpu/machine.h"
#include "cpu/watchdog.h"

namespace kk::cpu {
namespace {

enum OwnStack : unsigned { engine_stack, shared_memory, signal_stack, own_stack_count };
constexpr std::size_t most_shared_bytes = 228 << 10, signal_stack_bytes = 128 << 10;

// A key, since the first use of a thread_local may allocate, which a signal handler must not.
const pthread_key_t runner_key = [] {
    pthread_key_t key;
    pthread_key_create(&key, [](void* runner) { delete static_cast<Runner*>(runner); });
    return key;
}();

// A child inherits the loader's lock as it is, so a fork waits for our lookups to end.
std::mutex lookup;
[[maybe_unused]] const int fork_hook =
    pthread_atfork([] { lookup.lock(); }, [] { lookup.unlock(); }, [] { lookup.unlock(); });

__kk::Span storage_around([[maybe_unused]] const void* variable) {
#ifdef __linux__
    __kk::Span span{reinterpret_cast<std::uintptr_t>(variable), 0};
    const auto examine = [](dl_phdr_info* library, std::size_t, void* data) {
        auto& span = *static_cast<__kk::Span*>(data);
        const auto begin = reinterpret_cast<std::uintptr_t>(library->dlpi_tls_data);
        for (const auto* header = library->dlpi_phdr; header < library->dlpi_phdr + library->dlpi_phnum; ++header)
            if (header->p_type == PT_TLS && span.begin - begin < header->p_memsz) span = {begin, header->p_memsz};
        return int{span.size != 0};
    };
    const std::lock_guard lock(lookup);
    dl_iterate_phdr(examine, &span);
    return span;
#else
    return {};
#endif
}

}  // namespace

Runner::Runner() {
    worker_.fail = fail;
    worker_.write = write;
    worker_.storage_around = storage_around;
    watch(this);
}

Runner::~Runner() {
    unwatch(this);
    stack_t stack{};
    stack.ss_flags = SS_DISABLE;
    if (owns_signal_stack_) sigaltstack(&stack, nullptr);
}

Runner* Runner::current() { return static_cast<Runner*>(pthread_getspecific(runner_key)); }

Runner& Runner::for_this_thread() {
    Runner* runner = current();
    if (!runner) pthread_setspecific(runner_key, runner = new Runner);
    return *runner;
}

bool Runner::begin(Job& job, bool helper) {
    if (!worker_.dynamic_shared) {
        if (!own_stacks_.reserve(own_stack_count, false)) return false;
        const auto shared = reinterpret_cast<std::uintptr_t>(own_stacks_.top(shared_memory) - most_shared_bytes);
        worker_.dynamic_shared = reinterpret_cast<char*>(shared & ~std::uintptr_t{1023});
        // A handler for a stack overflow needs a stack; one that the application set up serves as well.
        stack_t stack{};
        sigaltstack(nullptr, &stack);
        if (stack.ss_flags & SS_DISABLE) {
            stack = {};
            stack.ss_sp = own_stacks_.top(signal_stack) - signal_stack_bytes;
            stack.ss_size = signal_stack_bytes;
            owns_signal_stack_ = sigaltstack(&stack, nullptr) == 0;
        }
    }
    worker_.block_size = job.block;
    worker_.grid_size = job.grid;
    worker_.dynamic_shared_bytes = job.shared_bytes;
    worker_.parameters = job.parameters;
    worker_.polling = job.kernel.mode == Mode::polling;
    worker_.in_library = 0;
    if (job.kernel.inspection && !move_to_arena()) return false;
    if (job.kernel.mode != Mode::loop) {
        if (!scheduler_.reserve(job.threads_per_block, helper)) return false;
        scheduler_.start(reinterpret_cast<__kk::FiberEntry>(job.kernel.entry), job.kernel.mode == Mode::barriers);
    }
    job.kernel.prepare(&worker_);
    if (job.kernel.inspection && !start_checker(job)) return false;
    engine_ = fresh_context(checker_ ? arena_engine_stack_.top(0) : own_stacks_.top(engine_stack), run_blocks);
    job_ = &job;
    return true;
}

bool Runner::move_to_arena() {
    if (!arena_.is_reserved()) {
        if (!arena_.reserve()) return false;
        arena_engine_stack_.move_to(arena_.stacks());
        scheduler_.move_stacks_to(arena_.stacks() + (1 << 20));
    }
    return arena_engine_stack_.reserve(1, false);
}

bool Runner::start_checker(Job& job) try {
    const bool has_warp_operations = job.kernel.mode == Mode::warps || job.kernel.mode == Mode::polling;
    sanitizer::Checker* checker = job.kernel.inspection->add_checker(arena_.watch(), worker_, has_warp_operations);
    if (!checker) return false;
    std::vector<sanitizer::Range> engine;
    for (const __kk::Span& span : scheduler_.memory()) engine.push_back({span.begin, span.size});
    sanitizer::Address* const tops = arena_.watch().stack_tops;
    for (unsigned rank = 0; rank < job.threads_per_block; ++rank)
        tops[rank] = reinterpret_cast<std::uintptr_t>(job.kernel.mode == Mode::loop ? arena_engine_stack_.top(0)
                                                                                    : scheduler_.stacks().top(rank));
    // Only those in use: a far overrun could land anywhere in the arena.
    const auto lowest = reinterpret_cast<std::uintptr_t>(arena_.stacks());
    checker->start({lowest, tops[job.threads_per_block - 1] - lowest}, std::move(engine));
    checker_ = checker;
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

__attribute__((noinline)) bool Runner::resume() {
    __kk::transfer(&host_, &engine_);
    return paused_;
}

void Runner::end() {
    if (checker_) std::exchange(checker_, nullptr)->finish();
    job_ = nullptr;
}

void Runner::run_blocks(__kk::Context*) {
    Runner& self = *current();
    Job& job = *self.job_;
    self.in_kernel_ = true;
    for (std::uint64_t first = job.next_block; first < job.blocks && !job.cancelled;) {
        // Shrinking shares balance the load. Blocks that may wait for each other are handed out singly.
        const std::uint64_t count =
            job.kernel.mode == Mode::polling ? 1 : std::max<std::uint64_t>((job.blocks - first) / (4 * job.workers), 1);
        if (!job.next_block.compare_exchange_weak(first, first + count)) continue;
        self.run_range(first, count);
        first += count;
        const bool could_share = !job.shared && job.workers > 1 && first + 4 < job.blocks;
        if (could_share && Clock::now() - job.started > job.time_alone()) self.pause();
    }
    stop();
}

void Runner::run_block() {
    if (job_->kernel.mode == Mode::loop) {
        reinterpret_cast<__kk::LoopEntry>(job_->kernel.entry)(&worker_);
    } else if (const __kk::Fiber* stuck = scheduler_.run_block()) {
        if (checker_) checker_->report_stuck(stuck->rank);
        fail(__kk::Failure::deadlock, "", "", 0, stuck->thread);
    }
}

void Runner::run_range(std::uint64_t first, std::uint64_t count) {
    const Job& job = *job_;
    __kk::Index& block = worker_.block;
    const std::uint64_t row = first / job.grid.x;
    block = {unsigned(first % job.grid.x), unsigned(row % job.grid.y), unsigned(row / job.grid.y)};
    while (count--) {
        ++worker_.blocks_begun;
        if (!checker_) run_block();
        else if (!checker_->start_block()) run_block(), checker_->end_block();
        if (++block.x < job.grid.x) continue;
        block.x = 0;
        if (++block.y == job.grid.y) block.y = 0, ++block.z;
    }
}

__attribute__((noinline)) void Runner::pause() {
    in_kernel_ = false;
    paused_ = true;
    __kk::transfer(&engine_, &host_);
    in_kernel_ = true;
}

void Runner::pause_if_safe() {
    if (in_kernel_ && !worker_.in_library) pause();
}

void Runner::stop() {
    Runner& self = *current();
    self.in_kernel_ = false;
    self.paused_ = false;
    __kk::transfer(&self.engine_, &self.host_);
    __builtin_trap();
}

void Runner::record(Fault fault) {
    in_kernel_ = false;
    fault.block = worker_.block;
    const bool is_first = !job_->faulted.exchange(true);
    job_->cancelled = true;
    if (checker_) {
        sanitizer::Finding& finding = checker_->conclude();
        const unsigned rank = checker_->rank(), width = job_->block.x, height = job_->block.y;
        fault.thread = {rank % width, rank / width % height, rank / width / height};
        if (finding.problem != sanitizer::Problem::none) fault.failure = __kk::Failure::finding;
        if (is_first) std::swap(job_->kernel.inspection->finding, finding);  // a signal handler must not allocate
    }
    if (is_first) job_->fault = fault;
}

void Runner::fail(__kk::Failure failure, const char* text, const char* file, int line, __kk::Index thread) {
    current()->record({failure, {}, thread, 0, 0, text, file, line});
    stop();
}

void Runner::write(const char* text, unsigned long size) {
    current()->job_->printed = true;
    std::fwrite(text, 1, size, stdout);
}

void Runner::divert_after_fault(int signal, std::uintptr_t address, void* context) {
    Interrupted registers(context);
    Fault fault;
    const auto near_stack_pointer = address - registers.sp() + (128 << 10) < (256 << 10);
    if (signal != SIGSEGV && signal != SIGBUS) fault.failure = __kk::Failure::trap;
    else if (near_stack_pointer && (scheduler_.stacks().is_guard(address) || own_stacks_.is_guard(address) ||
                                    arena_engine_stack_.is_guard(address)))
        fault.failure = __kk::Failure::stack_overflow;
    else fault.failure = __kk::Failure::address;
    fault.pc = registers.pc();
    fault.address = address;
    const int fiber = scheduler_.stacks().index_of(registers.sp());
    if (fiber >= 0) fault.thread = scheduler_.fiber(fiber).thread;
    record(fault);
    // Returning from the handler, rather than jumping out of it, lets the system restore its own state.
    registers.sp() = reinterpret_cast<std::uintptr_t>(entry_stack(own_stacks_.top(engine_stack)));
    registers.pc() = reinterpret_cast<std::uintptr_t>(&stop);
}

}  // namespace kk::cpu
