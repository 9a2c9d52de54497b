"""For each row, the rate near which its algorithm can be expected to stall."""

import numpy as np

from csbench.errors import NotApplicable
from csbench.kernels.arrays import Array
from csbench.model import catalog
from csbench.model.priors import BernoulliGaussian, Prior
from csbench.runner.rows import Entrant, Header, SettingRecord
from csbench.theory.system import System
from csbench.theory.transitions import bp_transition, transition_width, usual_transition

_FOLLOW_BP = ("gamp", "bp", "vamp", "em-gamp")
_OTHER, _BP, _ORACLE = range(3)


def transition_columns(header: Header, algorithm: Array, cell: Array) -> dict[str, Array]:
    """For the rows of these algorithms (among the header's) and cells."""
    family = np.array([_family(entrant) for entrant in header.algorithms])
    rate, width = np.concatenate([_of_setting(each) for each in header.settings], axis=2)
    place = family[algorithm], cell
    return {"transition": rate[place], "transition_width": width[place]}


def _family(entrant: Entrant) -> int:
    if entrant.needs == "support":
        return _ORACLE
    return _BP if entrant.built_in_name in _FOLLOW_BP else _OTHER


def _of_setting(setting: SettingRecord) -> Array:
    """The rate and the width, by family and cell."""
    n, _, noise_var = np.array(setting.cells, float).T
    rate, width = found = np.full((2, 3, n.size), np.nan)
    model = setting.model
    prior: Prior
    if 0 < (setting.sparsity or 0) < 1:
        prior = BernoulliGaussian(setting.sparsity or 0)
    elif "prior" in model and not setting.prior_is_fitted:
        prior = catalog.build("prior", model["prior"])
    else:
        return found
    rate[[_OTHER, _BP]] = usual_transition(prior)
    width[[_OTHER, _BP]] = transition_width(prior, n, is_bp=False)
    if "name" in model["matrix"] and "signals" not in model:
        try:
            system = System.of(prior, model["matrix"], model.get("channel", "gaussian"))
        except NotApplicable:
            return found
        levels, level_of_cell = np.unique(noise_var, return_inverse=True)
        rate[_BP] = bp_transition(system, levels)[level_of_cell]
        width[_BP] = transition_width(prior, n, is_bp=True)
    return found
