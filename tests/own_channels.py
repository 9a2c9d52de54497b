"""Channels as users write them."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats

import csbench as cs


def log_normal(residual, variance):
    return -0.5 * (residual**2 / variance + np.log(2 * np.pi * variance))


def noisy(z, noise_var, rng):
    return z + np.sqrt(noise_var) * rng.standard_normal(z.size)


@dataclass(frozen=True)
class OnlySampled(cs.Channel):
    def sample(self, z, noise_var, rng):
        return 3 + 2 * noisy(z, noise_var, rng)


@dataclass(frozen=True)
class Scaled(cs.Channel):
    """Gaussian noise in disguise. Its list makes it unhashable."""

    gain: list = field(default_factory=lambda: [1.0])
    claimed: float = 1.0
    constant: float = 0.0

    def sample(self, z, noise_var, rng):
        return self.gain[0] * noisy(z, noise_var, rng)

    def log_likelihood(self, y, z, noise_var):
        variance = self.claimed * noise_var * self.gain[0] ** 2
        return log_normal(y - self.gain[0] * z, variance) + self.constant


@dataclass(frozen=True)
class Impulses(cs.Channel):
    share: float = 0.05
    ratio: float = 1000
    gain: float = 1

    def sample(self, z, noise_var, rng):
        is_loud = rng.random(z.size) < self.share
        return noisy(self.gain * z, np.where(is_loud, self.ratio, 1) * noise_var, rng)

    def log_likelihood(self, y, z, noise_var):
        quiet = np.log(1 - self.share) + log_normal(y - self.gain * z, noise_var)
        loud = np.log(self.share) + log_normal(y - self.gain * z, self.ratio * noise_var)
        return np.logaddexp(quiet, loud)


@dataclass(frozen=True)
class Sign(cs.Channel):
    def sample(self, z, noise_var, rng):
        return np.sign(noisy(z, noise_var, rng))

    def log_likelihood(self, y, z, noise_var):
        return special.log_ndtr(y * z / np.sqrt(noise_var))


@dataclass(frozen=True)
class Clipped(cs.Channel):
    limit: float = 0.3

    def sample(self, z, noise_var, rng):
        return np.clip(noisy(z, noise_var, rng), -self.limit, self.limit)

    def log_likelihood(self, y, z, noise_var):
        beyond = special.log_ndtr((np.sign(y) * z - self.limit) / np.sqrt(noise_var))
        return np.where(np.abs(y) >= self.limit, beyond, log_normal(y - z, noise_var))


@dataclass(frozen=True)
class Student(cs.Channel):
    degrees: float = 3

    def sample(self, z, noise_var, rng):
        return z + np.sqrt(noise_var) * rng.standard_t(self.degrees, z.size)

    def log_likelihood(self, y, z, noise_var):
        return stats.t.logpdf(y, self.degrees, z, np.sqrt(noise_var))


@dataclass(frozen=True)
class Laplace(cs.Channel):
    def sample(self, z, noise_var, rng):
        return rng.laplace(z, np.sqrt(noise_var / 2))

    def log_likelihood(self, y, z, noise_var):
        return -np.abs(y - z) / np.sqrt(noise_var / 2) - 0.5 * np.log(2 * noise_var)


@dataclass(frozen=True)
class Tanh(cs.Channel):
    def sample(self, z, noise_var, rng):
        return noisy(np.tanh(3 * z), noise_var, rng)

    def log_likelihood(self, y, z, noise_var):
        return log_normal(y - np.tanh(3 * z), noise_var)


@dataclass(frozen=True)
class Dropouts(cs.Channel):
    share: float = 0.2

    def sample(self, z, noise_var, rng):
        return np.where(rng.random(z.size) < self.share, 0, noisy(z, noise_var, rng))

    def log_likelihood(self, y, z, noise_var):
        kept = np.log(1 - self.share) + log_normal(y - z, noise_var)
        return np.where(y == 0, np.log(self.share), kept)


@dataclass(frozen=True)
class Counts(cs.Channel):
    def sample(self, z, noise_var, rng):
        return rng.poisson(20 * np.exp(z))

    def log_likelihood(self, y, z, noise_var):
        return stats.poisson.logpmf(y, 20 * np.exp(z))


@dataclass(frozen=True)
class Magnitude(cs.Channel):
    def sample(self, z, noise_var, rng):
        return noisy(np.abs(z), noise_var, rng)

    def log_likelihood(self, y, z, noise_var):
        return log_normal(y - np.abs(z), noise_var)


@dataclass(frozen=True)
class Needle(cs.Channel):
    """A narrow peak on a flat background, and away from z = y."""

    def sample(self, z, noise_var, rng):
        junk = rng.standard_normal(z.size)
        return np.where(rng.random(z.size) < 0.1, junk, noisy(1.7 * z, noise_var, rng))

    def log_likelihood(self, y, z, noise_var):
        kept = np.log(0.9) + log_normal(y - 1.7 * z, noise_var)
        return np.logaddexp(kept, np.log(0.1) + log_normal(y, 1))
