"""The host's side of tensor maps and clusters, against the fake driver."""

import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUDA is for Linux")

HELPERS = '''
import sys
from kernelkit._runtime.layout import Layout

program = kk.program("""
#include <cuda.h>
struct Job { int n; CUtensorMap maps[2]; };
__global__ void tiled(int n, const __grid_constant__ CUtensorMap map) {}
__global__ void nested(const __grid_constant__ Job job) {}
""")
tiled, nested = program["tiled"], program["nested"]
fake.fake_watch.restype = ctypes.POINTER(ctypes.c_uint64)
x = kk.zeros((8, 64), "f4", device="cuda")

def view(shape, strides, offset=0):
    "Of x's memory, which no fake kernel reads."
    return kk.Array(x.device, x._place._replace(offset=offset), x._code, Layout(shape, strides, 4), x._flags)

def python_frames(kernel, *arguments, **options):
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    kernel(*arguments, **options)
    sys.setprofile(None)
    return names
'''


@pytest.fixture
def run(run_on_fake_cuda):
    return lambda script, **settings: run_on_fake_cuda(HELPERS + textwrap.dedent(script), **settings)


def test_the_driver_gets_the_axes_fastest_first(run):
    run("""
        def encoded(*arguments, **options):
            kk.tensor_map(*arguments, **options)
            return [call for call in calls() if call.startswith("map")][-1]

        assert encoded(x, (2, 16)) == "map type 7 extents 64 8 strides 256 box 16 2 swizzle 0"
        assert [encoded(x, [2, 8], swizzle=each)[-1] for each in (32, 64, 128)] == ["1", "2", "3"]
        permuted = kk.readonly(view((2, 3, 5), (32, 512, 4)))
        assert "extents 5 3 2 strides 512 32 box 4 3 1 " in encoded(permuted, (1, 3, 4))
        assert "extents 5 1 strides 32 " in encoded(kk.readonly(view((1, 5), (28, 4))), (1, 4))
        assert "extents 32 strides box 8 " in encoded(Foreign(32), np.int64(8))
        assert "extents 64 8 strides 256 " in encoded(kk.strided(x), (2, 16))
        names = "uint8 uint16 uint32 int32 uint64 int64 float16 float32 float64 bfloat16".split()
        for name, number in [*zip(names, range(10)), ("bool", 0), ("int8", 0), ("float8_e5m2", 0), ("int16", 1)]:
            assert encoded(kk.zeros(16, name, device="cuda"), 16).startswith(f"map type {number} ")
    """)


def test_each_limit_is_named(run):
    run("""
        for array, box, swizzle, message in [
            (kk.zeros(8, "c8", device="cuda"), 2, None, "dtype complex64"),
            (view((), ()), (), None, "has 0 axes"),
            (view((1,) * 6, (4,) * 6), (1,) * 6, None, "has 6 axes.*1 to 5"),
            (view((0, 4), (16, 4)), (1, 4), None, "axis 0 of the array has 0 elements"),
            (view((2**32 + 1,), (4,)), 4, None, "4294967297 elements.*4294967296"),
            (view((4, 4), (4, 16)), (1, 4), None, "last axis must be contiguous.* 16 bytes"),
            (view((4, 5), (20, 4)), (1, 4), None, "axis 0 is 20 bytes.*multiple of 16"),
            (view((2, 4), (-16, 4), 16), (1, 4), None, "axis 0 is -16 bytes"),
            (view((2, 4), (2**40, 4)), (1, 4), None, "axis 0 is 1099511627776 bytes"),
            (view((4,), (4,), 4), 4, None, "aligned to 16 bytes, and is 4 past"),
            (view((4, 5), (32, 4)), (1, 4), None, "20 bytes.*a store would write past"),
            (x, 4, None, r"has 1 axes.*shape .8, 64. has 2"),
            (x, (257, 4), None, "257 elements along axis 0.*256"),
            (x, (1, 0), None, "0 elements along axis 1"),
            (x, (1, 2**70), None, "along axis 1"),
            (x, (1, 6), None, "24 bytes of float32.*multiple of 16"),
            (x, (256, 256), None, "262144 bytes.*232448"),
            (x, (1, 4.0), None, "tuple of integers"),
            (x, None, None, "tuple of integers"),
            (x, (1, 32), 64, "128 bytes of float32, past the swizzle of 64"),
            (x, (1, 4), 16, "None, 32, 64 or 128"),
            (x, (1, 4), "128B", "None, 32, 64 or 128"),
            (None, 4, None, "expected an array, got NoneType"),
            (kk.Pointer(256), 4, None, "expected an array"),
            (kk.constant(np.ones(4, "f4")), 4, None, "expected an array"),
        ]:
            with pytest.raises(kk.ArgumentError, match="^tensor_map: .*" + message):
                kk.tensor_map(array, box, swizzle=swizzle)
        assert not any(call.startswith("map") for call in calls())
    """)


