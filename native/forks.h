#pragma once

#include <pthread.h>

namespace kk {

// Differs between a process and its forked child, in which no thread but the forking one exists.
inline unsigned fork_count() {
    static unsigned count = pthread_atfork(nullptr, nullptr, [] { ++count; });
    return count;
}

}  // namespace kk
