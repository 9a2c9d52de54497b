"""Running an experiment: compute what its folder lacks, and store each row as it finishes."""

import os
import tempfile
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from csbench.errors import InputError
from csbench.runner import cluster, local, provenance
from csbench.runner.experiment import Experiment
from csbench.runner.progress import Progress
from csbench.runner.rows import FAILURES, FORMAT, Entrant, Header
from csbench.runner.session import Solver
from csbench.runner.solvers import solvers_of
from csbench.runner.store import Store, row_key
from csbench.runner.tasks import Job, plan

if TYPE_CHECKING:
    import pandas as pd


def run(
    experiment: "str | os.PathLike[str] | Experiment",
    out: "str | os.PathLike[str] | None" = None,
    *,
    trials: int | None = None,
    n: Any = None,
    workers: int | None = None,
    scheduler: Any = None,
    retry_failed: bool = False,
    progress: bool = True,
) -> "pd.DataFrame":
    """Run an experiment (a file, a built-in name or an `Experiment`) and return its results.

    Rows are kept in the folder `out`, and whatever it already holds is not computed again.
    `scheduler` is the address of a Dask scheduler, or a `dask.distributed.Client`.
    """
    source = "" if isinstance(experiment, Experiment) else str(experiment)
    experiment = Experiment.load(experiment, trials=trials, n=n)
    with ExitStack() as stack:
        client = None
        if scheduler is None:
            workers = local.worker_count(experiment, workers)
            machine = provenance.machine()
        elif workers is not None:
            raise InputError(
                "A cluster has its own workers, so give workers or scheduler, not both."
            )
        else:
            client = stack.enter_context(cluster.connect(scheduler))
            workers = cluster.thread_count(client)
            machine = provenance.machine() | {"cluster": cluster.machines(client)}
        solvers = solvers_of(experiment)
        machine |= {"workers": workers, "threads_per_worker": 1}
        header = _header(experiment, source, solvers, machine)

        store = Store(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        rows = store.rows(header)
        if retry_failed:
            rows = {key: row for key, row in rows.items() if row.status not in FAILURES}
        models = {setting.model.key: setting.model for setting in experiment.settings}
        job = Job(models, {solver.key: solver for solver in solvers}, experiment.timeout)
        tasks = plan(experiment.settings, header.trials, list(job.solvers), rows, workers)
        appender = stack.enter_context(closing(store.start(header)))

        total = len(job.solvers) * header.solves // len(solvers)
        shown = Progress(total, len(rows), {s.key: s.label for s in solvers}, progress)
        stored = f", of which {len(rows):,} are already stored" if rows else ""
        shown.say(f"{total:,} solves{stored}." + (f" Workers: {workers}." if tasks else ""))
        if tasks:
            if client is None:
                arriving = local.run_locally(job, tasks, workers, experiment.memory_gb)
            else:
                arriving = cluster.run_on_cluster(client, job, tasks, experiment.memory_gb)
            stack.enter_context(shown.bar)
            for finished in stack.enter_context(closing(arriving)):
                new = {key: row for row in finished if (key := row_key(row)) not in rows}
                appender.append(list(new.values()))
                rows.update(new)
                shown.advance(list(new.values()))

    from csbench.runner.results import table  # pandas is slow to import, and not needed until now

    return table(header, rows.values())


def _header(
    experiment: Experiment, source: str, solvers: list[Solver], machine: dict[str, Any]
) -> Header:
    return Header(
        format=FORMAT,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        source=source,
        description=experiment.description,
        settings=[setting.record() for setting in experiment.settings],
        trials=experiment.trial_count,
        timeout=experiment.timeout,
        algorithms=[Entrant(s.label, s.key, s.needs, s.is_genie, s.definition) for s in solvers],
        machine=machine,
    )
