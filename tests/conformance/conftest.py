import pytest

import kernelkit as kk
from kernelkit._runtime.instances import Instances
from kernelkit._runtime.targets import compiler_for


@pytest.fixture(autouse=True)
def also_compiled_by_nvrtc(request, monkeypatch):
    """Without a GPU, every kernel that would be launched on one must at least compile."""
    # A test with a cache of its own counts compiles.
    applies = "device" in request.fixturenames and "cache_dir" not in request.fixturenames
    if not applies or request.config.getoption("--without-nvrtc") or request.node.get_closest_marker("metal"):
        return
    if any(each.kind == "cuda" for each in kk.devices()):
        return
    make_plan = Instances._make_plan

    def make_plan_and_compile(self, variant):
        plan = make_plan(self, variant)
        self.build(compiler_for("sm_90a"), dict(variant[1]))
        return plan

    monkeypatch.setattr(Instances, "_make_plan", make_plan_and_compile)
