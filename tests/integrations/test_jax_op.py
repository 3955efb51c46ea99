"""integrations.jax.op, and the built-in ops on JAX's tracers."""

import math
from functools import partial

import numpy as np
import probe_ops
import pytest
from probe_ops import probe_max, probe_misdeclared, probe_subtract
from tracing_cases import RECURRENT, call_of, converted, eagerly, kernels, split, values

import kernelkit as kk
from kernelkit import ops
from kernelkit.integrations.jax import op
from kernelkit.testing import assert_exact

jax = pytest.importorskip("jax")
jnp = jax.numpy


def on(device, x):
    try:
        place = jax.devices("gpu" if str(device) != "cpu" else "cpu")[0]
    except RuntimeError:
        pytest.skip("this JAX has no CUDA")
    return jax.device_put(x, place)


def ramp(device, *shape):
    return on(device, np.arange(math.prod(shape), dtype="f4").reshape(shape))


def like_first(x, *rest, **keywords):
    return x


@partial(op, outputs=like_first)
def cube(x, y, *, a=1.0):
    kernels["cube"](x, a, y, math.prod(x.shape), threads=math.prod(x.shape))


@partial(op, outputs=like_first)
def cube_gradient(dy, x, dx):
    kernels["cube_gradient"](dy, x, 1.0, dx, math.prod(x.shape), threads=math.prod(x.shape))


def test_jit_vmap_and_control_flow(device):
    x = ramp(device, 3, 4)
    want = np.asarray(x) ** 3
    assert_exact(cube(x), want)
    assert_exact(jax.jit(lambda x: cube(x.T + 1, a=2.0) - 1)(x), 2 * (np.asarray(x).T + 1) ** 3 - 1)
    assert_exact(jax.vmap(cube, 1, 1)(x), want)
    assert_exact(jax.jit(jax.vmap(jax.vmap(cube)))(x), want)
    assert_exact(jax.lax.scan(lambda _, row: ((), cube(row)), (), x)[1], want)
    assert cube(x[:0]).shape == (0, 4) and cube(x).device == x.device


def test_custom_vjp(device):
    differentiable = jax.custom_vjp(cube_of := lambda x: cube(x))
    differentiable.defvjp(lambda x: (cube_of(x), x), lambda x, dy: (cube_gradient(dy, x),))
    gradient, x = jax.grad(lambda x: 2 * differentiable(x).sum()), ramp(device, 3, 4)
    for function in (gradient, jax.jit(gradient), jax.jit(jax.vmap(gradient))):
        assert_exact(function(x), 6 * np.asarray(x) ** 2)


def test_it_is_ordered_with_the_work_of_xla(device):
    steps = 200_000 if device.kind == "cuda" else 2000
    slow = op(lambda x, y: kernels["slow_increment"](x, y, steps, grid=1, block=len(x)), outputs=like_first)

    @jax.jit
    def chain(x):
        for _ in range(5):
            x = slow(x * 2)
        return x

    x = ramp(device, 32)
    with kk.Stream(device):  # which must not take the launches
        results = [chain(x + step) for step in range(4)]
    assert_exact(results, [32 * (np.asarray(x) + step) + 31 for step in range(4)])


@pytest.mark.gpu
def test_launches_go_to_the_stream_of_xla():
    from jax.experimental.buffer_callback import buffer_callback

    from kernelkit._runtime import scope

    seen = {}
    ours = op(lambda x, y: seen.update(ours=scope.innermost_stream().__cuda_stream__()[1]), outputs=like_first)
    x = ramp("cuda", 4)
    theirs = buffer_callback(lambda context, y, x: seen.update(theirs=context.stream), x)
    jax.jit(lambda x: theirs(ours(x)))(x).block_until_ready()
    assert seen["ours"] == seen["theirs"] != 0


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "float16", "bfloat16", "float8_e4m3fn", "complex64"])
def test_trees_dtypes_temporaries_and_several_results(device, dtype):
    def swap(pair, label, first, second):
        assert label == "text" and not pair["a"].writable and first.device is device
        spare = kk.empty(pair["b"].shape, pair["b"].dtype, like=first)
        spare.copy_from(pair["b"])
        first.copy_from(spare)
        second.copy_from(pair["a"])

    swapped = op(swap, outputs=lambda pair, label: (pair["b"], pair["a"]))
    a, b = ramp(device, 2, 3).astype(dtype), on(device, np.ones((), dtype))
    assert_exact(jax.jit(lambda a, b: swapped({"a": a, "b": b}, "text"))(a, b), (b, a))


