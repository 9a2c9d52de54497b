"""Sum-product GAMP, told the prior and the noise."""

from collections.abc import Sequence

from csbench.algorithms import gamp_solver
from csbench.algorithms.gamp_solver import Beliefs
from csbench.algorithms.registry import register, required
from csbench.linear.products import Products
from csbench.model.estimate import Estimate
from csbench.model.problem import Problem


@register("gamp", aliases=["bp"], batched=True)
def gamp(
    problems: Sequence[Problem], *, tol: float = 1e-5, max_iter: int | None = None
) -> list[Estimate]:
    """Belief propagation by sum-product GAMP, damped as needed.

    It has converged when the mean squared step is under `tol` times the posterior variance.
    """
    prior = required(problems, "prior", "gamp needs")[0]

    def beliefs(own: Sequence[Problem], _: Products) -> Beliefs:
        noise = "noise_var" if own[0].likelihood is None else "analog_noise_var"
        noise_vars = required(own, noise, "gamp needs")
        return Beliefs(
            prior.mean, prior.variance, prior.denoiser, noise_vars, prior.support_probability
        )

    return gamp_solver.solve([_as_taken(each) for each in problems], beliefs, tol, max_iter)


def _as_taken(problem: Problem) -> Problem:
    if problem.likelihood is None or problem.likelihood.has_posterior:
        return problem
    return problem.linear()
