#include "cpu/signals.h"

#include <cerrno>

#include "cpu/machine.h"
#include "cpu/runner.h"

namespace kk::cpu {
namespace {

using Handler = void (*)(int, siginfo_t*, void*);

constexpr int fault_signals[] = {SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSEGV};
constexpr int pause_signal = SIGURG;  // ignored by default, so a stray one is harmless

struct sigaction previous[NSIG];

// True if `handler` was not in place yet.
bool install(int signal, Handler handler, int flags) {
    struct sigaction action;
    sigaction(signal, nullptr, &action);
    if (action.sa_sigaction == handler) return false;
    previous[signal] = action;
    action = {};
    action.sa_sigaction = handler;
    // Not deferred: a handler's frame is abandoned with its kernel, and must leave no signal blocked.
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART | flags;
    sigaction(signal, &action, nullptr);
    return true;
}

bool call_previous(int signal, siginfo_t* info, void* context) {
    const struct sigaction& action = previous[signal];
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) return false;
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(signal, info, context);
    else
        action.sa_handler(signal);
    return true;
}

// A crash that is not a kernel's must end the process as it would without us, also when the previous
// handler passes it back to this one, or returns without a cure.
void pass_on(int signal, siginfo_t* info, void* context) {
    static std::atomic<pthread_t> passing{};
    static std::atomic<void*> last_address{};
    static std::atomic<unsigned> repeats{};
    repeats = last_address.exchange(info->si_addr) == info->si_addr ? repeats + 1 : 0;
    const bool looping = pthread_equal(passing.exchange(pthread_self()), pthread_self()) || repeats > 100'000;
    if (looping || !call_previous(signal, info, context)) {
        ::signal(signal, SIG_DFL);
        raise(signal);
    }
    passing = pthread_t{};
}

void on_fault(int signal, siginfo_t* info, void* context) {
    Runner* runner = Runner::current();
    if (!runner || !runner->in_kernel()) return pass_on(signal, info, context);
    if (signal == SIGFPE && Interrupted(context).skip_division()) return;
    runner->divert_after_fault(signal, reinterpret_cast<std::uintptr_t>(info->si_addr), context);
}

void on_pause(int signal, siginfo_t* info, void* context) {
    const int saved = errno;
    call_previous(signal, info, context);
    if (Runner* runner = Runner::current()) runner->pause_if_safe();
    errno = saved;
}

}  // namespace

void ensure_fault_handlers() {
    // One system call in the usual case: whoever replaces the others replaces this one too.
    if (!install(SIGSEGV, on_fault, SA_ONSTACK)) return;
    for (int signal : fault_signals) install(signal, on_fault, SA_ONSTACK);
}

void request_pause(const Runner& runner) {
    // On the kernel's own stack: Python code may run, and take signals, while this handler is suspended.
    install(pause_signal, on_pause, 0);
    pthread_kill(runner.thread, pause_signal);
}

}  // namespace kk::cpu
