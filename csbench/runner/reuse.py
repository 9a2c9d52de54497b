"""Which of a folder's rows are still those of the present code, and why the others are not."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from csbench.runner.identity.inputs import Surroundings, portable
from csbench.runner.identity.solver import Solver
from csbench.runner.plan import Plan
from csbench.runner.rows import FORMAT, Entrant, Input
from csbench.runner.store import Start


@dataclass(frozen=True)
class Verdict:
    entrant: Entrant
    """With the earlier starts whose rows it reuses."""
    why_again: str | None
    """Why the last rows that the folder has for it are set aside, if they are."""


class Judge:
    """`folder` is the experiment's own."""

    def __init__(self, starts: Sequence[Start], plan: Plan, folder: Path) -> None:
        self._plan, self._surroundings = plan, Surroundings(folder)
        self._instances = {setting.record.instances for setting in plan.settings}
        self._newest_first = [
            (start, {entrant.key: entrant for entrant in start.header.algorithms})
            for start in reversed(starts)
        ]
        self._inputs: dict[str, dict[str, set[Input]]] = {}

    def verdict(self, solver: Solver, afresh: bool) -> Verdict:
        home = portable(solver.home or "")
        reuses, why_again = ([], "you asked for it") if afresh else self._still_valid(solver, home)
        entrant = Entrant(
            label=solver.label,
            key=solver.key,
            needs=solver.needs,
            is_genie=solver.is_genie,
            definition=solver.definition,
            identity=dict(solver.identity),
            home=home,
            reuses=reuses,
            afresh=afresh,
            assume=solver.assume,
        )
        if not reuses and why_again is None:
            why_again = self._how_it_differs(solver)
        return Verdict(entrant, why_again)

    def _still_valid(self, solver: Solver, home: str) -> tuple[list[str], str | None]:
        valid, causes = [], []
        for start, entrants in self._newest_first:
            if (entrant := entrants.get(solver.key)) is None:
                continue
            if self._shares_instances(start):
                if cause := self._why_outdated(start):
                    causes.append(cause)
                elif solver.is_trusted and not self._plan.shipment.has_users_code:
                    valid.append(start.name)
                elif (inputs := self._inputs_in(start).get(solver.key)) is not None:
                    search_path = (*solver.code.search_path, *self._plan.shipment.code.search_path)
                    cause = self._surroundings.what_changed(inputs, search_path, entrant.home, home)
                    if cause is None:
                        valid.append(start.name)
                    else:
                        causes.append(cause)
            if entrant.afresh:
                break
        return valid, causes[0] if causes and not valid else None

    def _why_outdated(self, start: Start) -> str | None:
        """For all of its solvers. Estimates are not stored, so a new metric needs them again."""
        keys = {metric.name: metric.key for metric in start.header.metrics}
        for metric in self._plan.metrics:
            if keys.get(metric.name) != metric.key:
                return (
                    f"the metric {metric.name} {'has changed' if metric.name in keys else 'is new'}"
                )
        for name, digest in self._plan.built_in_parts.items():
            if start.header.built_in_parts.get(name, digest) != digest:
                return f"{name} has changed"
        return None

    def _shares_instances(self, start: Start) -> bool:
        return any(setting.instances in self._instances for setting in start.header.settings)

    def _inputs_in(self, start: Start) -> dict[str, set[Input]]:
        if start.name not in self._inputs:
            self._inputs[start.name] = start.inputs()
        return self._inputs[start.name]

    def _how_it_differs(self, solver: Solver) -> str | None:
        """From the last algorithm that had its label."""
        for start, _ in self._newest_first:
            for entrant in start.header.algorithms:
                if entrant.label != solver.label:
                    continue
                if start.header.format < FORMAT:
                    return "an older csbench drew other instances"
                if not self._shares_instances(start):
                    return "the instances have changed"
                now, then = solver.identity, entrant.identity
                changed = (part for part in {**now, **then} if now.get(part) != then.get(part))
                return next((f"{part} has changed" for part in changed), None)
        return None
