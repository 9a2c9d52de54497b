"""A plug-in is a function from a problem to an estimate. Edit it, and run the experiment again."""

from typing import Any

import numpy as np

import csbench as cs


def most_active(prior: Any, n: int) -> int:
    """The largest support among a few signals drawn from the prior."""
    rng = np.random.default_rng(0)
    return max(int(prior.draw(n, rng).support.sum()) for _ in range(20))


def htp(problem: Any, *, step: float = 1.0, max_iter: int = 50) -> cs.Estimate:
    """Hard thresholding pursuit: keep the largest entries of a gradient step, and fit those."""
    A, y = problem.A, problem.y  # read-only; problem.noise_var and problem.prior are there too
    m, n = A.shape

    # The true number of non-zeros is unknown, so allow for the most that the prior is likely to
    # give. A fit of as many entries as there are measurements would amplify the noise.
    size = max(1, min(most_active(problem.prior, n), 3 * m // 4))

    column_energy = np.vdot(A, A) / n
    x, support = np.zeros(n), np.zeros(0, int)
    for iteration in range(1, max_iter + 1):
        proposal = x + step / column_energy * (A.T @ (y - A @ x))
        previous, support = support, np.sort(np.argsort(-np.abs(proposal))[:size])
        if np.array_equal(support, previous):
            return cs.Estimate(x, iterations=iteration)
        x = np.zeros(n)
        x[support] = np.linalg.lstsq(A[:, support], y)[0]
    return cs.Estimate(x, iterations=max_iter, converged=False)
