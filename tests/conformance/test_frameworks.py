"""PyTorch, CuPy, JAX and MLX arrays, with no copy."""

import numpy as np
import pytest
from cuda_kernels import COPY, SAXPY

import kernelkit as kk

saxpy = kk.kernel(SAXPY)
copy = kk.kernel(COPY)
address_of = kk.kernel("__global__ void address_of(const void* x, size_t* out) { *out = (size_t)x; }")


def seen_address(array, device):
    out = np.zeros(1, np.uint64)
    address_of(array, out, threads=1, device=device)
    return out[0]


def test_torch(torch, device):
    x, y = torch.arange(8.0, device=str(device)), torch.zeros(2, 2, device=str(device))
    for _ in range(2):
        saxpy(1, x[4:], y, 4, threads=4)
    assert y.tolist() == [[8, 10], [12, 14]]
    assert seen_address(x[4:], device) == x[4:].data_ptr()
    assert kk.asarray(y.T).numpy().tolist() == [[8, 12], [10, 14]]
    assert torch.from_dlpack(kk.asarray(x)).data_ptr() == x.data_ptr()
    for dtype in (torch.bfloat16, torch.float16, torch.int64, torch.bool, torch.float8_e4m3fn):
        made = kk.zeros(8, dtype, like=x)
        copy(x.to(dtype), made, 8, threads=8)
        assert (made.dtype, made.device, made.float().tolist()) == (
            dtype,
            x.device,
            x.to(dtype).float().tolist(),
        )


def test_torch_tensors_that_do_not_mean_what_their_memory_says(torch, device):
    from torch._subclasses.fake_tensor import FakeTensorMode

    where = str(device)
    y, z = torch.zeros(1, device=where), torch.tensor([1 + 2j], device=where)
    saxpy(1, y, y, 1, threads=1)
    copy(z, z, 1, threads=1)
    with FakeTensorMode():
        fake = torch.ones(2, device=where)[1:]
    for x, words in [
        (z.conj().imag, "negated"),
        (fake, "fake"),
        (torch.ones(1, device="meta"), "meta"),
        (torch.ones(1, device=where).to_sparse(), "sparse"),
        (torch.ones(1, device=where).expand(9), "C order"),
        (torch.ones(2, 2, device=where).T, "C order"),
        (torch.ones(1, device=where, dtype=torch.float64), "float64"),
    ]:
        with pytest.raises(kk.ArgumentError, match=f"'x'.*{words}"):
            saxpy(1, x, y, 1, threads=1)
    with pytest.raises(kk.ArgumentError, match="conjugated"):
        copy(z.conj(), z, 1, threads=1)
    with pytest.raises(kk.ArgumentError, match="'x'"):
        torch.vmap(lambda row: saxpy(1, row, y, 1, threads=1) or row)(torch.ones(2, 1, device=where))
    assert y.item() == 0


def test_readonly_of_a_torch_tensor(torch, device):
    first = kk.kernel("__global__ void first(float* x, float* out) { *out = *x; }")
    x, out = torch.arange(1.0, 9.0, device=str(device)), kk.zeros(1, "f4", device=device)
    for make, want in [
        (lambda: kk.readonly(x), 1),
        (lambda: kk.readonly(kk.readonly(x[1:])), 2),
        (lambda: kk.strided(kk.readonly(x[2::2])), 3),
        (lambda: kk.readonly(kk.strided(x[3::2])), 4),
    ] * 2:
        first(make(), out, threads=1)
        assert out.numpy()[0] == want and x._version == 0
    assert kk.asarray(kk.readonly(x)).shape == kk.empty(8, "f4", like=kk.readonly(x)).shape == (8,)
    assert kk.fingerprint(kk.readonly(x)) == kk.fingerprint(kk.readonly(x)) != kk.fingerprint(x)
    with pytest.raises(kk.ArgumentError, match="not contiguous"):
        first(kk.readonly(x[::2]), out, threads=1)
    for function in kk.readonly, lambda tensor: kk.tensor_map(tensor, 4):
        with pytest.raises(kk.ArgumentError, match="negated"):
            function(torch._neg_view(x))


