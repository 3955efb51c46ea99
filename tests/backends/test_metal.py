"""The Apple back end, on a fake of Metal's API that enforces its rules and runs nothing until it is waited for."""

import gc
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from fake_metal import Misuse, commands, machine, misuses
from fake_metal.buffers import MTLBuffer

import kernelkit as kk
from kernelkit._backends import base
from kernelkit._backends.metal import api
from kernelkit._backends.metal.device import MetalDevice
from kernelkit._runtime import devices

pytestmark = [pytest.mark.metal, pytest.mark.fake_metal]
ADD = """
kernel void add(const device float* x, device float* y, uint i [[thread_position_in_grid]]) { y[i] += x[i]; }
"""
add = kk.kernel(ADD)


def on_gpu(values, dtype="f4"):
    return kk.asarray(np.array(values, dtype), "metal")


def another_mac(monkeypatch, **settings):
    for name, value in settings.items():
        monkeypatch.setattr(machine, name, value)
    return devices.Device(MetalDevice(api.open_gpu.__wrapped__()))


@pytest.fixture
def backend():
    return kk.device("metal")._backend


def test_the_device():
    metal = kk.device("metal")
    assert kk.devices()[-2] is metal is kk.device("metal:0") and metal in add.devices
    assert (metal.kind, metal.name, metal.limits.max_shared_bytes) == ("metal", "Fake GPU", 32768)
    assert [metal.supports(each) for each in ("float16", "bfloat16", "float64")] == [True, True, False]


@pytest.mark.parametrize(("macos", "version", "has_bfloat"), [(13, 300, False), (14, 310, True), (26, 320, True)])
@pytest.mark.parametrize("fast_math", [False, True])
def test_each_macos_gets_its_language_and_its_math_switches(
    monkeypatch, cache_dir, macos, version, has_bfloat, fast_math
):
    device, out = another_mac(monkeypatch, macos=macos), np.zeros(1, "i4")
    source = "kernel void f(device int* out) { *out = __METAL_VERSION__; }"
    kk.kernel(source, fast_math=fast_math)(out, threads=1, device=device)
    ((_, options),) = machine.compiled
    assert (out[0], device._backend.compiler.macros["__METAL_VERSION__"]) == (version, str(version))
    assert (options.is_fast, options.has_fast_functions, device.supports("bfloat16")) == (
        fast_math,
        fast_math,
        has_bfloat,
    )


def test_a_mac_that_will_not_do_says_why(monkeypatch):
    assert another_mac(monkeypatch, has_display=False).name == "Fake GPU"
    with pytest.raises(kk.DeviceError, match="macOS 13"):
        another_mac(monkeypatch, macos=12)
    with pytest.raises(kk.DeviceError, match="no Apple GPU"):
        another_mac(monkeypatch, has_gpu=False)
    monkeypatch.setitem(sys.modules, "Metal", None)
    with pytest.raises(kk.DeviceError, match="pip install pyobjc-framework-Metal"):
        another_mac(monkeypatch)


def test_each_kind_of_geometry_has_its_dispatch():
    x, y = on_gpu(np.ones(12)), on_gpu(np.zeros(12))
    add(x, y, threads=10, block=4)
    add(x, y, threads=8, block=4)
    add(x, y, grid=3, block=4)
    add(x, y, threads=0)
    assert [entry[:2] for entry in machine.log] == [
        ("threads", (10, 1, 1)),
        ("groups", (2, 1, 1)),
        ("groups", (3, 1, 1)),
    ]
    assert y.numpy().tolist() == [3] * 8 + [2, 2, 1, 1]


def test_the_limit_is_the_pipelines(monkeypatch, cache_dir):
    device = another_mac(monkeypatch, most_threads=96)
    kernel, x = kk.kernel(ADD), np.ones(200, "f4")
    assert kernel.compile(device).max_threads == 96
    kernel(x, x, threads=200, device=device)
    assert machine.log[-1][2] == (96, 1, 1) and len(machine.compiled) == 1
    with pytest.raises(kk.LaunchError, match=r"128 .* 96 on metal"):
        kernel(x, x, threads=200, block=128, device=device)


