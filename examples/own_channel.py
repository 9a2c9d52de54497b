"""A sensor that saturates. Its sampler and its likelihood give GAMP's output step and the bound."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import norm

import csbench as cs


@dataclass(frozen=True)
class Clipped(cs.Channel):
    limit: float = 0.4

    def sample(self, z, noise_var, rng):
        return np.clip(rng.normal(z, np.sqrt(noise_var)), -self.limit, self.limit)

    def log_likelihood(self, y, z, noise_var):
        """A density between the limits, and a probability at each of them."""
        deviation = np.sqrt(noise_var)
        at_limit = norm.logsf(self.limit, np.sign(y) * z, deviation)
        return np.where(np.abs(y) < self.limit, norm.logpdf(y, z, deviation), at_limit)


if __name__ == "__main__":
    experiment = cs.Experiment(
        n=500,
        rate=[0.5, 0.8],
        gamma_db=40,
        trials=5,
        prior=cs.BernoulliGaussian(0.1),
        channel=Clipped(limit=0.4),
        algorithms=["gamp", "lasso"],
    )
    print(cs.leaderboard(cs.run(experiment, out="runs/own-channel")))
