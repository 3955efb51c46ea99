#include "cpu/binding.h"
#include "cpu/stream.h"
#include "creator.h"
#include "cuda/driver.h"
#include "cuda/host_copy.h"
#include "dispatch_keys.h"
#include "fingerprint.h"
#include "gil.h"
#include "launcher.h"
#include "numpy_allocator.h"
#include "recording.h"
#include "recycler.h"
#include "router.h"
#include "sanitizer/binding.h"
#include "scope.h"
#include "tensor_map.h"

NB_MODULE(_native, module) {
    // Devices and their queues live until the process ends, on purpose.
    nanobind::set_leak_warnings(false);
    kk::dlpack::bind(module);
    kk::bind_queues(module);
    kk::bind_views(module);
    kk::bind_tensor_maps(module);
    kk::bind_fingerprints(module);
    kk::bind_dispatch_keys(module);
    kk::bind_creators(module);
    kk::bind_numpy_allocator(module);
    kk::bind_scopes(module);
    kk::bind_recyclers(module);
    kk::bind_sites(module);
    kk::bind_plans(module);
    kk::bind_recordings(module);
    kk::bind_launcher(module);
    kk::bind_router(module);
    kk::cpu::bind(module);
    kk::cuda::bind(module);
    kk::sanitizer::bind(module);
    // At exit: once it returns, no thread of ours or of the driver's touches the host's arrays again.
    module.def("shut_down", [] {
        kk::without_gil([] {
            kk::cpu::Stream::shut_down_all();
            if (!kk::cuda::driver.forked) kk::cuda::shut_down_host_copies();
            return true;
        });
    });
}
