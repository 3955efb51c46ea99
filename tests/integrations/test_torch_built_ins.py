"""The built-in ops under torch.compile, torch.export and PyTorch's other tracers."""

import gc
import weakref

import numpy as np
import pytest
from probe_ops import probe_max, probe_misdeclared, probe_subtract
from tracing_cases import RECURRENT, call_of, converted, eagerly, inputs_of, split, values

import kernelkit as kk
from kernelkit import ops
from kernelkit.testing import assert_exact

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("fresh_torch_compiler")


def tensors(arguments, device="cpu"):
    return converted(arguments, lambda x: torch.tensor(x, device=str(device)))


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, fullgraph=True, backend=backend, **options)


class Calling(torch.nn.Module):
    def __init__(self, function, **fixed):
        super().__init__()
        self.function, self.fixed = function, fixed

    def forward(self, arrays):
        return self.function(**arrays, **self.fixed)


def exported(function, arguments, **options):
    arrays, fixed = split(arguments)
    return torch.export.export(Calling(function, **fixed), (arrays,), **options)


@pytest.mark.parametrize("kind", ["plain", "packed", "pool"])
@pytest.mark.parametrize("name", RECURRENT)
def test_every_op_compiles_and_exports(device, name, kind):
    op, arguments = getattr(ops, name), call_of(name, kind)
    want = eagerly(name, arguments, device)
    module = exported(op, tensors(arguments, device), strict=False).module()
    for run in (compiled(op), lambda **given: module(split(given)[0])):
        given = tensors(arguments, device)
        assert_exact(tuple(run(**given)), want)
        if "state" in given:
            assert_exact(given["state"], want[1] if kind == "pool" else arguments["state"])


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_decoding_step_in_place(device, backend):
    def step(conv, scan, states, pool, out):
        y, _ = ops.causal_conv(**conv, state=states[1], state_out=states[1], out=out[:, :, ::2])
        state = states[0]
        z, same, history = ops.causal_conv(**conv | {"x": y}, state=state, state_out=state, all_states=True)
        w, _ = ops.mamba2_scan(**scan, state=pool)
        return z + 1, same * 2, history, w

    def run(function):
        scan = tensors(call_of("mamba2_scan", "pool"), device)
        written = torch.tensor(values(2, 2, 3, 6), device=str(device)), scan.pop("state")
        written += (torch.zeros(2, 5, 12, device=str(device)),)
        conv = tensors(inputs_of("causal_conv")[0], device)
        return [function(conv, scan, *written) for _ in range(2)], written

    assert_exact(run(compiled(step, backend)), run(step))


@pytest.mark.parametrize("name", RECURRENT)
def test_one_graph_serves_every_length(name):
    graphs = []
    run = compiled(getattr(ops, name), lambda graph, _: graphs.append(graph) or graph, dynamic=True)
    for tokens in (7, 9, 11):
        arguments = call_of(name, "packed", tokens)
        assert_exact(run(**tensors(arguments)), eagerly(name, arguments, "cpu"))
    assert len(graphs) == 1


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_with_any_length(strict):
    free = {"x": {1: torch.export.Dim("T")}, "weight": None, "bias": None}
    program = exported(ops.causal_conv, tensors(call_of("causal_conv", "plain")), dynamic_shapes=(free,), strict=strict)
    longer = call_of("causal_conv", "plain", 12)
    assert_exact(
        program.run_decompositions().module()(tensors(split(longer)[0])), eagerly("causal_conv", longer, "cpu")
    )


def test_a_saved_export_runs_in_another_process(run_python, tmp_path):
    arguments = call_of("mamba2_scan", "pool")
    torch.export.save(exported(ops.mamba2_scan, tensors(arguments)), tmp_path / "scan.pt2")
    torch.save(
        (tensors(split(arguments)[0]), torch.tensor(eagerly("mamba2_scan", arguments, "cpu")[0])), tmp_path / "io"
    )
    run_python(f"""
        import torch
        kk.integrations.torch.register_ops()
        arrays, want = torch.load({str(tmp_path / "io")!r})
        assert torch.equal(torch.export.load({str(tmp_path / "scan.pt2")!r}).module()(arrays)[0], want)
    """)


