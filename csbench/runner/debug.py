"""Repeating one solve in this process, where a debugger can reach it."""

import faulthandler
import pdb
from typing import Any

from csbench.algorithms.registry import InvalidEstimate
from csbench.errors import unknown, whole_number
from csbench.runner.experiment import Experiment
from csbench.runner.session import Session, explain
from csbench.runner.solvers import solvers_of

_STANDARD_ERROR = 2


def debug(experiment: Experiment, label: str, trial: int, **cell: Any) -> bool:
    """Run one solve as a run would, enter pdb if it raises, and say whether it succeeded."""
    solvers = {solver.label: solver for solver in solvers_of(experiment)}
    if label not in solvers:
        raise unknown("algorithm in this experiment:", label, solvers)
    session, (model, found), solver = Session(), experiment.cell(**cell), solvers[label]
    session.add(solver)
    session.open_trial(model, found, whole_number("trial", trial, least=0), True)
    faulthandler.enable(_STANDARD_ERROR)
    try:
        (estimate,), seconds = session.estimates(solver.key, [found])
    except InvalidEstimate as error:
        print(f"{error}\nPut breakpoint() in the function to look inside it.")
        return False
    except Exception as error:
        print(explain(error)[1], end="")
        pdb.post_mortem(error.__traceback__)
        return False
    outcome = "converged" if estimate.converged else "did not converge"
    timed = "" if seconds is None else f" in {seconds:.3g} s"
    print(f"{label} {outcome}{timed}, with an MSE of {session.trial.mse(estimate.x):.6g}.")
    return True