def test_a_call_is_compiled_once_for_each_set_of_static_values():
    traces = []
    fill = op(
        lambda x, number, y: y.copy_from(np.frombuffer(repr(number).ljust(4).encode(), "u1")),
        outputs=lambda x, number: traces.append(number) or jax.ShapeDtypeStruct((4,), "uint8"),
    )
    numbers = [1, 1.0, True, 0.0, -0.0, math.nan]
    for number in numbers * 2:
        assert bytes(fill(ramp("cpu", 1), number).tolist()).decode().strip() == repr(number)
    assert len(traces) == len(numbers)


def test_a_tuned_function(device):
    @kk.autotune({"block": [32, 64]})
    def tuned(x, y, *, block):
        kernels["cube"](x, 1.0, y, len(x), threads=len(x), block=block)

    x = ramp(device, 100)
    assert_exact(jax.jit(op(tuned, outputs=like_first))(x), np.asarray(x) ** 3)


def test_refusals():
    x = ramp("cpu", 4)
    for transformation in (jax.grad, jax.jacfwd, lambda f: jax.jit(jax.grad(f))):
        with pytest.raises(kk.UnsupportedError, match=r"cube is forward-only.*custom_vjp"):
            transformation(lambda x: cube(x).sum())(x)
    for call, words in [
        (lambda: op(cube, outputs=x), "outputs must be a function"),
        (lambda: op(print, outputs=lambda x: x.shape)(x), "outputs must give a jax.ShapeDtypeStruct"),
        (lambda: op(print, outputs=lambda x: np.ones(2))(x), "jax_enable_x64"),
        (lambda: cube(x, a=set()), "cube: an argument that is no JAX array must be hashable"),
        (lambda: cube(jax.random.key(0)), "kernels cannot take an array of key"),
    ]:
        with pytest.raises(kk.ArgumentError, match=words):
            call()
    for function, words in [
        (lambda x, y: kernels["cube"](y, 1.0, x, 4, threads=4), "'y'.*read-only"),
        (lambda x, y: kk.zeros(4, "f4", like=x), "must write its results to its last arguments"),
    ]:
        with pytest.raises(Exception, match=words):
            op(function, outputs=like_first)(x).block_until_ready()
    with pytest.raises(kk.UnsupportedError, match=r"integrations\.jax\.op"):
        jax.jit(lambda x: kernels["cube"](x, 1.0, x, 4, threads=4))(x)


