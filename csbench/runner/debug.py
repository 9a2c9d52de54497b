"""Repeating one solve in this process, where a debugger can reach it."""

import faulthandler
import pdb
from contextlib import chdir
from typing import Any

from csbench.algorithms.registry import InvalidEstimate
from csbench.errors import unknown, whole_number
from csbench.model.cell import Cell
from csbench.runner.experiment import Experiment
from csbench.runner.identity.solver import Solver
from csbench.runner.workers.inspection import solvers_of
from csbench.runner.workers.session import Session, explain
from csbench.text import printable

_STANDARD_ERROR = 2


def debug(experiment: Experiment, label: str, trial: int, **cell: Any) -> bool:
    """Run one solve as a run would, enter pdb if it raises, and say whether it succeeded."""
    solvers = {solver.label: solver for solver in solvers_of(experiment)}
    if label not in solvers:
        raise unknown("algorithm in this experiment:", label, solvers)
    session, (model, found), solver = Session(), experiment.cell(**cell), solvers[label]
    session.add_model(model)
    session.open_trial(model.key, found, whole_number("trial", trial, least=0), draw_now=True)
    faulthandler.enable(_STANDARD_ERROR)
    with chdir(experiment.folder), session.imports:
        session.add(solver)
        return _solve(session, solver, found)


def _solve(session: Session, solver: Solver, cell: Cell) -> bool:
    try:
        (estimate,), seconds = session.estimates(solver.key, [cell])
    except InvalidEstimate as error:
        print(f"{error}\nPut breakpoint() in the function to look inside it.")
        return False
    except Exception as error:
        print(explain(error)[1], end="")
        pdb.post_mortem(error.__traceback__)
        return False
    outcome = "converged" if estimate.converged else "did not converge"
    timed = "" if seconds is None else f" in {seconds:.3g} s"
    mse = session.trial.truth(cell).mse(estimate.x)
    print(printable(f"{solver.label} {outcome}{timed}, with an MSE of {mse:.6g}."))
    return True
