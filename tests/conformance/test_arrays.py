"""kk.Array, devices and lending."""

import gc

import ml_dtypes
import numpy as np
import pytest
from cuda_kernels import SAXPY

import kernelkit as kk

saxpy = kk.kernel(SAXPY)
program = kk.program("""
__global__ void fill(float* x, long long stride, float value) { x[threadIdx.x * stride] = value; }
__global__ void distance(const float* a, float* b, long long* out) { *out = b - a, b[0] = a[0]; }
__global__ void two(float* even, float* odd) { even[2 * threadIdx.x] = 1, odd[2 * threadIdx.x] = 2; }
""")


@pytest.mark.parametrize("dtype", [np.float32, "int8", ml_dtypes.bfloat16, "bfloat16", complex, "f4,i2"])
@pytest.mark.any_language
def test_zeros(device, dtype):
    kk.empty((2, 3), dtype, device=device).copy_from(np.ones((2, 3), dtype))  # leaves something in the pool
    array = kk.zeros((2, 3), dtype, device=device)
    assert isinstance(array, kk.Array)
    assert (array.shape, array.strides, array.dtype, array.device) == (
        (2, 3),
        (3, 1),
        np.dtype(dtype),
        device,
    )
    assert array.numpy().tobytes() == bytes(6 * array.dtype.itemsize)


@pytest.mark.parametrize("shape", [(), 0, (3, 0, 2)])
@pytest.mark.any_language
def test_odd_shapes(device, shape):
    assert kk.zeros(shape, "f4", device=device).to("cpu").numpy().shape == np.zeros(shape).shape


@pytest.mark.parametrize(
    ("shape", "dtype"), [(-1, "f4"), (1.5, "f4"), ("3", "f4"), (1, object), (1, "nothing"), (1, None)]
)
def test_bad_shapes_and_dtypes(shape, dtype):
    with pytest.raises(kk.ArgumentError):
        kk.empty(shape, dtype, device="cpu")


@pytest.mark.parametrize("count", [2**42, 2**70])
@pytest.mark.any_language
def test_out_of_memory_leaves_the_device_usable(device, count):
    with pytest.raises(kk.OutOfMemoryError, match="cannot allocate") as caught:
        kk.empty(count, "f4", device=device)
    assert isinstance(caught.value, MemoryError)
    assert not kk.zeros(3, "f4", device=device).numpy().any()


@pytest.mark.any_language
def test_the_pool_reports_and_gives_back(device):
    gc.collect()
    device.trim()
    before = device.memory()
    array = kk.empty(64 << 20, "u1", device=device)
    assert device.memory().in_use == before.in_use + (64 << 20)
    del array
    kk.zeros(1, "u1", device=device).numpy()
    assert device.memory().reserved >= 64 << 20
    device.trim()
    assert device.memory() == before


def test_asarray_is_a_view_on_its_own_device():
    x = np.arange(12, dtype=np.int16).reshape(3, 4)[::-1, ::2]
    view = kk.asarray(x)
    assert (view.shape, view.strides) == ((3, 2), (-4, 2))
    assert np.shares_memory(view.numpy(), x)
    assert kk.asarray(view) is view is view.to("cpu")
    np.testing.assert_array_equal(view, x)
    for bad in ([1, 2], np.zeros(3, "f4,u1")["f0"]):
        with pytest.raises(kk.ArgumentError, match="asarray"):
            kk.asarray(bad)


@pytest.mark.any_language
def test_copies_are_packed(device):
    x = np.arange(24.0).reshape(2, 3, 4).transpose(2, 0, 1)[::-1]
    array = kk.empty(x.shape, x.dtype, device=device)
    array.copy_from(x)
    second = kk.empty(x.shape, x.dtype, device=device)
    second.copy_from(array)
    assert second.strides == (6, 3, 1)
    np.testing.assert_array_equal(second.to("cpu").numpy(), x)
    for wrong in (x[0], x.astype("f4")):
        with pytest.raises(kk.ArgumentError, match=r"expected float64 \(4, 2, 3\)"):
            array.copy_from(wrong)


@pytest.mark.any_language
def test_copy_from_writes_only_the_views_elements(device):
    x = np.zeros((2, 4), np.int32)
    kk.asarray(x[:, ::3]).copy_from(kk.asarray(np.array([[1, 2], [3, 4]], np.int32), device))
    assert x.tolist() == [[1, 0, 0, 2], [3, 0, 0, 4]]


def test_dlpack_export_keeps_the_memory_alive():
    array = kk.zeros((2, 2), "f4", device="cpu")
    exported = np.from_dlpack(array)
    array.copy_from(np.eye(2, dtype="f4"))
    del array
    kk.zeros((2, 2), "f4", device="cpu")
    assert exported.tolist() == [[1, 0], [0, 1]]
    assert not np.from_dlpack(kk.asarray(np.broadcast_to(1.0, 3))).flags.writeable


def test_any_dlpack_array(device):
    class Foreign:
        def __init__(self, array):
            self.array = array

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

        def __dlpack__(self, stream=None):
            return self.array.__dlpack__(stream=stream)

    y = kk.zeros(3, "f4", device=device)
    saxpy(2, Foreign(kk.asarray(np.ones(3, "f4"), device)), Foreign(y), 3, threads=3)
    assert y.numpy().tolist() == [2, 2, 2]


