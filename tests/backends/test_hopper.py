"""Tensor maps and clusters on a card that has them. test_hopper_with_fake_driver.py has the host's logic."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pytest

import kernelkit as kk

program = kk.program(Path(__file__).with_name("hopper.cu"))
gpu = pytest.mark.gpu
SWIZZLES = [None, 32, 64, 128]


@pytest.fixture(autouse=True)
def needs_hopper(request):
    if (
        request.node.get_closest_marker("gpu")
        and int(kk.device("cuda")._backend.compiler.macros["__CUDA_ARCH__"]) < 900
    ):
        pytest.skip("needs sm_90")


def numbered(*shape, dtype="f4"):
    return (np.arange(np.prod(shape)) % 30011 + 1).astype(dtype).reshape(shape)


def swizzled(tile, swizzle):
    """Its bytes as they lie in shared memory."""
    data = np.ascontiguousarray(tile).view(np.uint8).ravel()
    offsets = np.arange(data.size)
    return data[offsets ^ ((offsets >> 7) % ((swizzle or 16) // 16) << 4)]


def tile_of(x, corner, box):
    padded = np.pad(x, [(size, size) for size in box])
    return padded[tuple(slice(at + size, at + 2 * size) for at, size in zip(corner, box, strict=True))]


def check_load(array, x, corner, box, swizzle=None):
    want = swizzled(tile_of(x, corner, box), swizzle)
    image = kk.asarray(np.full(want.size, 0xDD, np.uint8), "cuda")
    source = kk.tensor_map(kk.readonly(array), box, swizzle=swizzle)
    place = len(corner), [*corner, 0, 0, 0, 0][:5]
    program["load"](want.size, source, place, image, grid=1, block=128)
    np.testing.assert_array_equal(image.numpy(), want)


def copy(source, target, box=(16, 32), **options):
    maps = kk.tensor_map(kk.readonly(source), box, swizzle=128), kk.tensor_map(target, box, swizzle=128)
    grid = [-(-extent // size) for extent, size in zip(source.shape, box, strict=True)]
    program["copy"]((*box, *maps), grid=grid[::-1], block=128, **options)


def neighbours(grid, cluster):
    numbers, want = np.arange(np.prod(grid)).reshape(grid[::-1]), np.empty(grid[::-1], int)
    for corner in np.ndindex(*np.array(grid[::-1]) // cluster[::-1]):
        part = tuple(slice(at * size, (at + 1) * size) for at, size in zip(corner, cluster[::-1], strict=True))
        want[part] = np.roll(numbers[part], -1)
    return want.ravel().tolist()


def test_the_kernels_compile():
    assert "cp.async.bulk.tensor.5d" in program["load"].compile("sm_90a").ptx
    assert all(program[name].compile("sm_90a").registers for name in program.names)
    assert [(each.type, each.writable) for each in program["store"].signature][:2] == [
        ("int", False),
        ("CUtensorMap", True),
    ]


def test_the_cpu_and_earlier_cards_refuse_by_name():
    assert not kk.device("cpu").supports("tensor_maps") and not kk.device("cpu").supports("clusters")
    with pytest.raises(kk.UnsupportedError, match="cpu, which has no tensor maps"):
        kk.tensor_map(numbered(8, 8), (8, 8))
    with pytest.raises(kk.UnsupportedError, match="clusters"):
        kk.kernel("__global__ void __cluster_dims__(2, 1, 1) f() {}").compile("sm_80")


@gpu
def test_the_card_says_that_it_has_both():
    assert kk.device("cuda").supports("tensor_maps") and kk.device("cuda").supports("clusters")


@gpu
@pytest.mark.parametrize("swizzle", SWIZZLES)
@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "i4", "f8", "i8"])
def test_loads_are_swizzled_and_zero_outside_the_array(dtype, swizzle):
    x = numbered(40, 208, dtype=dtype)
    array, box = kk.asarray(x, "cuda"), (16, (swizzle or 48) // x.itemsize)
    step = 16 // x.itemsize
    for corner in [(0, 0), (3, step), (33, 208 - step), (-5, -step)]:
        check_load(array, x, corner, box, swizzle)


@gpu
@pytest.mark.parametrize("rank", [1, 3, 4, 5])
def test_the_box_is_in_the_order_of_the_array(rank):
    x = numbered(*(3, 4, 5, 6, 24)[-rank:])
    check_load(kk.asarray(x, "cuda"), x, (1, 2, 0, 3, 20)[-rank:], (2, 3, 1, 4, 8)[-rank:])


@gpu
@pytest.mark.parametrize("view", ["window", "every third row", "heads first", "one row", "broadcast"])
def test_strided_views(torch, view):
    whole = torch.from_numpy(numbered(30, 6, 64)).cuda()
    array = {
        "window": whole[2:20, 1:5, 8:29],
        "every third row": whole[::3],
        "heads first": whole.permute(1, 0, 2),
        "one row": whole.as_strided((1, 6, 64), (7, 64, 1)),
        "broadcast": whole[:1].expand(5, 6, 64),
    }[view]
    check_load(array, array.cpu().numpy(), (0, 2, 16), (4, 3, 8))


@gpu
@pytest.mark.parametrize("swizzle", SWIZZLES)
def test_stores_are_unswizzled_and_end_at_the_edges(swizzle):
    tile = numbered(16, (swizzle or 48) // 4)
    image = kk.asarray(swizzled(tile, swizzle), "cuda")
    for row, column in [(3, 4), (33, 44)]:
        array, want = kk.zeros((40, 48), "f4", device="cuda"), np.zeros((80, 96), "f4")
        target = kk.tensor_map(array, tile.shape, swizzle=swizzle)
        program["store"](tile.nbytes, target, row, column, image, grid=1, block=128)
        want[row : row + 16, column : column + tile.shape[1]] = tile
        np.testing.assert_array_equal(array.numpy(), want[:40, :48])


@gpu
def test_a_store_to_a_view_writes_only_its_elements(torch):
    columns = 72
    source, whole = torch.from_numpy(numbered(50, 80)).cuda(), torch.zeros(60, 96, device="cuda")
    want = whole.clone()
    want[5:55, 4 : 4 + columns] = source[:, :columns]
    copy(source[:, :columns], whole[5:55, 4 : 4 + columns])
    assert torch.equal(whole, want)
    with pytest.raises(kk.ArgumentError, match="a store would write past"):
        kk.tensor_map(whole[:, :70], (16, 32))


@gpu
def test_torch_tensors_are_marked_kept_and_checked(torch):
    source, target = torch.ones(64, 64, device="cuda"), torch.zeros(64, 64, device="cuda")
    for _ in range(2):
        before = source._version, target._version
        copy(source, target)
        assert source._version == before[0] and target._version > before[1]
    reference, made = weakref.ref(source), kk.tensor_map(source, (16, 32))
    del source
    gc.collect()
    assert reference() is not None
    job = 16, 32, made, kk.tensor_map(target, (16, 32))
    target.requires_grad_()
    with pytest.raises(kk.ArgumentError, match=r"job\.target.*requires_grad"):
        program["copy"](job, grid=1, block=128)
    target.requires_grad_(False).set_(torch.zeros(64, 64, device="cuda"))
    with pytest.raises(kk.ArgumentError, match=r"job\.target.*other memory"):
        program["copy"](job, grid=1, block=128)


@gpu
def test_a_map_waits_for_its_array_on_another_stream(torch):
    source, target, stream = (
        torch.zeros(64, 64, device="cuda"),
        kk.zeros((64, 64), "f4", device="cuda"),
        kk.Stream("cuda"),
    )
    copy(source.fill_(0), target, stream=stream)  # loading code waits for the device
    stream.synchronize()
    torch.cuda._sleep(200_000_000)
    copy(source.fill_(7), target, stream=stream)
    assert (target.numpy() == 7).all()


@gpu
def test_maps_and_clusters_in_a_graph_and_under_the_profiler():
    x = numbered(50, 72)
    source, target, out = (
        kk.asarray(x, "cuda"),
        kk.zeros(x.shape, "f4", device="cuda"),
        kk.zeros(8, "i4", device="cuda"),
    )
    with kk.capture("cuda") as graph:
        copy(source, target)
        program["exchange"](out, grid=8, block=32, cluster=4)
    assert not target.numpy().any()
    source.copy_from(2 * x)
    graph()
    assert np.array_equal(target.numpy(), 2 * x) and out.numpy().tolist() == [1, 2, 3, 0, 5, 6, 7, 4]
    source.copy_from(x)
    with kk.profile() as profile:
        copy(source, target)
        program["exchange"](out, grid=8, block=32, cluster=2)
    assert profile.stats["copy"].count == profile.stats["exchange"].count == 1
    assert np.array_equal(target.numpy(), x) and out.numpy().tolist() == [1, 0, 3, 2, 5, 4, 7, 6]


@gpu
def test_maps_and_clusters_in_a_graph_of_torch(torch):
    source, target = torch.ones(50, 72, device="cuda"), torch.zeros(50, 72, device="cuda")
    out, graph = torch.zeros(8, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    copy(source, target)
    program["exchange"](out, grid=8, block=32, cluster=2)
    with torch.cuda.graph(graph):
        copy(source, target)
        program["exchange"](out, grid=8, block=32, cluster=4)
    source.fill_(3)
    graph.replay()
    assert (target == 3).all() and out.tolist() == [1, 2, 3, 0, 5, 6, 7, 4]


@gpu
@pytest.mark.parametrize("in_graph", [False, True])
@pytest.mark.parametrize(
    ("name", "given", "cluster"),
    [
        *[("exchange", each, each) for each in [(1, 1, 1), (2, 1, 1), (8, 1, 1), (1, 3, 2), (2, 2, 2), (16, 1, 1)]],
        ("exchange_in_fours", None, (2, 2, 1)),
        ("exchange_in_fours", (2, 2), (2, 2, 1)),
        ("exchange_in_any", 4, (4, 1, 1)),
    ],
)
def test_blocks_exchange_through_distributed_shared_memory(name, given, cluster, in_graph):
    grid = 32, 6, 4
    for _ in range(2):  # the second takes the native path
        out = kk.zeros(np.prod(grid), "i4", device="cuda")
        if in_graph:
            with kk.capture("cuda") as graph:
                program[name](out, grid=grid, block=32, cluster=given)
            graph()
        else:
            program[name](out, grid=grid, block=32, cluster=given)
        assert out.numpy().tolist() == neighbours(grid, cluster)


@gpu
@pytest.mark.parametrize(
    ("name", "grid", "cluster", "message"),
    [
        ("exchange", 7, 2, "7 blocks along x is no multiple of the cluster's 2"),
        ("exchange", 64, 64, "64 blocks is past this kernel's limit of (8|16) "),
        ("exchange_in_fours", (2, 3), None, "3 blocks along y is no multiple of the cluster's 2"),
        ("exchange_in_fours", (4, 2), (4, 2), "4 blocks along x, but the kernel is declared with 2"),
        ("exchange_in_any", 4, None, "needs cluster="),
    ],
)
def test_clusters_that_do_not_fit(name, grid, cluster, message):
    with pytest.raises(kk.LaunchError, match=message):
        program[name](kk.zeros(64, "i4", device="cuda"), grid=grid, block=32, cluster=cluster)