def test_threadgroup_arguments_are_sized_in_sixteens_and_within_the_limit():
    kernel = kk.kernel("""
    kernel void f(device int* out, threadgroup int* a [[threadgroup(2)]], threadgroup int* b [[threadgroup(0)]],
                  threadgroup int* unused [[threadgroup(1)]], uint i [[thread_position_in_grid]]) {
        threadgroup int own[250];
        a[0] = 1, b[4] = 2, own[i] = 3;
        threadgroup_barrier(metal::mem_flags::mem_threadgroup);
        *out = a[0] + 10 * b[4] + 100 * own[0];
    }""")
    out = on_gpu([0], "i4")
    kernel(out, threads=1, shared=[20, 0, 4])
    assert (machine.log[-1][3], out.numpy()[0]) == ({0: 32, 1: 16, 2: 16}, 321)
    with pytest.raises(kk.LaunchError, match=r"31776 .* 31760"):
        kernel(out, threads=1, shared=[31744, 16, 16])


@pytest.mark.parametrize("count", [1024, 1025])
def test_a_value_past_4096_bytes_goes_in_a_buffer(count):
    source = "struct Table { int at[N]; }; kernel void f(constant Table& t, device int* out) { *out = t.at[N - 1]; }"
    out = on_gpu([0], "i4")
    kk.kernel(source, defines={"N": count})({"at": range(count)}, out, threads=1)
    gc.collect()
    assert out.numpy()[0] == count - 1


@pytest.mark.parametrize("families", [machine.families, {2002}], ids=["apple", "other"])
def test_constant_memory_at_an_offset_that_metal_refuses(monkeypatch, families):
    device = another_mac(monkeypatch, families=families)
    kernel = kk.kernel("kernel void f(constant short* x, device short* out) { *out = x[0] + 100 * x[-2]; }")
    x, out = np.arange(9, dtype="i2"), np.zeros(1, "i2")
    for start in (7, 8):
        kernel(kk.strided(x[start::-2]), out, threads=1, device=device)
        assert out[0] == start + 100 * (start - 2)
    assert device.limits.warp_size == (32 if 1002 in families else 64)


def test_lent_views_keep_their_strides_and_their_overlap():
    source = "kernel void f(device int* a, device int* b, uint i [[thread_position_in_grid]]) { a[2 * i] = b[2 * i]; }"
    x = np.arange(7, dtype="i4")
    kk.kernel(source)(kk.strided(x[1::2]), kk.strided(x[2::2]), threads=3, device="metal")
    assert x.tolist() == [0, 2, 2, 4, 4, 6, 6]


def test_what_metal_cannot_take_is_refused_by_name():
    y = on_gpu([0])
    with pytest.raises(kk.UnsupportedError, match=r"add: argument 'x'.*kk\.Pointer"):
        add(kk.Pointer(4096), y, threads=1)
    with pytest.raises(kk.UnsupportedError, match="CUDA source cannot run on metal"):
        kk.kernel("__global__ void f(float* y) {}")(y, threads=1)
    for parameter in ("constant List& list", "const device List* list"):
        source = f"struct List {{ device List* next[2]; int n; }}; kernel void f({parameter}) {{}}"
        with pytest.raises(kk.UnsupportedError, match="pointer inside the argument list"):
            kk.kernel(source).compile("metal")
    assert not machine.log


def test_apples_errors_point_into_the_users_header(tmp_path):
    (tmp_path / "helper.h").write_text("#pragma once\n\ninline int one() {\n    return nothing;\n}\n")
    (tmp_path / "main.metal").write_text('\n#include "helper.h"\nkernel void f(device int* out) { *out = one(); }')
    with pytest.raises(kk.CompileError, match="Apple's compiler") as caught:
        kk.kernel(tmp_path / "main.metal").compile("metal")
    error = caught.value
    assert (error.file, error.line, error.text.strip()) == (str(tmp_path / "helper.h"), 4, "return nothing;")


def test_a_pipeline_that_is_refused_is_a_compile_error():
    source = "kernel void f(device int* out) { threadgroup int big[9000]; big[*out] = 1; *out = big[out[1]]; }"
    with pytest.raises(kk.CompileError, match=r"36000.*32768"):
        kk.kernel(source).compile("metal")


