// The Python objects that a stream's unfinished work uses. One event stands for a whole batch of launches.
#pragma once

#include <deque>
#include <vector>

#include "cuda/driver.h"
#include "held.h"

namespace kk::cuda {

// Call its methods with the GIL held and the stream's context current.
class Holdings {
public:
    explicit Holdings(Handle stream) : stream_(stream) {}

    void hold(PyObject* object, std::int64_t bytes) { held_.hold(object, bytes, batch_), open_ = true; }
    bool batch_is_full() const { return held_.has_grown(); }
    bool batch_is_open() const { return open_; }
    bool empty() const { return held_.empty(); }

    // Ends the batch with an event. Fails, harmlessly, while the stream is being captured.
    Status close_batch();
    // Ends the batch with no event of its own: it finishes with the one before.
    void abandon_batch();
    // The event that ended the latest batch, or null if that has finished.
    Handle latest_event() const;
    void release_finished();
    // Waits for old batches while the arrays that nobody else wants exceed `limit`.
    void limit_orphans(std::int64_t limit);
    void destroy_events();

private:
    struct Batch {
        Handle event;
        std::uint64_t number;
    };

    Handle stream_;
    Held held_;
    std::deque<Batch> closed_;
    std::vector<Handle> spare_events_;
    std::uint64_t batch_ = 0;
    bool open_ = false;
};

bool is_capturing(Handle stream);

}  // namespace kk::cuda
