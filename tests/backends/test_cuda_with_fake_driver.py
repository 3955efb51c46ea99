"""The CUDA back end's own logic, against a fake driver, so that it runs where there is no GPU."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUDA is for Linux")


@pytest.fixture
def run(run_on_fake_cuda):
    return run_on_fake_cuda


def test_arrays_are_ordered_across_streams_and_freed_behind_their_last_use(run):
    run("""
        a, b = kk.zeros(1, "f4", device="cuda"), kk.zeros(1, "f4", device="cuda")
        copy(a, b, threads=1)
        assert calls() == ["allocate 0", "clear 0"] * 2 + ["launch 0"]
        copy(a, b, threads=1, stream=Stream(5))
        assert calls() == ["wait 5 1", "wait 5 1", "launch 5"]
        copy(a, b, threads=1, stream=Stream(5))
        assert calls() == ["launch 5"]
        del a
        assert calls() == ["wait 0 6", "free 0"]
        b.numpy()
        assert calls() == ["wait 0 6", "download 0", "synchronize 0"]
        with pytest.raises(kk.ArgumentError, match="stream"):
            copy(b, b, threads=1, stream=Stream(666))
        with pytest.raises(kk.ArgumentError, match="stream= takes"):
            copy(b, b, threads=1, stream=5)
    """)


def test_lending_copies_in_and_back_only_what_is_written(run):
    run("""
        x, y = np.ones(1, "f4"), np.ones(1, "f4")
        copy(x, y, threads=1, stream=Stream(5))
        work = [call for call in calls() if "load" in call or "launch" in call]
        assert work == ["upload 5", "upload 5", "launch 5", "download 5"]
        with pytest.raises(kk.LaunchError):
            copy(x, y, threads=1, block=4096, device="cuda")
        assert not any("download" in call for call in calls())
        gc.collect()
        assert kk.device("cuda").memory().in_use == 0
    """)


def test_lending_on_our_stream_goes_through_pinned_memory_and_never_waits(run):
    run("""
        stream, x, y = kk.Stream("cuda"), np.ones(1, "f4"), np.ones(1, "f4")
        copy(x, y, threads=1, stream=stream)
        work = [call.split()[0] for call in calls() if not call.startswith(("allocate", "free"))]
        assert work == ["pin", "host", "upload", "host", "upload", "launch", "download", "host"]
        kk.device("cuda").trim()
        assert "unpin 0" in calls()

        fake.fake_paint(255)
        rng = np.random.default_rng(0)
        for shape in [(300, 200, 170)] * 6 + [(5, 6, 7)] * 200:
            whole, want = np.zeros(shape, "f4"), np.zeros(shape, "i4")
            index = tuple(slice(None, None, rng.choice([1, 1, -1, 2, -3])) for _ in shape)
            index = tuple(slice(1, -1) if rng.random() < 0.2 else each for each in index)
            want[index] = -1
            copy(x, kk.strided(whole[index].transpose(rng.permutation(3))), threads=1, stream=stream)
            assert np.array_equal(whole.view("i4"), want)
    """)


def test_a_graph_is_a_chain_of_nodes_and_one_call_replays_it(run):
    run("""
        a, stream = kk.zeros(3, "f4", device="cuda"), kk.Stream("cuda")
        with kk.capture("cuda") as graph:
            copy(a, b := kk.zeros(3, "f4"), threads=1)
            a.copy_from(b)
        assert [call for call in calls() if "node" in call] == ["clear node 0 12", "kernel node 1", "copy node 1 12"]
        graph(), graph(stream=stream)
        assert calls() == ["replay 0", "wait 10 1", "wait 10 1", "replay 10"]
        fake.fake_capture(10, 1)
        graph(stream=stream)
        assert calls() == ["clear 10", "launch 10", "copy 10"]
        fake.fake_capture(10, 0)
        del graph
        eventually(lambda: "destroy graph 0" in calls())
    """)


def test_after_a_fault_every_waiter_hears_of_it(run):
    run("""
        import asyncio
        stream, a, errors = kk.Stream("cuda"), kk.zeros(1, "f4", device="cuda"), []
        copy(a, a, threads=1, stream=stream)
        event = stream.record()
        fake.fake_fail(700)
        stream.on_done(errors.append)
        async def main():
            errors.extend(await asyncio.gather(stream, event, return_exceptions=True))
        asyncio.run(main())
        assert len(errors) == 3 and all(error.device_lost and "are: copy." in str(error) for error in errors)
    """)


def test_an_array_of_a_known_kind_costs_no_driver_call(run):
    run("""
        kk.empty(5, "f4", device="cuda"), calls()
        for _ in range(3):
            kk.empty(5, "f4", device="cuda")
        assert calls() == [] and kk.device("cuda").memory().in_use == 0
        kk.empty(10 << 20, "u1", device="cuda")
        assert kk.empty(1020 << 20, "u1", device="cuda").shape == (1020 << 20,)
    """)


def test_a_profile_names_its_launches_to_nvtx(run):
    run("""
        from kernelkit._backends.cuda import nvtx
        (real_push, pop), names, Push = nvtx.functions(), [], ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p)
        assert real_push and pop
        push = Push(lambda name: names.append(name) or Push(real_push)(name))
        nvtx.functions = lambda: (ctypes.cast(push, ctypes.c_void_p).value, pop)
        with kk.profile() as profile:
            copy(a := kk.zeros(1, "f4", device="cuda"), a, threads=1)
        assert names == [b"copy"] and profile.stats["copy"].total == 1e-3
    """)


def test_profiles_count_their_own_launches_and_the_failed_ones(run):
    run("""
        a, stream = kk.zeros(1, "f4", device="cuda"), kk.Stream("cuda")
        with kk.profile() as outer:
            for _ in range(1000):
                copy(a, a, threads=1)
            with kk.profile() as inner:
                copy(a, a, threads=1, stream=stream)
            assert outer.stats["copy"].count == 1001 and inner.stats["copy"].count == 1
            copy(a, a, threads=1)
        copy(a, a, threads=1)
        fake.fake_fail(700)
        assert outer.stats["copy"].count == 1001 and "1 more failed" in str(outer)
    """)


def test_a_launch_holds_its_arrays_and_its_code_until_it_ends(run):
    run("""
        source, target = Foreign(), kk.zeros(1, "f4", device="cuda")
        alive = weakref.ref(source)
        copy(source, target, threads=1)
        del source, copy
        gc.collect()
        time.sleep(0.2)
        assert alive() is not None and "unload 0" not in calls()
        eventually(lambda: alive() is None)
        eventually(lambda: "unload 0" in calls())
    """)


def test_dropped_temporaries_do_not_pile_up(run):
    run("""
        target, device = kk.zeros(1, "f4", device="cuda"), kk.device("cuda")
        for _ in range(40):
            copy(Foreign(10 << 20), target, threads=1)
            assert device.memory().in_use < 200 << 20
    """)


def test_a_capture_is_left_alone(run):
    run("""
        a, b = kk.zeros(1, "f4", device="cuda"), kk.zeros(1, "f4", device="cuda")
        copy(a, b, threads=1, stream=Stream(5))
        fake.fake_capture(5, 1), fake.fake_calls()
        copy(a, b, threads=1, stream=Stream(5))
        with pytest.raises(kk.LaunchError, match="captured"):
            copy(np.ones(1, "f4"), b, threads=1, stream=Stream(5))
        time.sleep(0.1)
        assert [call for call in fake.fake_calls().decode().splitlines() if call.endswith(" 5")] == ["launch 5"]
    """)


def test_a_read_back_is_one_copy_and_one_wait(run):
    run("""
        a = kk.asarray(np.arange(6, dtype="f4").reshape(2, 3), "cuda")
        calls()
        assert a.numpy().tolist() == [[0, 1, 2], [3, 4, 5]]
        assert calls() == ["download 0", "synchronize 0"]
        fake.fake_capture(0, 1)
        with pytest.raises(kk.LaunchError, match="captured"):
            a.numpy()
        fake.fake_capture(0, 0), fake.fake_fail(700)
        with pytest.raises(kk.KernelFault):
            a.numpy()
    """)


def test_errors_have_their_classes(run):
    run("""
        a = kk.zeros(150 << 20, "f4", device="cuda")
        with pytest.raises(kk.OutOfMemoryError, match="629145600 bytes.*629145600 in use"):
            kk.empty(150 << 20, "f4", device="cuda")
        copy(a, a, threads=1)
        for status, error in [(701, kk.LaunchError), (700, kk.KernelFault), (999, kk.DeviceError)]:
            fake.fake_fail(status)
            with pytest.raises(error, match="launching copy.*FAKE_ERROR"):
                copy(a, a, threads=1)
    """)


def test_an_inherited_gpu_is_an_error(run):
    run("""
        a = kk.zeros(1, "f4", device="cuda")
        copy(a, a, threads=1)
        if (child := os.fork()) == 0:
            for use in (lambda: copy(a, a, threads=1), a.numpy, lambda: kk.device("cuda")):
                with pytest.raises(kk.DeviceError, match="fork"):
                    use()
            assert [device.kind for device in kk.devices()] == ["cpu"]
            copy(x := np.ones(1, "f4"), x, threads=1)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"FAKE_INIT_STATUS": "100"}, "finds no GPU"), ({"FAKE_VERSION": "12040"}, r"CUDA 12\.4.*580")],
)
def test_a_driver_that_will_not_do_says_why(run, settings, words):
    script = f"""
        assert [device.kind for device in kk.devices()] == ["cpu"]
        with pytest.raises(kk.DeviceError, match={words!r}):
            kk.device("cuda")
    """
    run(script, **settings)


