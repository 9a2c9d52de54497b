"""adelie's best time to within 1% of a LASSO's final MSE, on the instance in an .npz file.

It needs NumPy 1, so `peers` runs this script in an environment of its own.
"""

import itertools
import statistics
import sys
import time

import adelie
import numpy as np


def main(path: str) -> None:
    saved = np.load(path)
    A, y, x, penalty = np.asfortranarray(saved["A"]), saved["y"], saved["x"], saved["penalty"]
    largest = np.abs(y @ A).max()

    def solve(steps: int, threads: int, tol: float) -> tuple[float, float]:
        """The seconds along a path of penalties, and the share by which the MSE is off."""
        start = time.perf_counter()
        state = adelie.grpnet(
            A,
            adelie.glm.gaussian(y),
            lmda_path=np.geomspace(largest, penalty, steps + 1)[1:] / y.size,
            tol=tol,
            n_threads=threads,
            intercept=False,
            early_exit=False,
            progress_bar=False,
        )
        seconds = time.perf_counter() - start
        return seconds, abs(np.mean((state.betas[-1].toarray() - x) ** 2) / saved["mse"] - 1)

    trials = {}
    for steps, threads in itertools.product((1, 3, 10), (1, 2)):
        tol = 1e-4
        while (outcome := solve(steps, threads, tol))[1] > 0.01:
            tol /= 10**0.5
        trials[steps, threads, tol] = outcome
    best = min(trials, key=trials.get)
    print(statistics.median(solve(*best)[0] for _ in range(5)), trials[best][1])


if __name__ == "__main__":
    main(sys.argv[1])
