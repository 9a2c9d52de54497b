"""Repeating one solve of an experiment: for its estimate, or where a debugger can reach it."""

import faulthandler
import pdb
from collections.abc import Mapping
from contextlib import chdir, closing
from typing import Any

from csbench.errors import unknown, whole_number
from csbench.model.estimate import Estimate, InvalidEstimate
from csbench.runner.identity.solver import Solver
from csbench.runner.keys import Keys
from csbench.runner.picking import picked_cell
from csbench.runner.tasks import Job, TrialSpec
from csbench.runner.workers.explaining import explain
from csbench.runner.workers.inspection import Prepared
from csbench.runner.workers.process import SolverProcess
from csbench.runner.workers.session import PartFailed, Session
from csbench.text import printable

_STANDARD_ERROR = 2


def _picked(
    prepared: Prepared, label: str, trial: int, cell: Mapping[str, Any]
) -> tuple[Solver, TrialSpec]:
    solvers, settings = {each.label: each for each in prepared.solvers}, prepared.plan.settings
    if label not in solvers:
        raise unknown("algorithm in this experiment:", label, solvers)
    index, found = picked_cell([setting.place for setting in settings], cell)
    return solvers[label], TrialSpec(
        settings[index].traits, found, whole_number("trial", trial, least=0)
    )


def solve(
    keys: Keys, prepared: Prepared, label: str, trial: int, cell: Mapping[str, Any]
) -> Estimate:
    """Users' code runs in a worker, as in a run."""
    solver, spec = _picked(prepared, label, trial, cell)
    shipment = prepared.plan.shipment
    if solver.is_trusted and not (solver.code.sources or shipment.has_users_code):
        session = Session()
        session.add_parts(shipment)
        session.add(solver)
        return session.estimate(solver.key, spec)
    job = Job(shipment, {solver.key: solver}, keys.timeout, keys.folder)
    with (
        closing(job),
        closing(SolverProcess(job, 1e9 * (keys.memory_gb or float("inf")))) as process,
    ):
        return process.estimate(solver, spec)


def debug(keys: Keys, prepared: Prepared, label: str, trial: int, cell: Mapping[str, Any]) -> bool:
    """Run one solve in this process, enter pdb if it raises, and say whether it succeeded."""
    solver, spec = _picked(prepared, label, trial, cell)
    faulthandler.enable(_STANDARD_ERROR)
    session = Session()
    with chdir(keys.folder), session.imports:
        session.add_parts(prepared.plan.shipment)
        session.add(solver)
        try:
            (estimate,), seconds = session.estimates(solver.key, spec, [spec.tallest])
        except PartFailed:
            raise
        except InvalidEstimate as error:
            print(f"{error}\nPut breakpoint() in the function to look inside it.")
            return False
        except Exception as error:
            print(explain(error)[1], end="")
            pdb.post_mortem(error.__traceback__)
            return False
        mse = session.trial.truth(spec.tallest).mse(estimate.x)
    outcome = "converged" if estimate.converged else "did not converge"
    timed = "" if seconds is None else f" in {seconds:.3g} s"
    print(printable(f"{solver.label} {outcome}{timed}, with an MSE of {mse:.6g}."))
    return True
