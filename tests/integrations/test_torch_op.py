"""integrations.torch.op."""

import itertools

import pytest
from tracing_cases import kernels

import kernelkit as kk
from kernelkit.integrations.torch import op

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("fresh_torch_compiler")
names = (f"kk_test::op{number}" for number in itertools.count())


def launch_cube(x, a=1.0):
    y = kk.empty(x.shape, x.dtype, like=x)
    kernels["cube"](x, a, y, x.numel(), threads=x.numel())
    return y


def launch_gradient(dy, x, a):
    dx = kk.empty(x.shape, x.dtype, like=x)
    kernels["cube_gradient"](dy, x, a, dx, x.numel(), threads=x.numel())
    return dx


def launch_accumulate(x, y):
    kernels["accumulate"](x, y, x.numel(), threads=x.numel())


def like_first(x, *rest, **keywords):
    return torch.empty_like(x)


cube = op("kk_test::cube", launch_cube, fake=like_first, backward=launch_gradient)
bare_cube = op("bare_cube", launch_cube, fake=like_first)
accumulate = op("kk_test::accumulate", launch_accumulate, fake=None, mutates=("y",))


def ramp(device, count=6, **options):
    return torch.arange(float(count), device=str(device), **options)


def test_opcheck(device):
    assert cube is torch.ops.kk_test.cube.default and bare_cube is torch.ops.kernelkit_user.bare_cube.default
    for operator, arguments in [
        (cube, (ramp(device, requires_grad=True), 2.0)),
        (bare_cube, (ramp(device),)),
        (accumulate, (ramp(device), ramp(device))),
    ]:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
def test_a_backward_kernel(device, backend):
    def loss(x):
        return cube(x + 1, 2.0).sum() + (cube(x) * 3).sum()

    run = torch.compile(loss, fullgraph=True, backend=backend, dynamic=True) if backend else loss
    for count in (6, 9):
        x = ramp(device, count, requires_grad=True)
        value = run(x)
        value.backward()
        assert value.item() == (2 * (x + 1) ** 3 + 3 * x**3).sum().item()
        assert x.grad.tolist() == (6 * (x + 1) ** 2 + 9 * x**2).tolist()


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_a_backward_with_several_results_keywords_and_shared_gradients(backend):
    def forward(x, y, bias=None, *, by: float = 2.0) -> tuple[torch.Tensor, torch.Tensor]:
        return x + y, (by * x).exp()

    def backward(gradients, x, y, bias, *, by, result):
        assert bias is None
        return gradients[0] + gradients[1] * by * result[1], gradients[0], None

    both = op(next(names), forward, fake=lambda x, *_, **__: (like_first(x), like_first(x)), backward=backward)
    x, y = (torch.rand(4, dtype=torch.float64, requires_grad=True) for _ in range(2))
    if backend is None:
        assert torch.autograd.gradcheck(both, (x, y))
        assert torch.autograd.gradcheck(lambda x: both(x, y.detach(), by=0.5)[1], (x,))
    else:
        torch.compile(lambda: sum(both(x, y, by=3.0)).sum(), fullgraph=True, backend=backend)().backward()
        torch.testing.assert_close((x.grad, y.grad), (1 + 3 * (3 * x).exp(), torch.ones_like(y)))


@pytest.mark.parametrize("backend", [None, "inductor"])
def test_writing_an_argument(device, backend):
    def step(x, y):
        before = y * 1
        accumulate(x * 2, y[2:])
        return before, y + 1

    y = torch.ones(8, device=str(device))
    before, after = (torch.compile(step, fullgraph=True, backend=backend) if backend else step)(ramp(device), y)
    assert (before.tolist(), y.tolist()) == ([1] * 8, [1, 1, 1, 3, 5, 7, 9, 11])
    assert after.tolist() == (y + 1).tolist()


