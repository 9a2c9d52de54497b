"""Running an experiment: compute what its folder lacks, and store each row as it finishes."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from csbench.errors import InputError, unknown
from csbench.runner import folders, provenance
from csbench.runner.experiment import Experiment
from csbench.runner.identity.solver import Solver
from csbench.runner.outcomes import Outcomes
from csbench.runner.plan import Plan
from csbench.runner.progress import Progress, opening_words
from csbench.runner.reuse import Judge, Verdict
from csbench.runner.rows import FORMAT, Header
from csbench.runner.store import Store, collect
from csbench.runner.tasks import Job, Schedule
from csbench.runner.workers import cluster, local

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
    rerun: str | Sequence[str] = (),
    progress: bool = True,
) -> "pd.DataFrame":
    """Run an experiment (a file, a built-in name or an `Experiment`) and return its results.

    Rows are kept in the folder `out`, and those that still hold are not computed again, except for
    the labels in `rerun`. `scheduler` is the address of a Dask scheduler, or a `Client`.
    """
    source = "" if isinstance(experiment, Experiment) else str(experiment)
    experiment = Experiment.load(experiment, trials=trials, n=n)
    if scheduler is not None and workers is not None:
        raise InputError("A cluster has its own workers, so give workers or scheduler, not both.")
    plan, solvers = experiment.prepared()
    with ExitStack() as stack:
        client = None
        if scheduler is None:
            workers = local.worker_count(plan, experiment.memory_gb, workers)
        else:
            client = stack.enter_context(cluster.connect(scheduler))
            cluster.require_csbench(client)
            workers = cluster.thread_count(client)
        store = Store(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        starts = store.starts()
        verdicts = _verdicts(Judge(starts, plan, experiment.folder), solvers, rerun)
        header = _header(experiment, plan, source, store.folder, verdicts, workers)
        folders.require_nothing_hidden(header, starts, store.folder)

        outcomes = Outcomes(header)
        collect(header, starts, outcomes)
        if retry_failed:
            outcomes.forget_failures()
        appender = stack.enter_context(closing(store.begin(header)))
        total, done = outcomes.records.size, int(outcomes.done.sum())
        labels = {solver.key: solver.label for solver in solvers}
        shown = stack.enter_context(closing(Progress(total, done, labels, progress)))
        for sentence in opening_words(plan, verdicts, outcomes, workers):
            shown.say(sentence)

        if done < total:
            by_key = {solver.key: solver for solver in solvers}
            job = Job(plan.shipment, by_key, experiment.timeout, experiment.folder)
            stack.callback(job.close)
            schedule = Schedule(plan.settings, job, outcomes, workers)
            memory_gb = experiment.memory_gb
            if client is None:
                arriving = local.run_locally(job, schedule, min(workers, total - done), memory_gb)
            else:
                arriving = cluster.run_on_cluster(client, job, schedule, memory_gb, shown.say)
            for finished in stack.enter_context(closing(arriving)):
                new = [row for row in finished if not outcomes.has(row)]
                appender.append(new)
                outcomes.add(new, appender.machines)
                shown.advance(new)

    # pandas is slow to import, and not needed until now.
    from csbench.runner.results_table import table

    return table(header, outcomes)


def _verdicts(judge: Judge, solvers: list[Solver], rerun: str | Sequence[str]) -> list[Verdict]:
    forced = set()
    for label in [rerun] if isinstance(rerun, str) else rerun:
        # A name without parameters stands for its whole sweep.
        keys = {
            s.key
            for s in solvers
            if label == s.label or s.label.startswith((f"{label}(", f"{label} assuming "))
        }
        if not keys:
            raise unknown("algorithm to rerun:", label, [solver.label for solver in solvers])
        forced |= keys
    return [judge.verdict(solver, afresh=solver.key in forced) for solver in solvers]


def _header(
    experiment: Experiment,
    plan: Plan,
    source: str,
    folder: Path,
    verdicts: list[Verdict],
    workers: int,
) -> Header:
    return Header(
        format=FORMAT,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        source=source,
        description=experiment.description,
        settings=[setting.record for setting in plan.settings],
        trials=plan.trials,
        timeout=experiment.timeout,
        algorithms=[verdict.entrant for verdict in verdicts],
        machine=provenance.machine() | {"workers": workers, "threads_per_worker": 1},
        origin=folders.origin(source, folder) if source else "",
        metrics=plan.metrics,
        success_db=experiment.success_db,
        built_in_parts=plan.built_in_parts,
    )
