"""What the scores say, in sentences. The terminal, the page and the Markdown all use these."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from csbench.report import setting_words
from csbench.report.scores import EXACT, bare
from csbench.runner.rows import FAILURES, Machine
from csbench.text import listed
from csbench.theory.replica import NO_REGION

REFERENCES = {"mmse": "the replica MMSE", "genie": "the genie", "guess": "guessing"}
_NO_ROOM_DB = 0.5
_SKEWED_DB = 3
_MOST_KINDS = 3  # of failure, for each algorithm


def _solves(count: int) -> str:
    return f"{count:,} solve{'' if count == 1 else 's'}"


def _winners(board: pd.DataFrame) -> pd.DataFrame:
    return board[(board["rank"] == 1).fillna(False) & (board["estimates"] > 0)]


def region_name(region: int) -> str:
    return "No region" if region == NO_REGION else f"Region {region}"


def _by_the_median(row: pd.Series, template: str) -> str:
    """The median gap, where a few bad trials make the mean much worse than it."""
    is_skewed = row["gap_db"] - row["median_gap_db"] > _SKEWED_DB
    return template.format(f"{row['median_gap_db']:z.1f} dB by the median") if is_skewed else ""


def _by_setting(boards: dict[str, pd.DataFrame], alone: bool) -> Iterator[str]:
    places = defaultdict(list)
    for setting, board in boards.items():
        if len(top := _winners(board)):
            gap = f"{top['gap_db'].iloc[0]:+z.1f} dB{_by_the_median(top.iloc[0], '; {}')}"
            places[tuple(sorted(top["algorithm"]))].append(f"{setting} ({gap})")
    for names, settings in places.items():
        verb = "leads" if len(names) == 1 else "share the lead"
        lead = "By setting:" if alone else f"{listed(names)} {verb} with"
        yield f"{lead} {listed(settings, most=6)}."


def headline(
    board: pd.DataFrame, by_region: dict[int, pd.DataFrame], by_setting: dict[str, pd.DataFrame]
) -> str:
    """Who wins where, and how much room is left."""
    winners, reference = _winners(board), REFERENCES[board["reference"].iloc[0]]
    if winners.empty:
        return "No algorithm is ranked with a valid estimate, so there is no winner."
    names, gap = winners["algorithm"].tolist(), winners["gap_db"].iloc[0]
    alone = board["rank"].notna().sum() == 1
    verb = "is" if alone else "ranks first," if len(names) == 1 else "share first place, the best"
    distance = (
        f"{abs(gap):.1f} dB {'below' if gap < 0 else 'above'}" if abs(gap) >= 0.05 else "level with"
    )
    sentences = [f"{listed(names)} {verb} {distance} {reference} on average."]
    if by_setting:  # a region's mean over unlike matrices would say little
        return " ".join([*sentences, *_by_setting(by_setting, alone)])

    best = {region: top for region, own in by_region.items() if len(top := _winners(own))}
    solved = [str(region) for region, top in best.items() if top["gap_db"].iloc[0] < _NO_ROOM_DB]
    if solved:
        regions = f"Region{'s' * (len(solved) > 1)} {listed(solved, most=5)}"
        sentences.append(f"Less than {_NO_ROOM_DB} dB is left to gain in {regions}.")
    for region, top in best.items():
        leaders, room = top["algorithm"].tolist(), top["gap_db"].iloc[0]
        if room >= _NO_ROOM_DB:
            typical = _by_the_median(top.iloc[0], " ({})")
            sentences.append(
                f"In Region {region} the best, {leaders[0]}, leaves {room:.1f} dB{typical}."
            )
        elif not set(names) & set(leaders):
            sentences.append(f"Region {region} goes to {listed(leaders)}.")
    return " ".join(sentences)


def notes(results: pd.DataFrame, board: pd.DataFrame) -> Iterator[str]:
    """What a reader must know to read the table rightly."""
    if len(results) < results.attrs.get("solves", 0):
        yield f"The run is unfinished: {len(results):,} of {_solves(results.attrs['solves'])}."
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
    if (results["mmse"] < EXACT * results["guess_mse"]).any():
        yield "Where the bound is zero or nearly, an error 140 dB below guessing counts as exact."
    reasons = _reasons_for_skipping(results)
    for row in board.itertuples():
        name = row.algorithm
        if row.told == "support":
            told = setting_words.oracles_are_told(results)
            yield f"{name} is told {told}, so it is a reference and has no rank."
        elif pd.isna(row.rank) and not row.skipped:
            yield f"{name} has not reached every cell, so it has no rank."
        if row.skipped:
            reason = reasons.get(name, "")
            scope = f", so its gap covers {row.cells} of the cells" if row.cells else ""
            yield f"{name} skipped {_solves(row.skipped)}{scope}. {reason}".strip()
        if row.not_converged:
            yield f"{name} did not converge in {_solves(row.not_converged)}, scored as it stopped."
        if row.failures:
            yield f"{name} failed in {_solves(row.failures)}, scored as if it had guessed."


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
        return f"Its problem is experiment.instance({arguments}).problem"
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
