// The Python objects that a stream's unfinished work uses. One event stands for a whole batch of launches.
#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "cuda/driver.h"

namespace kk::cuda {

// Call its methods with the GIL held and the stream's context current.
class Holdings {
public:
    explicit Holdings(Handle stream) : stream_(stream) {}

    void hold(PyObject* object, std::int64_t bytes);
    bool batch_is_full() const { return new_objects_ >= 512 || new_bytes_ >= (32 << 20); }
    bool batch_is_open() const { return open_; }
    bool empty() const { return held_.empty(); }

    // Ends the batch with an event. Fails, harmlessly, while the stream is being captured.
    Status close_batch();
    // Ends the batch with no event of its own: it finishes with the one before.
    void abandon_batch();
    // The event that ended the latest batch, or null if that has finished.
    Handle latest_event() const;
    void release_finished();
    // Waits for old batches while the arrays that nobody else wants exceed `limit`, so that a host that
    // runs far ahead of the device does not fill it with dropped temporaries.
    void limit_orphans(std::int64_t limit);
    void destroy_events();

private:
    struct Held {
        nanobind::object object;
        std::int64_t bytes;
        std::uint64_t batch;
    };
    struct Batch {
        Handle event;
        std::uint64_t number;
    };

    Handle stream_;
    std::unordered_map<PyObject*, Held> held_;
    PyObject* latest_ = nullptr;  // spares the look-up when one kernel is launched again and again
    std::deque<Batch> closed_;
    std::vector<Handle> spare_events_;
    std::uint64_t batch_ = 0;
    std::int64_t new_objects_ = 0, new_bytes_ = 0, held_bytes_ = 0;
    bool open_ = false;
};

bool is_capturing(Handle stream);

}  // namespace kk::cuda