def test_like():
    assert type(kk.zeros(2, "f4", like=np.ones(1))) is np.ndarray
    assert isinstance(kk.empty(2, "f4", like=kk.zeros(1, "i4", device="cpu")), kk.Array)
    with pytest.raises(kk.ArgumentError, match="like="):
        kk.empty(2, "f4", like=[1])


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_like_checks_a_shape_that_it_has_seen_before(library):
    like = pytest.importorskip(library).ones(1)
    for shape in ((2, 3), (2, 3), (0, 3), ()):
        made = kk.asarray(kk.empty(shape, "int16", like=like))
        assert (made.shape, made.dtype) == (shape, np.int16) and (0 in shape or made.numpy().flags.c_contiguous)
    for shape in ((2.0, 3), (2, -3), ([2], 3), ("2", 3)):
        with pytest.raises(kk.ArgumentError, match="shape"):
            kk.empty(shape, "int16", like=like)


@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_like_says_when_memory_runs_out(library):
    module = pytest.importorskip(library)
    like = module.device_put(np.ones(1), module.devices("cpu")[0]) if library == "jax" else module.ones(1)
    with pytest.raises(kk.OutOfMemoryError):
        kk.empty((2**25, 2**25), "int16", like=like)


def test_a_jax_array_is_not_made_on_the_default_device_first(run_python):
    pytest.importorskip("jax")
    script = """
        import jax
        like = jax.device_put(np.ones(1), jax.devices("cpu")[1])
        with jax.transfer_guard_device_to_device("disallow_explicit"):
            print(kk.zeros((3, 4), "float32", like=like).device.id)
    """
    assert run_python(script, XLA_FLAGS="--xla_force_host_platform_device_count=2", JAX_PLATFORMS="cpu") == "1\n"


def test_a_lent_view_keeps_its_strides_and_only_its_elements_are_written(device):
    x = np.zeros(8, np.float32)
    program["fill"](kk.strided(x[6::-3]), -3, 5, grid=1, block=3, device=device)
    assert x.tolist() == [5, 0, 0, 5, 0, 0, 5, 0]
    program["two"](kk.strided(x[::2]), kk.strided(x[1::2]), grid=1, block=4, device=device)
    assert x.tolist() == [1, 2] * 4


def test_lent_views_keep_their_overlap(device):
    x, out = np.arange(8, dtype=np.float32), np.zeros(1, np.int64)
    program["distance"](x[1:6], x[4:], out, grid=1, block=1, device=device)
    assert (out[0], x.tolist()) == (3, [0, 1, 2, 3, 1, 5, 6, 7])


@pytest.mark.gpu
def test_a_kernel_that_strays_between_lent_elements_harms_nothing():
    x = np.zeros(5, np.float32)
    program["fill"](kk.strided(x[::2]), 1, 5, grid=1, block=5, device="cuda")
    assert x.tolist() == [5, 0, 5, 0, 5]


@pytest.mark.gpu
def test_arrays_on_different_devices():
    host, there = np.ones(4, np.float32), kk.zeros(4, "f4", device="cuda")
    with pytest.raises(kk.ArgumentError, match=r"'x'.*cpu.*'y'.*cuda:0"):
        saxpy(1, host, there, 4, threads=4)
    with pytest.raises(kk.ArgumentError, match=r"'y'.*cuda:0.*cpu"):
        saxpy(1, host, there, 4, threads=4, device="cpu")
    saxpy(1, host, there, 4, threads=4, device="cuda")
    assert there.numpy().tolist() == [1] * 4


def test_devices(device, monkeypatch):
    assert kk.device(str(device)) is kk.device(device) is kk.device(device.kind) is device
    assert kk.device() is kk.devices()[0]
    assert saxpy.devices == [each for each in kk.devices() if each.kind != "metal"]
    assert device.name and device.limits.max_threads == 1024
    assert device.supports("float64") and not device.supports("teleportation")
    monkeypatch.setenv("KERNELKIT_DEVICE", str(device))
    assert kk.zeros(1, "f4").device is device


@pytest.mark.parametrize(
    ("spec", "words"), [("cuda:99", "not available"), ("metal", "Apple"), ("gpu", "names no device")]
)
def test_an_absent_device_is_never_the_cpu(spec, words, monkeypatch):
    if spec in map(str, kk.devices()):
        spec, words = f"{spec}:1", "not available"
    with pytest.raises(kk.DeviceError, match=words):
        saxpy(1, None, None, 0, threads=1, device=spec)
    monkeypatch.setenv("KERNELKIT_DEVICE", spec)
    with pytest.raises(kk.DeviceError, match="KERNELKIT_DEVICE"):
        kk.device()


def test_overlapping_views_of_different_strides_are_copied_as_they_were():
    x = np.arange(12, dtype=np.uint8)
    kk.asarray(x[::2]).copy_from(x[2:8])
    assert x[::2].tolist() == [2, 3, 4, 5, 6, 7]
