"""Priors whose entries are active or inactive a block at a time."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from csbench.errors import InputError, real_number, whole_number
from csbench.kernels.arrays import Array
from csbench.kernels.denoise import block_log_ratios, counted_log_odds, denoise_blocks
from csbench.model.checks import probabilities
from csbench.model.priors.base import checked_sparsity, in_rows
from csbench.model.priors.mixture import Mixture
from csbench.model.priors.mixture_prior import MixturePrior
from csbench.model.registry import register_part

MAX_BLOCKS = 1000  # beyond it, binomial coefficients overflow
MAX_BLOCK_LENGTH = 100_000


class BlockPrior(MixturePrior):
    """Component 0 is an inactive block, and component 1 an active one of unit variance."""

    @abstractmethod
    def _posterior_log_odds(self, log_ratios: Array) -> Array:
        """Each block's log odds of being active, given one signal's log likelihood ratios."""

    def denoiser(self, r: Array, snr: Array, mean: Array, variance: Array) -> Callable[[], None]:
        inactive_var, length = self.marginal.variances[0], self.entries_per_block(r.shape[1])
        arrays = (array.reshape(len(r), -1, length) for array in (r, snr, mean, variance))
        signals = list(zip(*arrays, strict=True))

        def denoise() -> None:
            for blocks in signals:
                log_odds = self._posterior_log_odds(block_log_ratios(inactive_var, *blocks[:2]))
                denoise_blocks(inactive_var, log_odds, *blocks)

        return denoise

    def support_probability(self, r: Any, snr: Any) -> Array:
        from scipy.special import expit  # slow to import

        shape, r, snr = in_rows(r, snr)
        inactive_var, length = self.marginal.variances[0], self.entries_per_block(r.shape[1])
        signals = zip(r.reshape(len(r), -1, length), snr.reshape(len(r), -1, length), strict=True)
        log_odds = [self._posterior_log_odds(block_log_ratios(inactive_var, *s)) for s in signals]
        return np.repeat(expit(log_odds), length, axis=1).reshape(shape)


@register_part("block-bernoulli-gaussian")
@dataclass(frozen=True)
class BlockBernoulliGaussian(BlockPrior):
    """Independent blocks: standard normal with probability `sparsity`, and zero otherwise."""

    sparsity: float
    block_length: int

    def __post_init__(self) -> None:
        self._set(
            sparsity=checked_sparsity(self.sparsity),
            block_length=whole_number("block_length", self.block_length, most=MAX_BLOCK_LENGTH),
        )

    @cached_property
    def marginal(self) -> Mixture:
        weights = (1 - self.sparsity, self.sparsity)
        return Mixture(weights, (0.0, 0.0), (0.0, 1.0), self.block_length)

    def _posterior_log_odds(self, log_ratios: Array) -> Array:
        p = self.sparsity
        return log_ratios + (math.log(p) - math.log1p(-p) if p < 1 else math.inf)


@register_part("k-block-sparse")
@dataclass(frozen=True)
class KBlockSparse(BlockPrior):
    """A fixed number of `blocks`, of which 1 to `max_active` are standard normal.

    The others have variance `inactive_var`. `weights[k - 1]` is the probability of k active blocks;
    by default every pattern is equally likely. `mmse` and `mutual_information` are those of the
    limit of long blocks, in which the pattern is always found.
    """

    blocks: int
    max_active: int
    inactive_var: float = 0.0
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        blocks = whole_number("blocks", self.blocks, most=MAX_BLOCKS)
        self._set(
            blocks=blocks,
            max_active=whole_number("max_active", self.max_active, most=blocks),
            inactive_var=real_number(
                "inactive_var", self.inactive_var, "in [0, 1)", lambda v: 0 <= v < 1
            ),
        )
        if self.weights is not None:
            weights = probabilities("weights", self.weights)
            if len(weights) != self.max_active:
                raise InputError(
                    f"weights needs {self.max_active} entries, one for each number of active "
                    f"blocks from 1 to max_active, not {len(weights)}."
                )
            self._set(weights=weights)

    @cached_property
    def _patterns(self) -> Array:
        return np.array([float(math.comb(self.blocks, k)) for k in range(self.max_active + 1)])

    @cached_property
    def count_probabilities(self) -> Array:
        """The probability of 0, 1, ..., `max_active` active blocks."""
        weights = np.array([0.0, *(self.weights or self._patterns[1:])])
        return weights / weights.sum()

    @cached_property
    def log_pattern_weights(self) -> Array:
        """The log probability of one pattern of 0, 1, ..., `max_active` active blocks."""
        with np.errstate(divide="ignore"):
            return np.log(self.count_probabilities) - np.log(self._patterns)

    def _mixture(self, active_blocks: float, labelled: bool) -> Mixture:
        share = min(active_blocks / self.blocks, 1.0)
        return Mixture((1 - share, share), (0.0, 0.0), (self.inactive_var, 1.0), labelled=labelled)

    @cached_property
    def marginal(self) -> Mixture:
        mean_count = float(self.count_probabilities @ np.arange(self.max_active + 1))
        return self._mixture(mean_count, labelled=False)

    @cached_property
    def cases(self) -> Sequence[tuple[float, Mixture]]:
        return [
            (probability, self._mixture(count, labelled=True))
            for count, probability in enumerate(self.count_probabilities.tolist())
            if probability > 0
        ]

    def cases_at(self, n: int) -> Sequence[tuple[float, Mixture]]:
        """Independent blocks of the real length, whose pattern is still to be found."""
        length = min(self.entries_per_block(n), MAX_BLOCK_LENGTH)
        return [
            (probability, replace(mixture, block_length=length, labelled=False))
            for probability, mixture in self.cases
        ]

    @property
    def least_length(self) -> int:
        return self.blocks

    def entries_per_block(self, n: int) -> int:
        return n // super().entries_per_block(n)

    @property
    def has_long_blocks(self) -> bool:
        return True

    def log_pattern_priors(self, n: int) -> Array:
        return self.log_pattern_weights

    def _sample_components(self, blocks: int, rng: np.random.Generator) -> Array:
        count = rng.choice(self.max_active + 1, p=self.count_probabilities)
        return (rng.permutation(blocks) < count).astype(np.int64)

    def _posterior_log_odds(self, log_ratios: Array) -> Array:
        order = np.argsort(-log_ratios)
        log_odds = np.empty_like(log_ratios)
        log_odds[order] = counted_log_odds(self.log_pattern_weights, log_ratios[order])
        return log_odds
