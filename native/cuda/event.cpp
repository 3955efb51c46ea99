#include "cuda/event.h"

#include <map>

#include "gil.h"

namespace kk::cuda {
namespace {

constexpr std::size_t most_spares = 1 << 16;
constexpr unsigned blocking_sync = 1;

std::vector<Handle>& spares_of(Handle context, bool sleeps) {
    static auto& all = *new std::map<std::pair<Handle, bool>, std::vector<Handle>>;
    return all[{context, sleeps}];
}

}  // namespace

CudaEvent::CudaEvent(nb::object queue, bool sleeps)
    : queue_object_(queue), queue_(nb::cast<CudaQueue&>(queue)), spares_(spares_of(queue_.context(), sleeps)) {
    const CurrentContext current = queue_.enter();
    if (spares_.empty()) {
        refusal_ = driver.cuEventCreate(&handle_, sleeps ? blocking_sync : 0);
    } else {
        handle_ = spares_.back();
        spares_.pop_back();
    }
    if (!refusal_) refusal_ = without_gil([&] { return driver.cuEventRecord(handle_, queue_.stream()); });
}

CudaEvent::~CudaEvent() {
    if (refusal_) return;
    if (spares_.size() < most_spares) spares_.push_back(handle_);
    else if (!driver.forked) driver.cuEventDestroy_v2(handle_);
}

bool CudaEvent::has_ended() {
    const CurrentContext current = queue_.enter();
    const RelaxedCapture relaxed;
    return refusal_ || driver.cuEventQuery(handle_) != not_ready;
}

void CudaEvent::synchronize() {
    const CurrentContext current = queue_.enter();
    const Status status = without_gil([&] {
        const RelaxedCapture relaxed;
        return refusal_ ? refusal_ : driver.cuEventSynchronize(handle_);
    });
    queue_.check(status, "waiting for the device");
}

double CudaEvent::since(const CudaEvent& earlier) {
    const CurrentContext current = queue_.enter();
    float milliseconds = 0;
    queue_.check((RelaxedCapture(), driver.cuEventElapsedTime(&milliseconds, earlier.handle_, handle_)), "timing");
    return milliseconds * 1e-3;
}

void CudaEvent::hold_back(CudaQueue& queue) {
    const CurrentContext current = queue.enter();
    queue.check(refusal_ ? refusal_ : driver.cuStreamWaitEvent(queue.stream(), handle_, 0), "ordering two streams");
}

}  // namespace kk::cuda
