// Turns a kernel's crash into a fault, and lets one thread make another pause its kernel.
#pragma once

namespace kk::cpu {

class Runner;

// Called for every launch, since faulthandler and others replace handlers at any time.
void ensure_fault_handlers();

void request_pause(const Runner& runner);

}  // namespace kk::cpu
