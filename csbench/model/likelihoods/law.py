"""A channel at one noise level and signal power, with its answers checked."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from csbench.errors import InputError, NotApplicable
from csbench.finite import finite_array, real_array
from csbench.kernels.arrays import Array
from csbench.model.surroundings import surroundings


class Sampled(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def parameters(self) -> dict[str, Any]: ...

    def sample(self, z: Array, noise_var: float, rng: np.random.Generator) -> Array: ...

    def log_likelihood(self, y: Array, z: Array, noise_var: float) -> Array: ...


def checked_sample(channel: Sampled, z: Array, noise_var: float, rng: np.random.Generator) -> Array:
    what = f"What the {channel.name} channel's sample returned"
    y = finite_array(what, channel.sample(z.copy(), noise_var, rng))
    if y.shape != z.shape:
        raise InputError(f"{what} has shape {y.shape}, and not that of z, {z.shape}.")
    return y.copy()


@dataclass(frozen=True)
class Law:
    """That of y given z, where `z ~ N(0, power)`. It is hashable even if the channel is not."""

    channel: Sampled = field(compare=False)
    noise_var: float
    power: float
    identity: Hashable

    @classmethod
    def of(cls, channel: Sampled, noise_var: float, power: float) -> "Law":
        import cloudpickle

        identity = type(channel), cloudpickle.dumps(channel.parameters), surroundings(channel)
        return cls(channel, float(noise_var), float(power) or 1.0, identity)

    @property
    def deviation(self) -> float:
        return math.sqrt(self.power)

    def sample(self, z: Array, rng: np.random.Generator) -> Array:
        return checked_sample(self.channel, z, self.noise_var, rng)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Pairs of y and z."""
        z = self.deviation * rng.standard_normal(count)
        return self.sample(z, rng), z

    def log_likelihood(self, y: Array, z: Array) -> Array:
        """Where the channel's own is NaN, as outside a logarithm's domain, y is impossible."""
        what = f"What the {self.channel.name} channel's log_likelihood returned"
        shape = np.broadcast_shapes(y.shape, z.shape)
        y, z = (np.broadcast_to(each, shape).flatten() for each in (y, z))
        try:
            with np.errstate(all="ignore"):
                answer = self.channel.log_likelihood(y, z, self.noise_var)
        except (ArithmeticError, ValueError) as error:
            if self.noise_var > 0:
                raise
            raise self.no_density() from error
        values = real_array(what, answer).astype(float, copy=False)
        if values.shape != z.shape:
            raise InputError(f"{what} has shape {values.shape}, and not that of z, {z.shape}.")
        if np.isposinf(values).any():
            raise self.no_density()
        return np.where(np.isnan(values), -np.inf, values).reshape(shape)

    def no_density(self) -> NotApplicable:
        return self.refusal("has no finite density")

    def refusal(self, fault: str) -> NotApplicable:
        name = self.channel.name
        return NotApplicable(f"At noise_var = {self.noise_var:g}, the {name} channel {fault}.")
