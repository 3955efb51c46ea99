// Kernels for test_hopper.py, on the bulk tensor copy engine and on distributed shared memory.
#include <cuda.h>

constexpr int most_bytes = 16384;

// The slowest axis first, as in Python; unused axes come last.
struct Corner {
    int rank, at[5];
};

__device__ unsigned shared_address(const void* pointer) { return unsigned(__cvta_generic_to_shared(pointer)); }

// A swizzle's pattern follows the address, and repeats after 1024 bytes.
__device__ unsigned char* aligned_tile() {
    __shared__ unsigned char room[most_bytes + 1024];
    return room + (-shared_address(room) & 1023);
}

// False if the bytes have not come after about a second.
__device__ bool load_tile(const CUtensorMap* map, const Corner& corner, unsigned char* tile, int bytes) {
    __shared__ unsigned long long barrier;
    const unsigned target = shared_address(tile), signal = shared_address(&barrier);
    const int* at = corner.at;
    for (int i = threadIdx.x; i < bytes; i += blockDim.x) tile[i] = 0xee;
    if (threadIdx.x == 0) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(signal) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(signal), "r"(bytes) : "memory");
#define LOAD(rank, places)                                                                                     \
    asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, " \
                 places "], [%2];" ::"r"(target), "l"(map), "r"(signal), "r"(at[0]), "r"(at[1]), "r"(at[2]),     \
                 "r"(at[3]), "r"(at[4]) : "memory")
        if (corner.rank == 1) LOAD("1d", "{%3}");
        if (corner.rank == 2) LOAD("2d", "{%4, %3}");
        if (corner.rank == 3) LOAD("3d", "{%5, %4, %3}");
        if (corner.rank == 4) LOAD("4d", "{%6, %5, %4, %3}");
        if (corner.rank == 5) LOAD("5d", "{%7, %6, %5, %4, %3}");
    }
    unsigned done = 0;
    for (const long long start = clock64(); !done && clock64() - start < 2000000000;)
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(signal) : "memory");
    return __syncthreads_and(done);
}

__device__ void store_tile(const CUtensorMap* map, int row, int column, const unsigned char* tile) {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (threadIdx.x) return;
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 ::"l"(map), "r"(column), "r"(row), "r"(shared_address(tile)) : "memory");
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

// `image` receives shared memory as the engine left it.
__global__ void load(int bytes, const __grid_constant__ CUtensorMap map, Corner corner, unsigned char* image) {
    unsigned char* tile = aligned_tile();
    if (!load_tile(&map, corner, tile, bytes)) return;
    for (int i = threadIdx.x; i < bytes; i += blockDim.x) image[i] = tile[i];
}

__global__ void store(int bytes, const __grid_constant__ CUtensorMap map, int row, int column,
                      const unsigned char* image) {
    unsigned char* tile = aligned_tile();
    for (int i = threadIdx.x; i < bytes; i += blockDim.x) tile[i] = image[i];
    store_tile(&map, row, column, tile);
}

struct Copy {
    int rows, columns;  // of the box, which holds floats
    CUtensorMap source, target;
};

__global__ void copy(const __grid_constant__ Copy job) {
    unsigned char* tile = aligned_tile();
    const int row = blockIdx.y * job.rows, column = blockIdx.x * job.columns;
    if (load_tile(&job.source, {2, {row, column}}, tile, 4 * job.rows * job.columns))
        store_tile(&job.target, row, column, tile);
}

// Each block reads the number of the next one in its cluster, from that block's shared memory.
__device__ void pass_round(int* out) {
    __shared__ int own;
    const int number = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned rank, count, theirs;
    int found;
    own = number;
    asm volatile("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    asm volatile("mov.u32 %0, %%cluster_nctarank;" : "=r"(count));
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    asm volatile("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(theirs) : "r"(shared_address(&own)), "r"((rank + 1) % count));
    asm volatile("ld.shared::cluster.s32 %0, [%1];" : "=r"(found) : "r"(theirs) : "memory");
    // A block's shared memory ends with the block.
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    out[number] = found;
}

__global__ void exchange(int* out) { pass_round(out); }
__global__ void __cluster_dims__(2, 2, 1) exchange_in_fours(int* out) { pass_round(out); }
__global__ void __cluster_dims__() exchange_in_any(int* out) { pass_round(out); }
