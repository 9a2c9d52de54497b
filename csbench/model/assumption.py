"""Telling an algorithm a wrong prior or noise level."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from csbench.errors import InputError, non_negative, unknown
from csbench.model import tables
from csbench.model.priors.base import Prior

_OWN_KEYS = ("prior", "noise_scale", "noise_var")


@dataclass(frozen=True, eq=False)
class Assumption:
    changes: Mapping[str, Any]
    """To the parameters of the prior."""
    prior: Prior | None = None
    """In place of the experiment's."""
    noise_scale: float = 1.0
    noise_var: float | None = None

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> "Assumption":
        changes = tables.spelt_as(_OWN_KEYS, table)
        if {"noise_scale", "noise_var"} <= changes.keys():
            raise InputError("assume takes noise_scale or noise_var, not both.")
        noise = {
            key: non_negative(key, changes.pop(key)) for key in _OWN_KEYS[1:] if key in changes
        }
        return cls(changes, changes.pop("prior", None), **noise)

    def told_prior(self, own: Prior | None) -> Prior | None:
        prior = self.prior or own
        if not self.changes:
            return prior
        known = {} if prior is None else prior.parameters
        changes = tables.spelt_as(known, self.changes)
        for key in changes.keys() - known.keys():
            raise unknown("key in assume:", key, [*known, *_OWN_KEYS])
        assert prior is not None
        return prior.changed(**changes)

    def told_noise_var(self, own: float | None) -> float | None:
        if self.noise_var is not None:
            return self.noise_var
        if own is None and self.noise_scale != 1:
            raise InputError(
                "noise_scale needs a noise level to scale. Assume a noise_var instead."
            )
        return None if own is None else own * self.noise_scale


THE_TRUTH = Assumption({})
