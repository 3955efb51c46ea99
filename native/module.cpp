#include "cpu/binding.h"
#include "creator.h"
#include "cuda/driver.h"
#include "fingerprint.h"
#include "launcher.h"
#include "plan.h"

NB_MODULE(_native, module) {
    // Devices and their queues live until the process ends, on purpose.
    nanobind::set_leak_warnings(false);
    kk::dlpack::bind(module);
    kk::bind_queues(module);
    kk::bind_views(module);
    kk::bind_fingerprints(module);
    kk::bind_creators(module);
    kk::bind_plans(module);
    kk::bind_launcher(module);
    kk::cpu::bind(module);
    kk::cuda::bind(module);
}