def test_importing_and_defining_need_no_numpy():
    script = "import sys, kernelkit; kernelkit.kernel('__global__ void f() {}'); print('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


def test_nothing_opens_the_driver_until_it_is_needed(run_python, driver_folder):
    script = """
        import sys
        kernel = kk.kernel("__global__ void f(float* x) { *x = 1; }")
        kernel.signature, kernel.compile("sm_90"), kernel(np.zeros(1, "f4"), threads=1)
        assert "libcuda.so" not in open("/proc/self/maps").read()
        assert not {"torch", "jax", "cupy", "ml_dtypes", "rich", "elftools"} & sys.modules.keys()
    """
    run_python(script, LD_LIBRARY_PATH=str(driver_folder))


def test_tuning_times_by_events_and_compares_large_arrays_on_the_device(run, no_results):
    run("""
        @kk.autotune({"block": [32, 64, 4096]}, reference=lambda x, y: None)
        def tuned(x, y, *, block):
            copy(x, y, threads=1, block=block)

        x, y = kk.zeros(1 << 20, "f4", device="cuda"), kk.zeros(1 << 20, "f4", device="cuda")
        in_use = kk.device("cuda").memory().in_use
        gc.disable()
        with kk.Stream("cuda"):
            report = tuned.tune(x, y)
        assert [(t.status, t.time) for t in report.trials] == [("ok", pytest.approx(1e-3))] * 2 + [("failed", None)]
        assert "Fake (sm_90a)" in str(report)
        eventually(lambda: kk.device("cuda").memory().in_use == in_use)  # the collector may be freeing the copies
        calls()
        tuned(x, y)
        assert [call for call in calls() if not call.startswith("wait")] == ["launch 0"]

        with kk.Stream("cuda") as stream:
            fake.fake_capture(stream.__cuda_stream__()[1], 1)
            with pytest.raises(kk.LaunchError, match="being captured"):
                tuned(y, y)
    """)


