"""Who wins where, and how much room is left. Each sentence rests on an interval."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import pandas as pd

from csbench.report import tables
from csbench.report.words import REFERENCES
from csbench.scores.metrics import ScoredMetric
from csbench.text import listed

_CLOSE_DB = 1.0
_SKEWED_DB = 3
_MOST_PLACES = 6


def headline(
    board: pd.DataFrame,
    kind: str,
    parts: Mapping[str, pd.DataFrame],
    metric: ScoredMetric | None = None,
) -> str:
    """`parts` has a board for each place of one `kind`, such as the region, and comes first."""
    best = {place: top for place, own in parts.items() if len(top := _winners(own))}
    contenders = board["rank"].notna().sum()
    if kind == "setting" and len(best) > _MOST_PLACES:
        sentences = list(_counted_settings(best, contenders > 1, counts_close=metric is None))
    elif metric:
        sentences = list(_leaders_by_place(kind, best)) if contenders > 1 else []
    else:
        sentences = list(_by_place(kind, best))
    if len(winners := _winners(board)):
        if metric:
            sentences += _overall_by(metric, winners, contenders == 1, has_parts=bool(best))
        else:
            sentences += _overall(winners, contenders == 1, has_parts=bool(best))
    return (
        " ".join(sentences)
        or "No algorithm is ranked with a valid estimate, so there is no winner."
    )


def _winners(board: pd.DataFrame) -> pd.DataFrame:
    return board[(board["rank"] == 1).fillna(False)]


def _in_db(value: float, low: float, high: float) -> str:
    interval = "" if math.isnan(low) else f" ({low:z.1f} to {high:z.1f})"
    return f"{value:z.1f} dB{interval}"


def _share(row: pd.Series, name: str) -> str:
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    digits = 1 if 0 < value < 0.01 else 0
    return f"{value:.{digits}%} of solves ({low:.{digits}%} to {high:.{digits}%})"


def _gap(row: pd.Series) -> str:
    gap = _in_db(row["gap_db"], row["gap_low_db"], row["gap_high_db"])
    return f"{gap} from {REFERENCES[row['reference']]}"


def _overall(winners: pd.DataFrame, is_alone: bool, has_parts: bool) -> Iterator[str]:
    first, rivals = winners.iloc[0], winners["algorithm"].tolist()[1:]
    name = first["algorithm"]
    start = f"Over all cells, {name}" if has_parts else name
    has_gap = not math.isnan(first["gap_db"])
    result = _gap(first) if has_gap else f"recovers the signal in {_share(first, 'recovered')}"
    if is_alone:
        yield f"{start} is {result}." if has_gap else f"{start} {result}."
    else:
        yield f"{start} ranks first, {'at' if has_gap else 'and'} {result}."
    if rivals:
        yield f"The trials cannot tell it from {listed(rivals)}."
    if has_gap and not math.isnan(first["recovered"]):
        yield f"Where the bound is zero, it recovers the signal in {_share(first, 'recovered')}."
    if has_gap and not has_parts and (stalls := _stalls(first)):
        yield f"It {stalls}."


def _overall_by(
    metric: ScoredMetric, winners: pd.DataFrame, is_alone: bool, has_parts: bool
) -> Iterator[str]:
    name, *rivals = winners["algorithm"]
    start = f"Over all cells, {name}" if has_parts else name
    value, low, high = winners[metric.columns].iloc[0]
    shown = tables.pattern(metric).format
    mean = f"a mean of {shown(value)}{' dB' if metric.is_in_db else ''}"
    if not math.isnan(low):
        mean += f" ({shown(low)} to {shown(high)})"
    if is_alone:
        yield f"{start} has {mean} in {metric.name}."
    else:
        yield f"{start} ranks first by {metric.name}, with {mean}."
    if rivals:
        yield f"The trials cannot tell it from {listed(rivals)}."


def _stalls(row: pd.Series) -> str:
    """What a reader needs to know if stalls set the mean, or could."""
    if row["stalls"] and row["stalled"] > 0.5:
        return f"stalls in {_share(row, 'stalled')}"
    if row["stalls"] and row["gap_db"] - row["unstalled_db"] > _SKEWED_DB:
        rest = _in_db(row["unstalled_db"], row["unstalled_low_db"], row["unstalled_high_db"])
        share = _share(row, "stalled")
        return f"stalls in {share}, which set that mean, and in the rest its gap is {rest}"
    if not row["stalls"] and row["may_stall"] and row["gap_high_db"] - row["gap_db"] > _SKEWED_DB:
        return "never stalled, but is so near its transition that a rare stall could set the mean"
    return ""


def _places(kind: str, places: list[str]) -> str:
    names = listed(places, _MOST_PLACES)
    if kind == "region":
        return f"in Region{'s' if places[1:] else ''} {names}"
    return f"at N = {names}" if kind == "N" else f"with {names}"


def _is_close(row: pd.Series) -> bool:
    return bool(row["reference"] == "mmse" and row["gap_high_db"] <= _CLOSE_DB)


def _counted_settings(
    best: dict[str, pd.DataFrame], has_rivals: bool, counts_close: bool
) -> Iterator[str]:
    """For too many settings to name."""
    if has_rivals:
        alone = Counter(top["algorithm"].iloc[0] for top in best.values() if len(top) == 1)
        counts = [f"{name} is first alone in {count}" for name, count in alone.most_common(1)]
        counts += [f"{name} in {count}" for name, count in alone.most_common()[1:]]
        if counts:
            yield f"Of {len(best)} settings, {listed(counts, _MOST_PLACES)}."
        if shared := len(best) - alone.total():
            yield f"First place is shared in {shared} of {len(best)} settings."
    if counts_close and (close := sum(_is_close(top.iloc[0]) for top in best.values())):
        yield (
            f"The best is within {_CLOSE_DB:g} dB of the replica MMSE in {close} of "
            f"{len(best)} settings."
        )


def _leaders_by_place(kind: str, best: dict[str, pd.DataFrame]) -> Iterator[str]:
    places = defaultdict(list)
    for place, top in best.items():
        places[tuple(sorted(top["algorithm"]))].append(place)
    for names, own in places.items():
        verb = "ranks first" if len(names) == 1 else "share first place"
        where = f"in every {kind}" if len(own) == len(best) > 1 else _places(kind, own)
        yield f"{listed(names)} {verb} {where}."


def _by_place(kind: str, best: dict[str, pd.DataFrame]) -> Iterator[str]:
    close, others = defaultdict(list), []
    for place, top in best.items():
        first = top.iloc[0]
        if _is_close(first):
            close[first["algorithm"]].append(place)
        else:
            others.append(place)
    for name, places in close.items():
        most = max(best[place]["gap_high_db"].iloc[0] for place in places)
        within = max(math.ceil(10 * most), 1) / 10
        yield f"{name} is within {within:.1f} dB of the replica MMSE {_places(kind, places)}."
    for place in others[:_MOST_PLACES]:
        first, where = best[place].iloc[0], _places(kind, [place])
        standing = "the best" if len(best[place]) == 1 else "one of the best"
        start = f"{where[0].upper()}{where[1:]} {standing}, {first['algorithm']},"
        if math.isnan(first["gap_db"]):
            yield f"{start} recovers the signal in {_share(first, 'recovered')}."
        elif stalls := _stalls(first):
            yield f"{start} is {_gap(first)}: it {stalls}."
        else:
            yield f"{start} is {_gap(first)}."
