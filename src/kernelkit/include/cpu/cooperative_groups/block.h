// The block and the grid as groups.
#pragma once

namespace cooperative_groups {

class thread_block {
public:
    static void sync() { __syncthreads(); }
    static unsigned thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
    static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned size() { return num_threads(); }
    static dim3 group_index() { return {blockIdx.x, blockIdx.y, blockIdx.z}; }
    static dim3 thread_index() { return {threadIdx.x, threadIdx.y, threadIdx.z}; }
    static dim3 dim_threads() { return {blockDim.x, blockDim.y, blockDim.z}; }
    static dim3 group_dim() { return dim_threads(); }
};

// CUDA needs this scratch space for large tiles on older cards; nothing here does.
template <unsigned _MaxBlockSize = 1024>
struct block_tile_memory {};

inline thread_block this_thread_block() { return {}; }

template <unsigned _MaxBlockSize>
thread_block this_thread_block(block_tile_memory<_MaxBlockSize>&) { return {}; }

class grid_group {
    using _Count = unsigned long long;

public:
    static void sync() { __KK_MARK(grid_sync); }
    static bool is_valid() { return false; }
    static _Count num_blocks() { return _Count{gridDim.x} * gridDim.y * gridDim.z; }
    static _Count block_rank() { return (_Count{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
    static _Count num_threads() { return num_blocks() * thread_block::num_threads(); }
    static _Count size() { return num_threads(); }
    static _Count thread_rank() { return block_rank() * thread_block::num_threads() + thread_block::thread_rank(); }
    static dim3 dim_blocks() { return {gridDim.x, gridDim.y, gridDim.z}; }
    static dim3 group_dim() { return dim_blocks(); }
    static dim3 block_index() { return thread_block::group_index(); }
    static dim3 dim_threads() { return {gridDim.x * blockDim.x, gridDim.y * blockDim.y, gridDim.z * blockDim.z}; }
    static dim3 thread_index() {
        return {blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y,
                blockIdx.z * blockDim.z + threadIdx.z};
    }
};

inline grid_group this_grid() { return {}; }

}  // namespace cooperative_groups
