import numba
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from jaxnn.hmm.cpu import simd


@numba.njit
def exp_and_log(x):
    exps, logs = x.copy(), x.copy()
    for index in range(0, len(x), simd.LANES):
        simd.store(exps, index, simd.exp(simd.load(x, index), -87))
        simd.store(logs, index, simd.log(simd.load(x, index)))
    return exps, logs


def test_exp_and_log_are_as_precise_as_their_inputs():
    x = np.linspace(-86, 86, 80_000, dtype=np.float32)
    assert (abs(exp_and_log(x)[0] / np.exp(x.astype(float)) - 1) < 4e-7 + 2e-8 * abs(x)).all()
    x = np.geomspace(1, 1e9, 80_000, dtype=np.float32)
    assert_allclose(exp_and_log(x)[1], np.log(x.astype(float)), rtol=4e-7)


def test_the_ends_of_the_range_are_exact():
    exps, logs = exp_and_log(np.array([0, -88, -1e30, -np.inf, np.nan, 1, 1, 1], np.float32))
    assert_array_equal(exps[:5], [1, 0, 0, 0, 0])
    assert logs[-1] == 0