def test_the_kernels_of_a_source_share_a_library_and_a_warm_start_only_loads(monkeypatch, cache_dir):
    source, x = ADD + ADD.replace("add", "again"), np.ones(1, "f4")
    for is_warm in (False, True):
        device, program = another_mac(monkeypatch), kk.program(source)
        for name in program:
            assert program[name].compile(device).from_cache == is_warm
            program[name](x, x, threads=1, device=device)
    assert (len(machine.compiled), x[0]) == (2, 16)


@pytest.mark.parametrize("size", [0, 1, 3, 4, 8, 1025])
@pytest.mark.parametrize(("start", "other"), [(0, 0), (4, 8), (1, 0), (4, 3)])
def test_transfers_of_any_size_at_any_offset(backend, size, start, other):
    queue, data = backend.default_queue, np.arange(size).astype("u1")
    first, second = on_gpu(np.full(1100, 7), "u1"), on_gpu(np.full(1100, 9), "u1")
    here, there = base.Place(first._place.allocation, start), base.Place(second._place.allocation, other)
    queue.upload(here, data)
    queue.copy(there, here, size)
    queue.clear(here, size)
    queue.download(returned := np.empty(size, "u1"), there)
    assert returned.tolist() == data.tolist()
    assert first.numpy().tolist() == [7] * start + [0] * size + [7] * (1100 - start - size)
    assert second.numpy().tolist() == [9] * other + data.tolist() + [9] * (1100 - other - size)
    assert (("copy", size) in machine.log) == (size > 0 and not (size | start | other) % 4)


def test_an_upload_waits_for_the_launch_that_reads_the_old_values():
    x, y = on_gpu([1]), on_gpu([0])
    add(x, y, threads=1)
    x.copy_from(np.array([5], "f4"))
    assert (x.numpy()[0], y.numpy()[0]) == (5, 1)


def test_memory_in_use_by_the_gpu_is_neither_reused_nor_held_for_ever():
    y, x = on_gpu([0]), on_gpu([1])
    allocation = weakref.ref(x._place.allocation)
    add(x, y, threads=1)
    del x
    fresh = kk.empty(1, "f4", device="metal")
    assert fresh._place.allocation.handle is not allocation().handle
    commands.finish()
    deadline = time.monotonic() + 30
    while allocation() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert allocation() is None and y.numpy()[0] == 1


def test_the_pool_reuses_buffers_and_temporaries_do_not_fill_the_device(monkeypatch):
    device = another_mac(monkeypatch, memory_bytes=8 << 20)
    handle = kk.empty(1000, "u1", device=device)._place.allocation.handle
    assert kk.empty(1001, "u1", device=device)._place.allocation.handle is handle
    for _ in range(30):
        kk.zeros(1 << 20, "u1", device=device)
        assert device.memory().reserved < 6 << 20
    held = [kk.empty(4 << 20, "u1", device=device) for _ in range(2)]
    with pytest.raises(kk.OutOfMemoryError, match=f"cannot allocate 1 bytes.* {8 << 20} in use"):
        kk.empty(1, "u1", device=device)
    held.clear()
    monkeypatch.setattr(machine, "free_bytes", 1000)
    with pytest.raises(kk.OutOfMemoryError, match="cannot allocate 2000 bytes"):
        kk.empty(2000, "u1", device=device)
    assert device.memory() == base.Memory(0, 0)


def test_more_launches_than_a_queue_holds():
    x, y = on_gpu([1]), on_gpu([0])
    for _ in range(600):
        add(x, y, threads=1)
    assert y.numpy()[0] == 600


@pytest.mark.parametrize("has_ended", [False, True], ids=["pending", "ended"])
def test_every_command_buffers_error_is_raised_once(backend, has_ended):
    x, y = on_gpu([1]), on_gpu([0])
    machine.errors += [None, 3, None, 2, None]
    for _ in range(3):
        add(x, y, threads=1)
    x.copy_from(y)
    add(x, y, threads=1)
    if has_ended:
        kk.device("metal").trim()
    event = backend.default_queue.record()
    with pytest.raises(kk.KernelFault, match="add failed on the GPU: injected error 3; later, so did a copy") as caught:
        y.numpy()
    assert (caught.value.kind, y.numpy()[0]) == ("out-of-bounds", 3)
    for wait in (event.synchronize, lambda: backend.new_queue().wait(event)):
        with pytest.raises(kk.KernelFault):
            wait()


