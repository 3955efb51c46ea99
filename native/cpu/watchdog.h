// Makes long launches pause now and then, so that short ones need no timer and no other thread.
#pragma once

namespace kk::cpu {

class Runner;

void watch(Runner* runner);
void unwatch(Runner* runner);
// Called as a launch starts. Costs one load unless the watchdog has fallen asleep.
void wake_watchdog();
void forget_watchdog_after_fork();

}  // namespace kk::cpu
