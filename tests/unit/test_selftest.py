import sys

import pytest

import kernelkit as kk
from kernelkit._cli import selftest, selftest_checks
from kernelkit._cli.main import main


def only(monkeypatch, *words):
    for checks in ("CHECKS", "APPLE_CHECKS"):
        kept = {title: check for title, check in getattr(selftest, checks).items() if any(w in title for w in words)}
        monkeypatch.setattr(selftest, checks, kept)


@pytest.mark.any_language
def test_everything_passes(device, capsys):
    status = main(["selftest", str(device)])
    output = capsys.readouterr().out
    assert status == 0 and " 0 failed" in output, output
    assert output.count(" ok\n") >= 15 and ("reflection" in output) == (device.kind == "metal")


def test_a_wrong_result_or_an_error_fails_it_and_the_rest_still_runs(monkeypatch, capsys):
    only(monkeypatch, "lent host", "atomics", "pool")
    idle = {"saxpy": lambda *arguments, **geometry: None}
    monkeypatch.setattr(selftest_checks, "_kernel", idle.__getitem__)
    assert main(["selftest", "cpu"]) == 1
    output = capsys.readouterr().out
    assert all(text in output for text in ("Wrong: expected [1.0, 3.0", "KeyError", "1 passed, 2 failed, 0 skipped"))


def test_a_mac_without_its_gpu_fails(monkeypatch, capsys):
    only(monkeypatch, "pool")

    def absent(wanted):
        raise kk.DeviceError("no PyObjC")

    monkeypatch.setitem(sys.modules["kernelkit._runtime.devices"].KINDS, "metal", absent)
    monkeypatch.setattr(selftest, "_IS_MAC", True)
    assert main(["selftest"]) == 1
    assert "no PyObjC" in capsys.readouterr().out


@pytest.mark.metal
@pytest.mark.fake_metal
def test_a_layout_that_metal_sees_otherwise_fails_it(monkeypatch, capsys):
    only(monkeypatch, "reflection")
    fake = sys.modules["fake_metal"]
    monkeypatch.setattr(fake.reflection.MTLStructMember, "offset", lambda member: member.place * 2)
    assert main(["selftest", "metal"]) == 1
    assert "the offset of m.narrow is 2 here and 4 to Metal" in capsys.readouterr().out
    monkeypatch.setattr(sys.modules["objc"], "registerMetaDataForSelector", lambda *_: fake.bridge.registered.clear())
    main(["selftest", "metal"])
    assert "skipped: PyObjC does not" in capsys.readouterr().out
