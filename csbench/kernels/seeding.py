"""Seeding the generators that compiled code draws from, which are separate from Python's."""

import random

import numpy as np

from csbench.kernels.jit import kernel


@kernel
def seed_numba(seed: int) -> None:
    """Seed `np.random` and `random` as this thread's njit code sees them. Uses the low 32 bits."""
    np.random.seed(seed & 0xFFFFFFFF)  # noqa: NPY002
    random.seed(seed & 0xFFFFFFFF)
