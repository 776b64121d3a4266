import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from jaxnn.machine import one_blas_thread


def fewest_threads():
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_blas_gets_its_threads_back_when_the_last_of_two_callers_ends():
    if not any(pool["user_api"] == "blas" for pool in threadpool_info()):
        pytest.skip("this BLAS has no threads to set")
    with threadpool_limits(2, "blas"):
        before, first, second = fewest_threads(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert fewest_threads() == 1
        second.__exit__(None, None, None)
        assert fewest_threads() == before