def test_autograd_hears_of_a_write_by_any_means():
    def overwrite(y):
        y.numpy()[:] = 5

    weight, y = torch.ones(2, requires_grad=True), torch.ones(2)
    loss, operator = (weight * y).sum(), op(next(names), overwrite, fake=None, mutates="y")
    operator(y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        operator(made_here := torch.ones(2))
    assert made_here.tolist() == [5, 5]


def test_a_missing_derivative_is_never_zero():
    x = ramp("cpu", requires_grad=True)
    with pytest.raises(kk.ArgumentError, match=r"bare_cube is forward-only.*backward="):
        bare_cube(x)
    with pytest.raises(Exception, match="bare_cube is forward-only"):
        torch.compile(lambda x: bare_cube(x), fullgraph=True, backend="aot_eager")(x)
    with pytest.raises(kk.ArgumentError, match="forward-only"):
        accumulate(x, torch.ones(6))
    with torch.no_grad():
        assert bare_cube(x).tolist() == (x**3).tolist()
    with pytest.raises(kk.ArgumentError, match="no second derivative"):
        torch.autograd.grad(cube(x).sum(), x, create_graph=True)
    with pytest.raises(kk.UnsupportedError, match="no forward-mode derivative"):
        torch.func.jvp(cube, (x.detach(),), (torch.ones(6),))
    with pytest.raises(kk.UnsupportedError, match=r"torch\.func"):
        torch.func.grad(lambda x: cube(x).sum())(x.detach())


@pytest.mark.parametrize(
    ("gradient", "words"),
    [
        (lambda dy, x, a: None, "x requires a gradient.*gave NoneType"),
        (lambda dy, x, a: dy[1:], r"tensor of \[6\] on cpu, but backward gave \[5\]"),
        (lambda dy, x, a: (dy, None), r"one gradient for each tensor \(x\), not 2"),
    ],
)
def test_a_wrong_backward_is_named(gradient, words):
    operator = op(next(names), launch_cube, fake=like_first, backward=gradient)
    with pytest.raises(kk.ArgumentError, match=words):
        operator(ramp("cpu", requires_grad=True)).sum().backward()


def test_bad_definitions():
    def of_a_list(xs: list[torch.Tensor]):
        return xs[0].clone()

    def of_a_dict(x, options: dict):
        return x.clone()

    def nothing(x) -> None:
        pass

    for name, fn, options, words in [
        ("a b", launch_cube, {}, "name is like"),
        ("kk_test::cube", launch_cube, {}, "exists already"),
        ("kernelkit::mine", launch_cube, {}, "for the built-in ops"),
        ("bad", 3, {}, "fn must be a function"),
        ("bad", launch_cube, {"fake": None}, "fake= must be a function"),
        ("bad", launch_cube, {"mutates": ("z",)}, "z"),
        ("bad", lambda *xs: xs[0], {}, "cannot make an operator"),
        ("bad", lambda _x: _x, {}, "_x must not start with an underscore"),
        ("bad", of_a_dict, {}, "options"),
        ("bad", nothing, {}, "mutates= must name"),
        ("bad", launch_accumulate, {"mutates": "y", "backward": print}, "cannot have mutates="),
        ("bad", of_a_list, {"backward": launch_gradient}, "xs must be a single tensor"),
    ]:
        with pytest.raises(kk.ArgumentError, match=words):
            op(name, fn, **{"fake": like_first} | options)
    with pytest.raises(kk.ArgumentError, match=r"returned nothing.*mutates="):
        op("bad", launch_accumulate, fake=like_first)(torch.ones(2), torch.ones(2))
    with pytest.raises(kk.ArgumentError, match=r"cube.*'x'.*float64"):
        cube(torch.ones(2, dtype=torch.float64))


def test_it_runs_in_the_order_of_pytorch_inside_a_stream_of_ours(device):
    x, y = ramp(device), torch.zeros(6, device=str(device))
    with kk.Stream(device):
        kernels["slow_increment"](x, y, 300_000, grid=1, block=6)
        got = cube(y).tolist()
    assert got == ((x + 1) ** 3).tolist()


def test_dispatch_modes_and_lazy_negation_are_respected():
    from torch.fx.experimental.proxy_tensor import make_fx

    assert make_fx(lambda x: cube(x))(torch.zeros(6))(ramp("cpu")).tolist() == (ramp("cpu") ** 3).tolist()
    assert cube(torch.tensor([1 + 2j]).conj().imag).tolist() == [-8]


def test_whatever_watches_operators_sees_it():
    x, seen = ramp("cpu"), []

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    with Watching():
        cube(x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        cube(x)
    assert seen == [cube] and "kk_test::cube" in {event.name for event in profile.events()}
    assert cube(x.to("meta")).is_meta
    in_autocast = op(name := next(names), lambda x: x + 1, fake=like_first)
    torch.library.register_autocast(name, "cpu", torch.bfloat16)
    with torch.autocast("cpu"):
        assert in_autocast(x).dtype == torch.bfloat16


@pytest.mark.filterwarnings("error::UserWarning")
def test_torch_compile_stays_out_of_it_after_giving_up_on_the_caller():
    caller = torch.compiler.disable(lambda x: (cube(x), cube(x, 2)), recursive=False)
    assert [each.tolist() for each in torch.compile(lambda x: caller(x + 1), backend="eager")(torch.ones(1))] == [
        [8],
        [16],
    ]


def test_arguments_are_the_same_by_every_route():
    seen = []

    def fn(x, a: float = 1.0, dtype: torch.dtype = torch.float16, *, sizes: list[int] | None = None, type=""):
        seen.append((repr(a), dtype, sizes, type))
        return x.clone()

    def backward(dy, x, *args, **kwargs):
        fn(x, *args, **kwargs)
        return dy

    operator, x = op(next(names), fn, fake=like_first, backward=backward), ramp("cpu", requires_grad=True)
    operator(x).sum().backward()
    operator(a=2, x=x, sizes=(3,), type="t").sum().backward()
    assert seen == [("1.0", torch.float16, None, "")] * 2 + [("2.0", torch.float16, [3], "t")] * 2
    assert cube(a=2, x=x).tolist() == cube(x, 2.0).tolist()
    with pytest.raises(TypeError, match=r"kk_test::cube.*'x'"):
        cube()


def test_a_bare_launch_says_what_to_use():
    class Bare(torch.nn.Module):
        def forward(self, x):
            return launch_cube(x)

    x = ramp("cpu")
    for trace in (
        lambda: torch.export.export(Bare(), (x,), strict=False),
        lambda: torch.vmap(launch_cube)(x[None]),
        lambda: torch.func.grad(lambda x: kk.asarray(x))(x),
        lambda: torch.func.functionalize(lambda x: launch_accumulate(x, x))(x),
    ):
        with pytest.raises(kk.UnsupportedError, match=r"integrations\.torch\.op"):
            trace()
    either = kk.first_of(launch_cube, lambda x: x**3)
    assert torch.vmap(either)(x[None]).tolist() == [(x**3).tolist()]


@pytest.mark.filterwarnings("ignore:.*Dynamo")
def test_a_bare_launch_breaks_the_graph_of_torch_compile():
    kernel = kernels["accumulate"]

    def function(x):
        kernel(x, y := x + 1, 6, threads=6)
        return y * 2

    want = function(x := ramp("cpu"))
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.compile(function, backend="aot_eager", fullgraph=True)(x)
    torch.compiler.reset()
    assert torch.compile(function, backend="aot_eager")(x).tolist() == want.tolist() == (4 * x + 2).tolist()


def test_neither_library_is_imported_for_the_user(run_python):
    run_python("""
        import pytest, sys
        from kernelkit.integrations import jax, torch
        assert kk.ops.contiguous(x := np.ones(2)) is x
        for call in (lambda: torch.op("f", print, fake=None), torch.register_ops, lambda: jax.op(print, outputs=print)):
            with pytest.raises(kk.UnsupportedError, match="import .* first"):
                call()
        assert not {"torch", "jax"} & sys.modules.keys()
    """)


@pytest.mark.gpu
def test_a_cuda_graph_replays_it():
    x, total = ramp("cuda"), torch.zeros(6, device="cuda")
    accumulate(cube(x), torch.zeros_like(x))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        accumulate(cube(x + 1), total)
    assert total.tolist() == [0] * 6, "the capture ran the kernels"
    graph.replay()
    x.zero_()
    graph.replay()
    assert total.tolist() == ((ramp("cpu") + 1) ** 3 + 1).tolist()


@pytest.mark.gpu
def test_the_cuda_graphs_of_torch_compile():
    """They refuse to record if anything still holds an intermediate, as `x + 1` is."""
    run = torch.compile(lambda x: cube(x + 1, 2.0) * 2, fullgraph=True, mode="reduce-overhead")
    counters = torch._dynamo.utils.counters["inductor"]
    skips = counters["cudagraph_skips"]
    for step in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        x = (ramp("cuda") + step).requires_grad_()
        y = run(x)
        assert y.tolist() == (4 * (x + 1) ** 3).tolist(), step
        y.sum().backward()
        assert x.grad.tolist() == (12 * (x + 1) ** 2).tolist(), step
    assert counters["cudagraph_skips"] == skips
