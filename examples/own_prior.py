"""A prior of your own, with its bound: sparse signals whose non-zeros are exponential."""

from dataclasses import dataclass

import numpy as np

import csbench as cs


@dataclass(frozen=True)
class SparseExponential(cs.Prior):
    sparsity: float

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return (rng.random(n) < self.sparsity) * rng.exponential(size=n)

    def scalar_channel(self) -> cs.Density:
        """The claim that entries are independent draws from this. The denoiser follows too."""
        return cs.Density(lambda x: -x, between=(0, 40), atoms={0: 1 - self.sparsity})


if __name__ == "__main__":
    experiment = cs.Experiment(
        n=500,
        trials=10,
        rate=[0.4, 0.6],
        snr_db=25,
        prior=SparseExponential(0.1),
        algorithms=["gamp", "lasso", "lmmse"],
    )
    results = cs.run(experiment, out="runs/own-prior")
    print(cs.leaderboard(results))