@pytest.mark.parametrize("healthy_calls", [0, 3], ids=["while it is checked", "while it is timed"])
def test_a_trial_that_faults_is_named_and_skipped_until_its_kernel_changes(run, no_results, healthy_calls):
    script = """
        source = "__global__ void copy(const float* source, float* target) { *target = *source; }"
        kernels, ran = {"copy": kk.kernel(source + os.environ["EDIT"])}, []

        @kk.autotune({"block": [32, 64, 128]})
        def tuned(x, y, *, block):
            kernels["copy"](x, y, threads=1, block=block)
            ran.append(block)
            if ran.count(64) > int(os.environ["HEALTHY"]):
                fake.fake_fail(700)

        x, y = kk.zeros(1, "f4", device="cuda"), kk.zeros(1, "f4", device="cuda")
        try:
            print(*(trial.status for trial in tuned.tune(x, y).trials), 64 in ran)
        except kk.TuneError as error:
            print(error, error.__cause__.device_lost)
    """
    outputs = [run(script, EDIT=edit, HEALTHY=str(healthy_calls)) for edit in ("", "", "", "// edited")]
    assert outputs[0].startswith("tuned: block=64 faulted the GPU") and outputs[0].endswith("True\n")
    assert outputs[1:] == ["ok skipped ok False\n"] * 2 + outputs[:1]


def test_a_callback_of_xla_works_on_its_stream_alone(run):
    run("""
        from types import SimpleNamespace
        from kernelkit._tracing import xla_buffers
        buffers, ours = [Foreign(), Foreign()], kk.Stream("cuda")
        x, y = (xla_buffers.array_of(each, writable) for each, writable in zip(buffers, (False, True)))
        calls()

        def body():
            copy(x, spare := kk.empty(1, "f4", like=x), threads=1)
            y.copy_from(spare)
            assert calls() == ["allocate 5", "launch 5", "copy 5"]

        with ours:
            xla_buffers.run_on_stream(SimpleNamespace(stream=5), y.device, body)
        y.device.memory()
        assert calls() == ["wait 0 6", "free 0"]
        copy(x, y, threads=1)
        assert calls() == ["launch 0"]
        with pytest.raises(kk.DeviceError, match="XLA's stream"):
            xla_buffers.run_on_stream(SimpleNamespace(stream=666), y.device, body)
    """)


def test_an_operator_keeps_no_tensor_that_pytorch_frees_in_order(run):
    if pytest.importorskip("torch", minversion="2.10").version.cuda:
        pytest.skip("this PyTorch would call the fake driver too")
    run("""
        import torch
        from kernelkit._backends import base
        from kernelkit._runtime import interop
        from kernelkit._runtime.view import View
        memory, adapter = kk.zeros(1, "f4", device="cuda"), interop.adapter_for(torch.Tensor)
        place = base.Place(base.Allocation(None, memory._place.address), 0)

        def is_kept(**options):
            'A host tensor stands for one on the GPU.'
            tensor = torch.ones(1)
            view = View(memory.device, place, memory._code, memory._layout, 0, adapter.library, tensor)
            copy(view, memory, threads=1, **options)
            left = weakref.ref(tensor)
            del tensor, view
            return left() is not None

        def body(x):
            return torch.tensor([is_kept(), is_kept(), is_kept(stream=Stream(5))])

        operator = kk.integrations.torch.op("test::keeps", body, fake=print)
        assert operator(torch.ones(1)).tolist() == [False, False, True] and is_kept()
    """)
