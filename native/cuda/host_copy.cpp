#include "cuda/host_copy.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <shared_mutex>
#include <system_error>
#include <thread>
#include <mutex>

namespace kk::cuda {
namespace {

constexpr std::int64_t bytes_worth_a_thread = 2 << 20, most_threads = 6;

// Never destroyed: the driver's thread outlives the destructors of static objects.
std::shared_mutex& running = *new std::shared_mutex;
bool is_shut_down = false;

class Walk {
public:
    Walk(const HostCopy& copy, std::int64_t first, std::int64_t end) : copy_(copy), first_(first), end_(end) {}

    // `reach` is the bytes from `start` to the end of the last run along this axis and the later ones.
    void along(std::size_t axis, std::int64_t start, std::int64_t reach) const {
        if (axis == copy_.axes.size()) return copy_run(start);
        const auto [extent, stride] = copy_.axes[axis];
        reach -= (extent - 1) * stride;
        for (std::int64_t i = std::max<std::int64_t>((first_ - start - reach) / stride, 0); i < extent; ++i) {
            if (start + i * stride >= end_) return;
            along(axis + 1, start + i * stride, reach);
        }
    }

private:
    void copy_run(std::int64_t start) const {
        const std::int64_t from = std::max(start, first_), to = std::min(start + copy_.run, end_);
        if (from >= to) return;
        std::memcpy(reinterpret_cast<char*>(copy_.target + from), reinterpret_cast<char*>(copy_.source + from),
                    to - from);
    }

    const HostCopy& copy_;
    std::int64_t first_, end_;
};

// One core cannot keep up with the bus.
void share_out(const HostCopy& copy) {
    std::int64_t reach = copy.run;
    for (const auto& [extent, stride] : copy.axes) reach += (extent - 1) * stride;
    const std::int64_t size = copy.end - copy.first, cores = std::max(std::thread::hardware_concurrency(), 1u);
    const std::int64_t parts = std::clamp<std::int64_t>(size / bytes_worth_a_thread, 1, std::min(most_threads, cores));
    const auto copy_part = [&](std::int64_t part) {
        Walk(copy, copy.first + size * part / parts, copy.first + size * (part + 1) / parts).along(0, 0, reach);
    };
    std::vector<std::thread> helpers;
    for (std::int64_t part = 1; part < parts; ++part) {
        try {
            helpers.emplace_back(copy_part, part);
        } catch (const std::system_error&) {
            copy_part(part);
        }
    }
    copy_part(0);
    for (std::thread& helper : helpers) helper.join();
}

}  // namespace

void perform_host_copy(void*, int status, void* copy) {
    const std::unique_ptr<HostCopy> own(static_cast<HostCopy*>(copy));
    const std::shared_lock lock(running);
    if (!status && !is_shut_down) share_out(*own);
}

void shut_down_host_copies() {
    const std::unique_lock lock(running);
    is_shut_down = true;
}

}  // namespace kk::cuda
