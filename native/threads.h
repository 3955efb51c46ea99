#pragma once

#include <signal.h>

#include <system_error>
#include <thread>

namespace kk {

// Starts a thread that leaves the application's signals to the application's threads.
// False if the system has no thread to give.
template <class Function>
bool start_thread(Function function) {
    sigset_t blocked, saved;
    sigfillset(&blocked);
    for (int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGURG, SIGPROF}) sigdelset(&blocked, signal);
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    bool started = true;
    try {
        std::thread(function).detach();
    } catch (const std::system_error&) {
        started = false;
    }
    pthread_sigmask(SIG_SETMASK, &saved, nullptr);
    return started;
}

}  // namespace kk