def test_sharded_arrays(run_python):
    script = """
        import jax
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
        same = kk.integrations.jax.op(lambda x, y: y.copy_from(x), outputs=lambda x: x)
        mesh = Mesh(jax.devices("cpu"), ("d",))
        x = jax.device_put(np.arange(8, dtype="f4"), NamedSharding(mesh, P("d")))
        assert jax.jit(same)(x).tolist() == list(range(8))
        total = jax.shard_map(lambda x: jax.lax.psum(same(x), "d"), mesh=mesh, in_specs=P("d"), out_specs=P())
        assert total(x).tolist() == jax.jit(total)(x).tolist() == [4, 6, 8, 10]
    """
    run_python(script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")


@pytest.mark.parametrize("kind", ["plain", "packed", "pool"])
@pytest.mark.parametrize("name", RECURRENT)
def test_every_op_under_jit_and_vmap(device, name, kind):
    arguments = call_of(name, kind)
    arrays, fixed = split(converted(arguments, partial(on, device)))
    first, want = next(iter(arrays)), eagerly(name, arguments, device)

    def function(x, arrays):
        return getattr(ops, name)(**arrays | {first: x}, **fixed)

    assert_exact(jax.jit(function)(arrays[first], arrays), want)
    halved = eagerly(name, arguments | {first: arguments[first] / 2}, device)
    both = jax.vmap(function, (0, None))(jnp.stack([arrays[first], arrays[first] / 2]), arrays)
    assert_exact(both, tuple(map(np.stack, zip(want, halved, strict=True))))
    assert_exact(arrays, split(arguments)[0])  # a pool too


@pytest.mark.parametrize("name", RECURRENT)
def test_vmap_over_sequences_is_one_launch(name):
    first = call_of(name, "pool")
    first |= {"state": first["state"][:2], "state_indices": None}
    weight = {"causal_conv": "bias", "mamba2_scan": "A"}.get(name, "a_exp")
    for changed, is_loop in [(("state", "mask"), False), ((weight,), True)][: 1 if name == "gated_delta" else 2]:
        second = first | {each: first[each][::-1] for each in changed}
        mapped = {each: on("cpu", np.stack([first[each], second[each]], 1)) for each in changed}
        fixed = converted(first, partial(on, "cpu"))
        run = jax.vmap(lambda mapped, fixed=fixed: getattr(ops, name)(**fixed | mapped), 1)
        want = zip(eagerly(name, first, "cpu"), eagerly(name, second, "cpu"), strict=True)
        assert_exact(run(mapped), tuple(map(np.stack, want)))
        assert ("stablehlo.while" in jax.jit(run).lower(mapped).as_text()) == is_loop


def test_a_donated_pool_is_updated_in_place(device):
    arguments = call_of("causal_conv", "pool")
    arrays, fixed = split(converted(arguments, partial(on, device)))
    pool = arrays.pop("state") + 0
    address = pool.unsafe_buffer_pointer()
    got = jax.jit(lambda pool: ops.causal_conv(**arrays, **fixed, state=pool), donate_argnums=0)(pool)
    assert got[1].unsafe_buffer_pointer() == address
    assert_exact(got, eagerly("causal_conv", arguments, device))


def test_contiguous_equal_and_constants(device):
    x, weight = ramp(device, 1, 4, 3), ramp(device, 3, 2)
    assert_exact(jax.jit(jax.vmap(lambda x: ops.contiguous(x.T)))(x), np.asarray(x).transpose(0, 2, 1))
    assert_exact(jax.jit(lambda a: a * ops.causal_conv(x, weight)[0])(1.0), ops.causal_conv(x, weight)[0])
    with pytest.raises(kk.UnsupportedError, match="equal gives a Python value"):
        jax.jit(ops.equal)(x, x)


def test_refusals_of_the_ops_come_while_tracing():
    x, weight = ramp("cpu", 1, 4, 3), ramp("cpu", 3, 2)
    for call, kind, words in [
        (lambda x: ops.causal_conv(x, weight, out=x), kk.UnsupportedError, "immutable.*leave out out="),
        (lambda x: ops.causal_conv(x, weight, state=x[:, :1], state_out=x), kk.UnsupportedError, "state_out="),
        (lambda x: ops.causal_conv(x, weight.T), kk.ArgumentError, "causal_conv: weight must have the shape"),
        (lambda x: ops.causal_conv(x[0], weight), kk.ArgumentError, "causal_conv: x must have the shape"),
        (lambda x: ops.causal_conv(x, weight, activation={1}), kk.ArgumentError, "activation must be"),
        (lambda x: ops.causal_conv(x, kk.asarray(weight)), kk.ArgumentError, "weight must be a JAX array"),
        (lambda x: probe_max(x, (0, x.sum())), kk.ArgumentError, "axis must hold plain numbers"),
        (jax.grad(lambda x: ops.causal_conv(x, weight)[0].sum()), kk.UnsupportedError, "causal_conv is forward-only"),
    ]:
        with pytest.raises(kind, match=words):
            jax.jit(call).trace(x)
    stopped = jax.grad(lambda x: (x * ops.causal_conv(jax.lax.stop_gradient(x), weight)[0]).sum())
    assert_exact(jax.jit(stopped)(x), ops.causal_conv(x, weight)[0])
    with pytest.raises(Exception, match="expected int32"):
        jax.jit(probe_misdeclared)(x).block_until_ready()


def test_numbers_axes_and_dtypes():
    host = values(3, 4, 5)
    got = jax.jit(lambda x: (probe_subtract(2, x), probe_max(x, (0, -1), jnp.bfloat16)))(on("cpu", host))
    assert_exact(got, (2 - host, host.max((0, 2)).astype("bfloat16")))
    assert_exact(jax.vmap(lambda x: probe_max(x, 0))(on("cpu", host)), host.max(1))


@pytest.mark.parametrize(
    ("a", "b", "axes"),
    [((3, 4), (3, 2, 4), (0, 0)), ((4, 3), (3, 4), (1, None)), ((2, 4), (3,), (None, 0)), ((3, 4), None, (0, None))],
)
def test_batched_operands_need_one_call(a, b, axes):
    operands = on("cpu", values(*a)), on("cpu", values(*b, seed=1)) if b else 0.5
    run = jax.vmap(probe_subtract, axes)
    want = jax.vmap(jnp.subtract, axes)(*operands)
    assert_exact(run(*operands), want)
    probe_ops.calls.clear()
    run(*operands).block_until_ready()
    assert probe_ops.calls == [want.shape]
    assert_exact(jax.vmap(run, (0, None))(jnp.stack([operands[0]] * 2), operands[1]), jnp.stack([want] * 2))