def test_a_map_can_describe_the_memory_in_another_way(run):
    run("""
        kk.tensor_map(view((64, 8), (4, 256)), (1, 2, 16), shape=(2, 4, 64), strides=[256, 64, 1])
        assert "extents 64 4 2 strides 256 1024 box 16 2 1 " in calls()[-1]
        for shape, strides, message in [
            ((9, 64), (64, 1), "reaches 2304 bytes, past the 2048 of the array"),
            ((2**32, 64), (2**70, 1), "past the 2048"),
            ((2, 64), (-64, 1), "axis 0 is -256 bytes"),
            ((8, 64), None, "come together"),
            (None, (64, 1), "come together"),
            ((8, 64), (1,), "of one length"),
            ((8, 64.0), (64, 1), "tuples of integers"),
        ]:
            with pytest.raises(kk.ArgumentError, match="^tensor_map: .*" + message):
                kk.tensor_map(x, (2, 16), shape=shape, strides=strides)
        with pytest.raises(kk.ArgumentError, match="past the 0 of the array"):
            kk.tensor_map(view((0, 4), (16, 4)), 4, shape=(4,), strides=(1,))
    """)


def test_a_map_is_an_argument_on_the_native_path(run):
    run("""
        seen, made = fake.fake_watch(1), kk.tensor_map(x, (2, 16))
        assert python_frames(tiled, 1, made, threads=1) and seen[0] == x._place.address
        assert repr(made) == f"<kernelkit tensor map of 2,048 bytes at {x._place.address:#x}>"
        other = kk.tensor_map(view((4,), (4,), 32), 4)
        assert not python_frames(tiled, 1, other, threads=1) and seen[0] == x._place.address + 32

        class Own(ctypes.Structure):
            _fields_ = [("words", ctypes.c_uint64 * 16)]
        tiled(1, Own((5,)), threads=1, device="cuda")
        assert seen[0] == 5
        fake.fake_watch(-1)

        nested({"n": 1, "maps": [made, other]}, threads=1)
        assert not python_frames(nested, (1, (made, other)), threads=1)
        for kernel, arguments, message in [
            (tiled, (1, x), "'map' .CUtensorMap.: expected a kk.tensor_map.* got Array"),
            (tiled, (made, made), "'n'.*got TensorMap"),
            (nested, [(1, (made, None))], r"job.maps.1.*got NoneType"),
            (copy, (made, x), "'source'.*expected an array, got TensorMap"),
        ]:
            with pytest.raises(kk.ArgumentError, match=message):
                kernel(*arguments, threads=1)
    """)


def test_a_map_is_ordered_and_kept_as_its_array_is(run):
    run("""
        written, read = kk.tensor_map(x, (2, 16)), kk.tensor_map(kk.readonly(x), (2, 16))
        calls()
        tiled(1, read, threads=1, stream=Stream(5))
        tiled(1, read, threads=1, stream=Stream(6))
        assert calls() == ["wait 5 1", "launch 5", "wait 6 1", "launch 6"]
        tiled(1, written, threads=1, stream=Stream(7))
        assert calls() == ["wait 7 1", "wait 7 6", "wait 7 7", "launch 7"]

        foreign = Foreign(16)
        reference, made = weakref.ref(foreign), kk.tensor_map(foreign, 16)
        del foreign
        assert reference()
        with kk.capture("cuda") as graph:
            tiled(1, made, threads=1)
        del made
        gc.collect()
        assert reference()
        del graph
        eventually(lambda: gc.collect() >= 0 and not reference())
    """)


def test_a_map_whose_array_has_moved_is_refused(run):
    run("""
        # Read afresh at each launch, as a torch tensor is.
        from kernelkit._runtime import interop
        adapter = interop.adapter_named("dlpack_arrays")
        adapter.library.read_by_capsule()
        adapter.is_plain = lambda kind: True

        array = Foreign(16)
        made = kk.tensor_map(array, 16)
        tiled(1, made, threads=1)
        old, array.array = array.array, kk.zeros(16, "f4", device="cuda")
        with pytest.raises(kk.ArgumentError, match="'map'.*other memory"):
            tiled(1, made, threads=1)
    """)