@pytest.mark.parametrize("resident", [True, False], ids=["resident", "lent"])
@pytest.mark.parametrize("wrap", [lambda x: x, kk.asarray, kk.strided], ids=["plain", "view", "strided"])
def test_autograd_is_never_misled(torch, device, resident, wrap):
    where = str(device) if resident else "cpu"
    weight, x = torch.nn.Parameter(torch.ones(4, device=where)), torch.ones(4, device=where)
    loss = (weight * x).sum()
    with torch.no_grad():
        saxpy(1, wrap(weight), wrap(x), 4, threads=4, device=device)
    assert (x.tolist(), weight._version) == ([2] * 4, 0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(kk.ArgumentError, match=r"'x'.*requires_grad"):
        saxpy(1, wrap(weight), x, 4, threads=4, device=device)
    with torch.inference_mode():
        saxpy(1, x, wrap(result := torch.zeros(4, device=where)), 4, threads=4, device=device)
    assert result.tolist() == [2] * 4


@pytest.mark.gpu
def test_cupy():
    cupy = pytest.importorskip("cupy")
    x = cupy.arange(8, dtype="f4")
    y = kk.zeros(4, cupy.float32, like=x)
    for _ in range(2):
        saxpy(1, x[4:], y, 4, threads=4)
    assert isinstance(y, cupy.ndarray) and y.tolist() == [8, 10, 12, 14]
    assert seen_address(x[4:], "cuda") == x[4:].data.ptr
    assert cupy.from_dlpack(kk.asarray(np.ones(2), "cuda")).tolist() == [1, 1]
    for bad, words in [(x[::2], "C order"), (x[::-1], "C order"), (x.astype("f8"), "float64")]:
        with pytest.raises(kk.ArgumentError, match=f"'x'.*{words}"):
            saxpy(1, bad, y, 4, threads=4)
    saxpy(1, cupy.ones(0, "f4"), y, 0, threads=1)


@pytest.mark.gpu
def test_strided_and_overlapping_copies_on_the_gpu(torch):
    x = torch.arange(12, device="cuda", dtype=torch.int16).reshape(3, 4)
    expected = x.clone()
    expected[:, ::2] = x[:, 1::2]
    kk.asarray(x[:, ::2]).copy_from(x[:, 1::2])
    expected.view(-1)[1:] = expected.view(-1)[:-1].clone()
    kk.asarray(x.view(-1)[1:]).copy_from(x.view(-1)[:-1])
    expected[:, 3] = 7
    kk.asarray(x[:, 3]).copy_from(np.full(3, 7, np.int16))
    assert torch.equal(x, expected)
    assert kk.asarray(x.T, "cpu").numpy().tolist() == expected.T.tolist()


def test_jax(device):
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.arange(4, dtype="f4"), jax.devices({"cuda": "gpu"}.get(device.kind, "cpu"))[0]) + 1
    y, other = kk.zeros(4, jax.numpy.float32, like=x), kk.zeros(4, "f4", like=x)
    saxpy(2, x, y, 4, threads=4)
    assert isinstance(y, jax.Array) and y.device == x.device
    assert ((y + 1).tolist(), other.tolist()) == ([3, 5, 7, 9], [0] * 4)
    assert seen_address(x, device) == x.unsafe_buffer_pointer()
    scalar = kk.zeros((), "f4", like=x)
    saxpy(5, x, scalar, 1, threads=1)
    assert (scalar.item(), kk.zeros((), "f4", like=x).item(), jax.numpy.zeros(()).item()) == (5, 0, 0)
    with pytest.raises(kk.ArgumentError, match=r"'y'.*read-only.*like="):
        saxpy(2, y, x, 4, threads=4)
    with pytest.raises(kk.ArgumentError, match="jax_enable_x64"):
        kk.empty(4, "f8", like=x)
    with pytest.raises(kk.UnsupportedError, match="traced"):
        jax.jit(lambda x: saxpy(2, x, y, 4, threads=4))(x)


def test_mlx():
    mx = pytest.importorskip("mlx.core")
    if mx.metal.is_available():
        pytest.skip("MLX's arrays are on the Apple GPU, which takes no CUDA source")
    x = mx.arange(4, dtype=mx.float32) + 1
    y, other = kk.zeros(4, mx.float32, like=x), kk.zeros(4, "f4", like=x)
    saxpy(2, x, y, 4, threads=4)
    assert isinstance(y, mx.array)
    assert ((y + 1).tolist(), other.tolist()) == ([3, 5, 7, 9], [0] * 4)
    assert seen_address(x, "cpu") == np.asarray(memoryview(x)).ctypes.data
    halves = kk.empty(4, mx.bfloat16, like=x)
    copy(x.astype(mx.bfloat16), halves, 4, threads=4)
    assert halves.tolist() == [1, 2, 3, 4]
    with pytest.raises(kk.ArgumentError, match=r"'y'.*read-only"):
        saxpy(2, y, x, 4, threads=4)
    with pytest.raises(kk.ArgumentError, match=r"'x'.*C order"):
        saxpy(2, x[::2], y, 2, threads=2)
