"""Whether theory covers a model, and how firmly."""

from csbench.model.channels import Channel
from csbench.model.coupled import CoupledMatrix
from csbench.model.matrices import Ensemble
from csbench.model.priors import Prior


def why_no_bound(prior: Prior, matrix: Ensemble, channel: Channel) -> str | None:
    if matrix.standing == "absent":
        return f"No theory here covers the {matrix.name} matrix"
    if channel.edges is not None and not matrix.is_iid:
        return f"No theory here covers the {channel.name} channel with the {matrix.name} matrix"
    if channel.edges is not None and prior.has_long_blocks:
        return f"No theory here covers the {channel.name} channel with the {prior.name} prior"
    if isinstance(matrix, CoupledMatrix) and prior.has_long_blocks:
        return f"No theory here covers the coupled matrix with the {prior.name} prior"
    return None


def standing(prior: Prior, matrix: Ensemble) -> str:
    """Of a bound that exists. The proofs are for signals of independent entries."""
    has_blocks = prior.least_length > 1
    return "conjectured" if has_blocks and matrix.standing == "proven" else matrix.standing