def test_the_first_call_of_a_process_may_be_a_compiled_one(run_python):
    run_python("""
        from kernelkit.ops import contiguous
        import torch
        graphs = []
        run = torch.compile(lambda x: contiguous(x.T), fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
        x = torch.rand(3, 4)
        assert torch.equal(run(x), x.T) and torch.equal(contiguous(x.T), run(x)) and len(graphs) == 1
    """)


def test_the_operators_pass_opcheck(device):
    calls = []

    class Recording(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            calls.append((operator, args))
            return operator(*args)

    plain, pool = (tensors(call_of("gated_delta", kind), device) for kind in ("plain", "pool"))
    with Recording():
        ops.gated_delta(**plain), ops.gated_delta(**pool)
    assert [str(each) for each, _ in calls] == ["kernelkit.gated_delta.default", "kernelkit.gated_delta.writing_1"]
    for operator, args in calls:
        assert set(torch.library.opcheck(operator, args).values()) == {"SUCCESS"}


def test_no_call_keeps_a_tensor_for_itself():
    """torch.compile's CUDA graphs refuse to record if one does."""
    run, given = compiled(ops.gated_delta), tensors(call_of("gated_delta", "packed", tokens=3))
    left = [weakref.ref(x) for x in (*split(given)[0].values(), *run(**given))]
    del given
    gc.collect()
    assert not any(each() is not None for each in left)


def test_contiguous(device):
    def function(x, out):
        ops.contiguous(x).add_(1)  # x itself, as in an eager call
        return ops.contiguous(x.T), ops.contiguous(x.T, out=out) is out

    x, out = (
        torch.zeros(3, 4, dtype=torch.int16, device=str(device)),
        torch.zeros(4, 3, dtype=torch.int16, device=str(device)),
    )
    x[0, 1] = 7
    turned, is_out = compiled(function)(x, out)
    assert x[0].tolist() == [1, 8, 1, 1] and is_out and turned.is_contiguous()
    assert turned.tolist() == out.tolist() == x.T.tolist()


@pytest.mark.filterwarnings("error::UserWarning")
def test_what_no_graph_can_hold_breaks_it():
    def function(x):
        return x + ops.equal(x, x * 1) + torch.from_numpy(ops.contiguous(x.numpy().T)).T

    x = torch.rand(2, 3)
    assert torch.equal(torch.compile(function, backend="eager")(x), x + 1 + x)
    torch.compiler.reset()
    with pytest.raises(torch._dynamo.exc.Unsupported, match="disable"):
        compiled(function)(x)
    with pytest.raises(kk.UnsupportedError, match="equal gives a Python value"):
        exported(ops.equal, {"a": x, "b": x}, strict=False)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_tracers_that_use_plain_tensors_do_not_miss_the_launch():
    from torch.fx.experimental.proxy_tensor import make_fx

    weight, x = torch.rand(6, 4), torch.rand(2, 5, 6)

    def function(x):
        return ops.causal_conv(x, weight)[0]

    want = function(x)
    assert torch.equal(make_fx(function)(x * 0)(x), want)
    assert torch.equal(torch.func.functionalize(function)(x), want)
    assert torch.equal(torch.vmap(function)(x[:, None])[:, 0], want)
    with pytest.raises(kk.UnsupportedError, match="causal_conv cannot write to its arguments"):
        torch.vmap(lambda x: ops.causal_conv(x, weight, out=want))(x[None])
    with pytest.raises(kk.UnsupportedError, match="empty axis"):
        torch.vmap(function)(x[None][:0])
    with pytest.raises(kk.UnsupportedError, match=r"causal_conv.*torch\.jit\.trace"):
        torch.jit.trace(function, x)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_both_ways_of_asking_see_those_tracers():
    from torch.fx.experimental.proxy_tensor import make_fx

    from kernelkit._tracing import torch_state

    assert torch_state.is_recording is kk._native.has_dispatch_key, "every op is slower with this PyTorch"
    answers = []

    def ask(x):
        answers.append((bool(torch_state.is_recording()), bool(torch_state._through_bindings())))
        return x + 1

    for run in (make_fx(ask), torch.vmap(ask), lambda x: torch.jit.trace(ask, x, check_trace=False), ask):
        run(torch.ones(1))
    assert answers == [(True, True)] * 3 + [(False, False)]


def test_a_gradient_is_an_error():
    x, weight = torch.rand(2, 5, 6), torch.rand(6, 4, requires_grad=True)

    def function(weight):
        return ops.causal_conv(x, weight)[0].sum()

    with pytest.raises(Exception, match="causal_conv is forward-only"):
        compiled(function)(weight)
    with torch.no_grad():
        assert torch.equal(compiled(function)(weight), function(weight))
    plain, forward_ad = weight.detach(), torch.autograd.forward_ad
    with pytest.raises(kk.ArgumentError, match="causal_conv is forward-only"):
        torch.func.grad(function)(plain)
    with pytest.raises(kk.UnsupportedError, match="no forward-mode derivative"):
        torch.func.jvp(function, (plain,), (plain,))
    want = function(plain)
    with forward_ad.dual_level():
        assert torch.equal(function(plain), want)
        with pytest.raises(kk.UnsupportedError, match="no forward-mode derivative"):
            function(forward_ad.make_dual(plain, plain))


def test_bad_arguments_get_the_words_of_an_eager_call():
    good = tensors(call_of("causal_conv", "plain"))
    for change, words in [
        ({"x": good["x"][0]}, r"causal_conv: x must have the shape \[B, T, C\]"),
        ({"x": 3}, "causal_conv: x: expected an array"),
        ({"weight": good["weight"][1:]}, "causal_conv: weight must have the shape"),
        ({"activation": "relu"}, "causal_conv: activation must be"),
        ({"out": good["x"]}, "causal_conv: out is written, so it must not overlap x"),
        ({"out": 3}, "causal_conv: out: expected an array"),
        ({"bias": np.ones(6, "f4")}, "causal_conv: while PyTorch traces, bias must be a tensor"),
    ]:
        torch.compiler.reset()
        with pytest.raises(Exception, match=words):
            compiled(ops.causal_conv)(**good | change)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_numbers_axes_and_dtypes(backend):
    def function(x, number):
        in_place = x.clone()
        probe_subtract(in_place, x[0], out=in_place)
        probe_subtract(in_place, 1, out=in_place)
        probe_subtract(in_place[1], x[1], out=in_place[1])
        differences = probe_subtract(x, x.shape[0]), probe_subtract(number, x), probe_subtract(x, -np.inf), in_place
        return *differences, probe_max(x, (0, -1), torch.float16), probe_max(x, 1, "float64"), probe_max(x, 0, np.int8)

    run = compiled(function, backend, dynamic=True)
    for rows, number in [(3, 0.1), (5, 0.1), (6, 2.5), (7, 4)]:
        x = torch.tensor(values(rows, 4))
        assert_exact(run(x, number), function(x, number))


def test_a_symbolic_size_as_an_operand_is_not_frozen():
    program = exported(
        lambda x: probe_subtract(x, x.shape[0]),
        {"x": torch.ones(3)},
        dynamic_shapes=({"x": {0: torch.export.Dim("n")}},),
    )
    assert program.module()({"x": torch.ones(5)}).tolist() == [-4] * 5


def test_a_wrongly_declared_result_is_caught():
    with pytest.raises(kk.Error, match=r"probe_misdeclared was traced as giving \['int32\[2\]'\]"):
        compiled(probe_misdeclared)(torch.ones(2))


@pytest.mark.gpu
def test_the_cuda_graphs_of_torch_compile():
    def step(x, weight, pool, indices):
        return ops.causal_conv(x * 2, weight, state=pool, state_indices=indices)[0] + 1

    weight, pool = torch.rand(6, 4, device="cuda"), torch.rand(5, 3, 6, device="cuda")
    torch._dynamo.mark_static_address(pool)  # or a graph that writes it is not captured
    run, twin = torch.compile(step, fullgraph=True, mode="reduce-overhead"), pool.clone()
    counters = torch._dynamo.utils.counters["inductor"]
    skips = counters["cudagraph_skips"]
    for number in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        x, indices = torch.rand(2, 1, 6, device="cuda"), torch.tensor([number % 2, 4], device="cuda")
        assert_exact((run(x, weight, pool, indices), pool), (step(x, weight, twin, indices), twin))
    assert counters["cudagraph_skips"] == skips
