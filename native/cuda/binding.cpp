#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>

#include "cuda/event.h"
#include "cuda/graph_builder.h"
#include "cuda/tile_encoder.h"
#include "cuda/timeline.h"

namespace kk::cuda {

Driver driver;

namespace {

void attach_driver(nb::callable address_of) {
#define KK_LOOK_UP(name) \
    driver.name = reinterpret_cast<decltype(driver.name)>(nb::cast<std::uintptr_t>(address_of(#name)))
    KK_LOOK_UP(cuLaunchKernel);
    KK_LOOK_UP(cuGraphAddKernelNode_v2);
    KK_LOOK_UP(cuLaunchKernelEx);
    KK_LOOK_UP(cuGraphKernelNodeSetAttribute);
    KK_LOOK_UP(cuTensorMapEncodeTiled);
    KK_LOOK_UP(cuGraphLaunch);
    KK_LOOK_UP(cuCtxGetCurrent);
    KK_LOOK_UP(cuCtxSetCurrent);
    KK_LOOK_UP(cuEventCreate);
    KK_LOOK_UP(cuEventDestroy_v2);
    KK_LOOK_UP(cuEventRecord);
    KK_LOOK_UP(cuEventQuery);
    KK_LOOK_UP(cuEventSynchronize);
    KK_LOOK_UP(cuEventElapsedTime);
    KK_LOOK_UP(cuStreamWaitEvent);
    KK_LOOK_UP(cuStreamSynchronize);
    KK_LOOK_UP(cuStreamAddCallback);
    KK_LOOK_UP(cuStreamIsCapturing);
    KK_LOOK_UP(cuThreadExchangeStreamCaptureMode);
    KK_LOOK_UP(cuMemcpyDtoHAsync_v2);
#undef KK_LOOK_UP
    pthread_atfork(nullptr, nullptr, [] { driver.forked = true; });
}

}  // namespace

void bind(nb::module_& module) {
    module.def("attach_cuda_driver", attach_driver);
    module.def("recent_cuda_launches", recent_launches);
    nb::class_<CudaFunction, Function>(module, "CudaFunction").def(nb::init<nb::object, std::uintptr_t, nb::object>());
    nb::class_<HostCopy>(module, "HostCopy")
        .def(nb::init<std::uintptr_t, std::uintptr_t, std::int64_t, std::int64_t, std::int64_t,
                      std::vector<std::array<std::int64_t, 2>>>());
    nb::class_<CudaQueue, Queue>(module, "CudaQueue")
        .def(nb::init<std::uintptr_t, int, std::uintptr_t, bool, std::int64_t>())
        .def_prop_ro("capturing", &CudaQueue::is_capturing)
        .def("hold", &CudaQueue::hold, nb::arg().none(), nb::arg())
        .def("read", &CudaQueue::read)
        .def("copy_on_host", &CudaQueue::copy_on_host)
        .def("launch_graph", &CudaQueue::launch_graph)
        .def("release", &CudaQueue::release)
        .def("collect", &CudaQueue::collect);
    nb::class_<GraphBuilder, Queue>(module, "CudaGraphBuilder")
        .def(nb::init<CudaQueue&, std::uintptr_t>(), nb::keep_alive<1, 2>())
        .def_rw("last_node", &GraphBuilder::last_node);
    nb::class_<CudaTileEncoder, TileEncoder>(module, "CudaTileEncoder")
        .def(nb::init<CudaQueue&, std::int64_t>(), nb::keep_alive<1, 2>());
    nb::class_<CudaEvent>(module, "CudaEvent")
        .def(nb::init<nb::object, bool>())
        .def_prop_ro("has_ended", &CudaEvent::has_ended)
        .def("synchronize", &CudaEvent::synchronize)
        .def("since", &CudaEvent::since)
        .def("hold_back", &CudaEvent::hold_back);
    bind_timelines(module);
}

}  // namespace kk::cuda
