#include "cuda/holdings.h"

#include "gil.h"

namespace kk::cuda {
namespace {

constexpr unsigned no_timing = 2;
constexpr Status capture_unsupported = 900, capture_implicit = 906;

}  // namespace

bool is_capturing(Handle stream) {
    int status = 0;
    return driver.cuStreamIsCapturing(stream, &status) == capture_implicit || status != 0;
}

Status Holdings::close_batch() {
    held_.restart_count();
    if (is_capturing(stream_)) return capture_unsupported;
    const RelaxedCapture relaxed;
    Handle event = nullptr;
    Status status = 0;
    if (spare_events_.empty()) {
        status = driver.cuEventCreate(&event, no_timing);
    } else {
        event = spare_events_.back();
        spare_events_.pop_back();
    }
    if (!status) status = driver.cuEventRecord(event, stream_);
    // After an error the device runs nothing more, so the batch still ends, and counts as finished.
    closed_.push_back({event, batch_++});
    open_ = false;
    return status;
}

void Holdings::abandon_batch() {
    closed_.push_back({nullptr, batch_++});
    open_ = false;
}

Handle Holdings::latest_event() const {
    for (auto batch = closed_.rbegin(); batch != closed_.rend(); ++batch)
        if (batch->event) return batch->event;
    return nullptr;
}

void Holdings::release_finished() {
    std::uint64_t finished = 0;
    {
        const RelaxedCapture relaxed;
        for (; !closed_.empty(); closed_.pop_front()) {
            const Batch batch = closed_.front();
            if (batch.event && driver.cuEventQuery(batch.event) == not_ready) break;
            if (batch.event) spare_events_.push_back(batch.event);
            finished = batch.number + 1;
        }
    }
    if (finished) held_.release_before(finished);
}

void Holdings::limit_orphans(std::int64_t limit) {
    // The newest batch is never waited for, so the device always has work queued.
    while (closed_.size() > 1 && held_.has_more_orphans_than(limit)) {
        const Handle oldest = closed_.front().event;
        without_gil([&] {
            const RelaxedCapture relaxed;
            return driver.cuEventSynchronize(oldest);
        });
        release_finished();
    }
}

void Holdings::destroy_events() {
    for (const Batch& batch : closed_) spare_events_.push_back(batch.event);
    for (Handle event : spare_events_)
        if (event) driver.cuEventDestroy_v2(event);
}

}  // namespace kk::cuda
