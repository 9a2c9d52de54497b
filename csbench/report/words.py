"""What the scores say, in sentences. The terminal, the page and the Markdown all use these."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from csbench.report import setting_words
from csbench.runner.rows import FAILURES, SUCCESS_DB, Machine
from csbench.scores.metrics import ScoredMetric
from csbench.scores.table import bare
from csbench.theory.replica import NO_REGION

REFERENCES = {"mmse": "the replica MMSE", "genie": "the genie", "guess": "guessing"}
_MOST_KINDS = 3  # of failure, for each algorithm


def _solves(count: int) -> str:
    return f"{count:,} solve{'' if count == 1 else 's'}"


def region_name(region: int) -> str:
    return "No region" if region == NO_REGION else f"Region {region}"


def notes(
    results: pd.DataFrame, board: pd.DataFrame, metrics: Sequence[ScoredMetric] = ()
) -> Iterator[str]:
    """What a reader must know to read the table rightly."""
    if (stored := results.attrs.get("stored", 0)) < results.attrs.get("solves", 0):
        yield f"The run is unfinished: {stored:,} of {_solves(results.attrs['solves'])}."
    if "machine" in results and results["machine"].nunique() > 1:
        yield "These results come from unlike machines, so their times cannot be compared."
    if (trials := board["trials"].iloc[0]) < results["trial"].nunique():
        yield f"Scores cover the {trials:,} trials that every algorithm has reached."
    if trials == 1:
        yield "One trial gives no interval, so it cannot tell algorithms apart."
    yield from setting_words.notes(results)
    contenders = board[(board["told"] != "support") & (board["reference"] == "mmse")]
    if (contenders["gap_db"] < 0).any():
        yield "A gap can be negative: the bound is for large N, and trials scatter."
    if board["recovered"].notna().any():
        limit = "it is 40 dB below guessing"
        if "success" in results:
            limit = f"its NMSE is under {results.attrs.get('success_db', SUCCESS_DB):g} dB"
        yield (
            f"Where the bound is zero or nearly, a solve recovers the signal if {limit}. "
            "Those cells have no gap."
        )
    if board["stalls"].any():
        yield "A solve stalls if it ends nearer in dB to guessing than to the reference."
    if "exact-mmse" in board["algorithm"].map(results.attrs.get("algorithms", {})).tolist():
        yield (
            "exact-mmse is the optimum at its size. Its gap shows how far that size is from the "
            "large-N limit, and no algorithm can gain it back."
        )
    yield from _metric_notes(results, metrics)
    reasons = _reasons_for_skipping(results)
    for row in board.itertuples():
        name = row.algorithm
        if row.told == "support":
            told = setting_words.oracles_are_told(results)
            yield f"{name} is told {told}, so it is a reference and has no rank."
        elif pd.isna(row.rank) and not row.skipped:
            cause = "has not reached every cell" if row.estimates else "gave no estimate"
            yield f"{name} {cause}, so it has no rank."
        if row.skipped:
            reason = reasons.get(name, "")
            is_partial = 0 < row.cells < board["cells"].max()
            scope = ", so it has a gap only in the parts that it finished" if is_partial else ""
            yield f"{name} skipped {_solves(row.skipped)}{scope}. {reason}".strip()
        if row.not_converged:
            yield f"{name} did not converge in {_solves(row.not_converged)}, scored as it stopped."
        if row.failures:
            yield f"{name} failed in {_solves(row.failures)}, scored as if it had guessed."


def _metric_notes(results: pd.DataFrame, metrics: Sequence[ScoredMetric]) -> Iterator[str]:
    rows, metrics = bare(results), [metric for metric in metrics if not metric.is_error]
    if metrics and rows["status"].isin(FAILURES).any():
        yield "By a metric, a failure scores the worst of guessing and the algorithm's own values."
    for metric in metrics:
        if metric.name == "success":
            limit = results.attrs.get("success_db", SUCCESS_DB)
            yield f"A solve is a success if its NMSE is under {limit:g} dB."
        lacks_value = rows[metric.name].isna() & rows["status"].isin(["ok", "not-converged"])
        if lacks_value.any():
            messages = rows.get("message", pd.Series("", rows.index))[lacks_value].fillna("")
            own = f"The metric {re.escape(metric.name)} raised (.*)"
            raised = messages.str.extract(own)[0].dropna()
            cause = "raised an error" if len(raised) == len(messages) else "has no value"
            count = _solves(len(messages))
            note = f"The metric {metric.name} {cause} in {count}, scored as failures."
            if len(raised):
                note += f" The first: {raised.iloc[0]}"
            yield note


def _reasons_for_skipping(results: pd.DataFrame) -> dict[str, str]:
    """The first that each algorithm gave."""
    if "message" not in results:
        return {}
    skipped = bare(results).loc[results["status"] == "skipped", ["algorithm", "message"]]
    return skipped.drop_duplicates("algorithm").set_index("algorithm")["message"].to_dict()


@dataclass(frozen=True)
class Failure:
    heading: str
    log: str
    how_to_repeat: str


def failures(results: pd.DataFrame) -> Iterator[Failure]:
    """Each algorithm's commonest kinds of failure, with an example of each."""
    rows = bare(results)
    positions = np.flatnonzero(rows["status"].isin(FAILURES))
    failed = rows.filter(["algorithm", "status", "message"]).iloc[positions]
    messages = failed.get("message", pd.Series("", failed.index)).fillna("")
    # Messages that differ only in their numbers are one kind.
    kind_of = {text: re.sub(r"\w*\d[\w.]*", "", text) for text in messages.unique()}
    failed = failed.assign(kind=messages.map(kind_of).to_numpy(), position=positions)
    counts = failed.groupby(["algorithm", "status", "kind"])["position"].agg(["size", "first"])
    for label in failed["algorithm"].unique():
        kinds = counts.loc[label].sort_values("size", ascending=False, kind="stable")
        for size, position in kinds.head(_MOST_KINDS).itertuples(index=False):
            first = rows.iloc[position]
            heading = f"{label}: {first['status']} in {_solves(size)}. {first.get('message', '')}"
            yield Failure(heading, first.get("log", "").strip(), _how_to_repeat(results, first))
        if len(kinds) > _MOST_KINDS:
            yield Failure(
                f"{label}: {len(kinds) - _MOST_KINDS} more kinds",
                "",
                "See the results' message column.",
            )


