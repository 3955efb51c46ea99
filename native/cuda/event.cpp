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

PooledEvent::PooledEvent(CudaQueue& queue, bool sleeps) : spares_(spares_of(queue.context(), sleeps)) {
    if (spares_.empty()) {
        const CurrentContext current = queue.enter();
        refusal = driver.cuEventCreate(&handle, sleeps ? blocking_sync : 0);
    } else {
        handle = spares_.back();
        spares_.pop_back();
    }
}

PooledEvent::~PooledEvent() {
    if (refusal) return;
    if (spares_.size() < most_spares) spares_.push_back(handle);
    else if (!driver.forked) driver.cuEventDestroy_v2(handle);
}

CudaEvent::CudaEvent(nb::object queue, bool sleeps)
    : queue_object_(queue), queue_(nb::cast<CudaQueue&>(queue)), event_(queue_, sleeps) {
    const CurrentContext current = queue_.enter();
    without_gil([&] { return event_.record(queue_.stream()); });
}

bool CudaEvent::has_ended() {
    const CurrentContext current = queue_.enter();
    const RelaxedCapture relaxed;
    return event_.refusal || driver.cuEventQuery(event_.handle) != not_ready;
}

void CudaEvent::synchronize() {
    const CurrentContext current = queue_.enter();
    const Status status = without_gil([&] {
        const RelaxedCapture relaxed;
        return event_.refusal ? event_.refusal : driver.cuEventSynchronize(event_.handle);
    });
    queue_.check(status, "waiting for the device");
}

double CudaEvent::since(const CudaEvent& earlier) {
    const CurrentContext current = queue_.enter();
    float milliseconds = 0;
    queue_.check((RelaxedCapture(), driver.cuEventElapsedTime(&milliseconds, earlier.event_.handle, event_.handle)),
                 "timing");
    return milliseconds * 1e-3;
}

void CudaEvent::hold_back(CudaQueue& queue) {
    const CurrentContext current = queue.enter();
    queue.check(event_.refusal ? event_.refusal : driver.cuStreamWaitEvent(queue.stream(), event_.handle, 0),
                "ordering two streams");
}

}  // namespace kk::cuda
