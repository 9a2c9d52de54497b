"""Keeping BLAS's threads asleep. Once woken they spin, and halve the speed of the next kernels."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[Any]:
    limited: AbstractContextManager[Any] = _pools().limit(limits=1, user_api="blas")
    return limited