def test_a_bad_address_is_a_fault_and_nothing_is_copied_back():
    y = np.ones(1, "f4")
    with pytest.raises(kk.KernelFault, match="add failed"):
        add(None, y, threads=1, device="metal")
    add(y, y, threads=1, device="metal")
    assert y[0] == 2


def test_events_and_their_times(backend):
    queue, x = backend.new_queue(), on_gpu([1])
    assert queue.record().has_ended and queue.record().gpu_times() is None
    events = []
    for _ in range(2):
        queue.clear(x._place, 4)
        events.append(queue.record())
    events[0].synchronize()
    assert [event.has_ended for event in events] == [True, False]
    times = [moment for event in events for moment in event.gpu_times()]
    assert 0 < times[0] < times[1] < times[2] < times[3] and queue.record().gpu_times() == tuple(times[2:])


def test_queues_follow_each_other_through_the_arrays_that_they_share(backend):
    other, x, y, z = backend.new_queue(), on_gpu([1]), on_gpu([0]), on_gpu([0])
    add(x, y, threads=1)
    y._place.allocation.usage.use(other, False)
    z._place.allocation.usage.use(other, True)
    other.copy(z._place, y._place, 4)
    add(x, y, threads=1)
    assert (y.numpy()[0], z.numpy()[0]) == (2, 1)


def test_threads():
    x, totals = on_gpu([1]), []

    def count():
        y = kk.zeros(1, "f4", device="metal")
        for _ in range(150):
            add(x, y, threads=1)
            kk.zeros(300, "u1", device="metal")
        totals.append(y.numpy()[0])

    threads, interval = [threading.Thread(target=count) for _ in range(4)], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert totals == [150] * 4


def test_an_encoder_is_ended_and_nothing_committed_when_encoding_is_interrupted(monkeypatch):
    x = on_gpu([1])

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(commands.MTLComputeCommandEncoder, "setBuffer_offset_atIndex_", interrupt)
        add(x, x, threads=1)
    gc.collect()
    assert (misuses, x.numpy()[0]) == ([], 1)


def test_an_inherited_gpu_is_an_error_and_the_cpu_works(run_python):
    script = f"""
        import os, pytest
        add, a = kk.kernel({ADD!r}), kk.zeros(1, "f4", device="metal")
        add(a, a, threads=1)
        if (child := os.fork()) == 0:
            uses = [lambda: add(a, a, threads=1), a.numpy, lambda: kk.device("metal"), a.device.trim, a.device.memory]
            for use in [*uses, lambda: kk.empty(1, "f4", device=a.device)]:
                with pytest.raises(kk.DeviceError, match="fork"):
                    use()
            add(x := np.ones(1, "f4"), x, threads=1)
            os._exit(len(fake_metal.misuses) + (x[0] != 2) + any(each.kind == "metal" for each in kk.devices()))
        print(os.waitpid(child, 0)[1], a.numpy())
    """
    assert run_python(script) == "0 [0.]\n"


@pytest.mark.parametrize(
    ("rule", "breach"),
    [
        ("a buffer of 0", lambda c: machine.device.newBufferWithLength_options_(0, 0)),
        ("4097", lambda c: c.computeCommandEncoder().setBytes_length_atIndex_(bytes(4097), 4097, 0)),
        ("multiple of 16", lambda c: c.computeCommandEncoder().setThreadgroupMemoryLength_atIndex_(8, 0)),
        ("index 31", lambda c: c.computeCommandEncoder().setBuffer_offset_atIndex_(None, 0, 31)),
        ("a blit of 3", lambda c: c.blitCommandEncoder().fillBuffer_range_value_(MTLBuffer(8), (0, 3), 0)),
        ("open encoder", lambda c: (c.blitCommandEncoder(), c.commit())),
        ("never ends", lambda c: c.waitUntilCompleted()),
    ],
)
def test_the_fake_is_strict(rule, breach):
    with pytest.raises(Misuse, match=rule), sys.modules["objc"].autorelease_pool():
        breach(machine.device.newCommandQueueWithMaxCommandBufferCount_(1).commandBuffer())
    gc.collect()
    misuses.clear()


def test_cuda_source_defaults_to_a_device_that_takes_it():
    program = kk.program("__device__ int done; __global__ void f() { done = 1; }")
    program["f"](threads=1)
    assert program.variable("done").numpy() == 1 and program["f"].compile().max_threads == 1024