def _how_to_repeat(results: pd.DataFrame, row: pd.Series) -> str:
    cell = {"trial": row["trial"], "n": row["n"], "rate": f"{row['rate']:.8g}"}
    source = results.attrs.get("source")
    if not setting_words.size_is_free(results):
        del cell["n"]
    if pd.notna(row["noise_var"]):
        cell["noise_var"] = f"{row['noise_var']:.6g}"
    if setting := row.get("setting"):
        cell["setting"] = setting if source else repr(setting)
    if not source:
        arguments = ", ".join(f"{key}={value}" for key, value in cell.items())
        return (
            f"Repeat it with experiment.solve({row['algorithm']!r}, {arguments}). "
            f"Its problem is experiment.instance({arguments}).problem"
        )
    options = [f"--{key.replace('_', '-')}={value}" for key, value in cell.items()]
    return "Repeat it with: " + shlex.join(
        ["csbench", "debug", *options, "--", source, row["algorithm"]]
    )


def _span(values: pd.Series) -> str:
    distinct = sorted(values.dropna().unique())
    if len(distinct) > 8:
        return f"{len(distinct)} values from {distinct[0]:g} to {distinct[-1]:g}"
    return (
        ", ".join(
            dict.fromkeys(f"{value:.5g}" if value % 1 else f"{value:.0f}" for value in distinct)
        )
        or "not stated"
    )


def _hardware(machine: Machine) -> str:
    return "; ".join(["{cpu}, {cores} cores, {system}".format_map(machine), *machine["blas"]])


def _software(machine: Machine) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return f"{versions}, Python {machine['python']}"


def provenance(results: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """The experiment, the machine, and the command that repeats the run."""
    facts = results.attrs
    yield from setting_words.provenance(results)
    yield from {"N": _span(results["n"]), "Rate": _span(results["rate"])}.items()
    yield "Noise variance", _span(results["noise_var"])
    yield "Trials", f"{results['trial'].nunique():,}"
    if defined := [
        f"{k} is {v}" for k, v in facts.get("algorithms", {}).items() if v not in ("", k)
    ]:
        yield "Algorithms", "; ".join(defined)
    if machines := facts.get("machines"):
        nodes = (each for machine in machines for each in machine.get("cluster") or [machine])
        for described in dict.fromkeys(map(_hardware, nodes)):
            yield "Machine", described
        workers = machines[-1]["workers"]
        yield "Workers", f"{workers} a machine, of one thread each; timeout {facts['timeout']:g} s"
        for software in dict.fromkeys(map(_software, machines)):
            yield "Software", software
        yield "Run on", facts["started"][:10]
    if source := facts.get("source"):
        sizes = (
            ["--n", *sorted(results["n"].unique())] if setting_words.size_is_free(results) else []
        )
        command = "csbench", "run", source, "--trials", facts["trials"], *sizes
        yield "Command", shlex.join(map(str, command))
