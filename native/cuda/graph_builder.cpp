#include "cuda/graph_builder.h"

#include "gil.h"

namespace kk::cuda {

void GraphBuilder::launch(const Launch& launch) {
    const CurrentContext current = any_queue.enter();
    std::vector<void*> parameters;
    for (const std::uint32_t offset : launch.parameter_offsets) parameters.push_back(launch.parameters + offset);
    KernelNode node{static_cast<CudaFunction&>(launch.function).handle};
    for (int axis = 0; axis < 3; ++axis)
        node.grid[axis] = launch.geometry.grid[axis], node.block[axis] = launch.geometry.block[axis];
    node.shared_bytes = launch.geometry.shared_bytes;
    node.parameters = parameters.data();
    Handle added, last = to_handle(last_node);
    const Status status = without_gil([&] {
        return driver.cuGraphAddKernelNode_v2(&added, to_handle(graph), last ? &last : nullptr, !!last, &node);
    });
    any_queue.check(status, "building a graph");
    if (launch.geometry.cluster[0]) {
        const ClusterAttribute cluster(launch.geometry.cluster);
        any_queue.check(driver.cuGraphKernelNodeSetAttribute(added, cluster.id, cluster.value),
                        "launching a cluster in a graph");
    }
    last_node = reinterpret_cast<std::uintptr_t>(added);
}

}  // namespace kk::cuda