def test_the_tuner_sees_what_a_map_may_write(run):
    run("""
        def tuned(wrap):
            @kk.autotune({"ROWS": [1, 2]})
            def work(out, *, ROWS):
                nested((1, [kk.tensor_map(out, (ROWS, 16)), kk.tensor_map(wrap(x), (ROWS, 16))]), threads=1)
            return work.tune(kk.zeros((8, 64), "f4", device="cuda"))

        with pytest.raises(kk.TuneError, match=r"would write 'job.maps.1.'"):
            tuned(lambda array: array)
        assert tuned(kk.readonly).best
    """)


def test_clusters_reach_the_driver(run):
    run("""
        copy(x, x, threads=1)
        assert not python_frames(copy, x, x, grid=(4, 6, 2), block=(32, 2), shared=48, cluster=(2, 3))
        assert calls()[-1] == "launch 4 6 2 32 2 1 48 clusters 2 3 1 on 0"
        with kk.profile() as profile:
            copy(x, x, threads=64, block=2, cluster=16, stream=Stream(5))
        assert "launch 32 1 1 2 1 1 0 clusters 16 1 1 on 5" in calls() and profile.stats["copy"].count == 1
        assert not python_frames(copy, x, x, grid=16, block=1, cluster=16)
        calls()
        copy(x, x, grid=0, block=1, cluster=2)
        with kk.capture("cuda"):
            copy(x, x, grid=(2, 2, 2), block=1, cluster=(2, 1, 2))
            copy(x, x, grid=2, block=1)
        work = [call for call in calls() if "node" in call or "launch" in call]
        assert work == ["kernel node 0", "node clusters 2 1 2", "kernel node 1"]
        for grid, cluster, message in [
            ((4, 3), (2, 2), "3 blocks along y is no multiple of the cluster's 2"),
            ((8, 4), (8, 4), "32 blocks is past this kernel's limit of 16"),
            (4, (2**40, 2**40), "or more blocks is past"),
            *[(4, each, "one to three positive integers") for each in (0, -1, 2.0, True, (), (1, 1, 1, 1))],
        ]:
            with pytest.raises(kk.LaunchError, match=message):
                copy(x, x, grid=grid, block=1, cluster=cluster)
    """)


def test_a_declared_cluster_is_checked(run):
    run("""
        fake.fake_declare(1, 2, 2, 1)
        copy(x, x, grid=(2, 4), block=1)
        copy(x, x, grid=(2, 4), block=1, cluster=(2, 2))
        assert calls()[-2:] == ["launch 0"] * 2
        with pytest.raises(kk.LaunchError, match="1 blocks along y is no multiple of the cluster's 2"):
            copy(x, x, grid=2, block=1)
        with pytest.raises(kk.LaunchError, match="1 blocks along y, but the kernel is declared with 2"):
            copy(x, x, grid=(2, 4), block=1, cluster=2)
        fake.fake_declare(1, 0, 0, 0)
        with pytest.raises(kk.LaunchError, match="needs cluster="):
            tiled(1, kk.tensor_map(x, (1, 4)), grid=2, block=1)
        fake.fake_declare(1, 2, 1, 1)
        whole = kk.kernel("__global__ void __block_size__((32, 1, 1), (2, 1, 1)) whole() {}")
        whole(grid=3, block=32, device="cuda")
        assert calls()[-1] == "launch 0"
    """)


def test_the_cpu_and_the_sanitizer_refuse(run):
    run("""
        made = kk.tensor_map(x, (1, 4))
        assert x.device.supports("tensor_maps") and x.device.supports("clusters")
        with pytest.raises(kk.UnsupportedError, match="cpu, which has no tensor maps"):
            tiled(1, made, threads=1, device="cpu")
        with kk.sanitize():
            with pytest.raises(kk.UnsupportedError, match="sanitizer, which has no tensor maps"):
                tiled(1, made, threads=1)
            with pytest.raises(kk.UnsupportedError, match="sanitizer: thread block clusters"):
                copy(x, x, grid=2, block=1, cluster=2)
    """)


def test_a_card_before_sm_90_refuses(run):
    script = """
        assert not x.device.supports("tensor_maps") and not x.device.supports("clusters")
        with pytest.raises(kk.UnsupportedError, match="cuda:0, which has no tensor maps"):
            kk.tensor_map(x, (1, 4))
        with pytest.raises(kk.UnsupportedError, match="cuda:0: thread block clusters"):
            copy(x, x, grid=2, block=1, cluster=2)
    """
    run(script, FAKE_MAJOR="8")
