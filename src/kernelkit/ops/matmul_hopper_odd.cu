// matmul_hopper.cu for operands that the copy engine cannot take, above all those with rows that are no multiple of 16
// bytes. Eight warps fill the ring instead, through their registers. The result must be at least a tile.
#define ROWS 128
#define COLUMNS 256
#define STAGES 4
#define CLUSTER 1
#define AT_ONCE 128  // one instruction must fit the registers that a thread starts with

#include "slab_loader.cuh"
#include "slice_ring.cuh"

constexpr int LOADER_WARPS = 8, LOADERS = 32 * LOADER_WARPS;

// A tile at an edge moves back until it is whole. It then repeats some sums of its neighbour, bit for bit.
template <int RANK>
__device__ Tile whole_tile_at(const Product<RANK>& product, int64_t index) {
    Tile tile = tile_at<ROWS, COLUMNS>(product, index);
    if (tile.row + ROWS > product.a.count) tile.row = product.a.count - ROWS;
    if (tile.column + COLUMNS > product.b.count) tile.column = product.b.count - COLUMNS;
    return tile;
}

// Three slabs are under way at a time, which is what the registers hold.
template <typename A, typename B>
__device__ void copy_inside(const Ring& ring, char* slice, const A& a, const B& b, int64_t depth) {
    const auto upper = a.start_inside(0, depth), lower = a.start_inside(1, depth);
    const auto first = b.start_inside(0, depth);
    ring.empty().wait(ring.lap ^ 1);
    a.finish(slice, upper);
    const auto second = b.start_inside(1, depth);
    a.finish(slice + SLAB_BYTES, lower);
    const auto third = b.start_inside(2, depth);
    b.finish(slice + 2 * SLAB_BYTES, first);
    const auto fourth = b.start_inside(3, depth);
    b.finish(slice + 3 * SLAB_BYTES, second);
    b.finish(slice + 4 * SLAB_BYTES, third);
    b.finish(slice + 5 * SLAB_BYTES, fourth);
}

template <typename A, typename B>
__device__ void produce(Ring& ring, char* shared, const A& a, const B& b, int64_t inner) {
    for (int64_t depth = 0; depth < inner; depth += SLAB, ring.advance()) {
        char* slice = shared + ring.stage * STAGE_BYTES;
        if (a.is_inside(A_SLABS, depth) && b.is_inside(B_SLABS, depth)) {
            copy_inside(ring, slice, a, b, depth);
        } else {
            ring.empty().wait(ring.lap ^ 1);
            a.copy_anywhere(slice, A_SLABS, depth);
            b.copy_anywhere(slice + A_SLABS * SLAB_BYTES, B_SLABS, depth);
        }
        publish_stores();
        __syncwarp();
        if (threadIdx.x % 32 == 0) ring.full().arrive_in(0);
    }
}

template <typename T, bool A_ALONG_INNER, bool B_ALONG_INNER, bool A_ALIGNED, bool B_ALIGNED, int RANK>
__global__ void __cluster_dims__(CLUSTER, 1, 1) __launch_bounds__(32 * CONSUMER_WARPS + LOADERS, 1)
    matmul(const T* __restrict__ a, const T* __restrict__ b, T* out, const __grid_constant__ Product<RANK> product) {
    extern __shared__ __align__(1024) char shared[];
    Ring ring = open_ring(shared, LOADER_WARPS);
    // Every thread starts with 128 registers, and the sums alone take as many.
    if (const int warp = warp_number(); warp < CONSUMER_WARPS) {
        grow_registers<168>();
        for (int64_t index = blockIdx.x; index < product.tiles; index += gridDim.x)
            consume<A_ALONG_INNER, B_ALONG_INNER>(ring, warp, shared, out, product, whole_tile_at(product, index));
    } else {
        shrink_registers<88>();
        for (int64_t index = blockIdx.x; index < product.tiles; index += gridDim.x) {
            const Tile tile = whole_tile_at(product, index);
            const Runs<3> starts = locate<1, false>(product.batch, tile.matrix);
            const Loader<T, LOADERS, A_ALONG_INNER, A_ALIGNED> first(a + starts.of[0].offset, product.a, product.inner,
                                                                     tile.row, threadIdx.x % LOADERS);
            const Loader<T, LOADERS, B_ALONG_INNER, B_ALIGNED> second(b + starts.of[1].offset, product.b, product.inner,
                                                                      tile.column, threadIdx.x % LOADERS);
            produce(ring, shared, first, second, product.inner);
        }
    }
}
