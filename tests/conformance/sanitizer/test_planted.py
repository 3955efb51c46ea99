"""Every planted bug is found, and no corrected twin is flagged."""

import planted
import pytest

import kernelkit as kk
from kernelkit._backends.cpu.toolchain import find_toolchain
from kernelkit.testing import assert_exact

pytestmark = pytest.mark.parametrize(("suffix", "name"), planted.CASES)


def test_the_bug_is_found(device, suffix, name):
    kind, words = planted.BUGS[name]
    if name == "misaligned_vector" and find_toolchain().is_clang:
        pytest.skip("clang does not check the alignment of a struct that is copied whole")
    with kk.sanitize(), pytest.raises(kk.KernelFault) as caught:
        planted.launch(suffix, name, True, *(kk.asarray(each, device) for each in planted.arrays()))
    fault, message = caught.value, str(caught.value)
    assert fault.kind == kind and words in message, message
    assert f"planted.{suffix}:{fault.line}" in message
    assert f"thread {fault.thread} of block {fault.block}" in message
    assert fault.line in planted.marked_lines(suffix), message
    if kind != "assert":
        assert planted.marked_lines(suffix)[fault.line] in message
    if kind == "race":
        assert message.count("// here") == 2, message


def test_its_twin_is_not_flagged(device, suffix, name):
    got, want = ([kk.asarray(each, device) for each in planted.arrays()] for _ in range(2))
    with kk.sanitize():
        planted.launch(suffix, name, False, *got)
    planted.launch(suffix, name, False, *want)
    assert_exact(got, want)
    assert got[1].numpy().any() or got[2].numpy().any()
