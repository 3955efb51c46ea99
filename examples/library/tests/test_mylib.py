import mylib
import numpy as np
import pytest

import kernelkit as kk
from kernelkit.testing import assert_close, assert_parity, pattern


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_activate(kk_device, dtype):
    x = pattern((3, 50), dtype)
    assert_close(mylib.activate(kk.asarray(x, kk_device)), np.where(x > 0, x, x / 4))


@pytest.mark.parametrize("width", [1, 129])
def test_row_sums(width):
    assert_parity(mylib.row_sums, mylib.row_sums_in_numpy, pattern((5, width), "float32"))
