"""Which algorithms the figures show, when there are too many to read."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from csbench.report.figure import Figure
from csbench.report.result_figures import pareto_front, timed_rows

_MOST_IN_FULL = 30
_BEST = 10  # with an oracle, as many as there are markers
_MOST_OF_FRONT = 10


@dataclass(frozen=True)
class Shortlist:
    best: list[str]
    front: list[str]  # further ones for the figure of time, where the fastest matter too
    total: int

    @classmethod
    def of(cls, board: pd.DataFrame) -> "Shortlist":
        names = board["algorithm"]
        if len(board) <= _MOST_IN_FULL:
            return cls(names.tolist(), [], len(board))
        is_oracle = board["told"] == "support"
        contenders = names[~is_oracle].tolist()[:_BEST]
        best = contenders + names[is_oracle].tolist()[: _BEST + 1 - len(contenders)]
        front = pareto_front(timed_rows(board))["algorithm"]
        front = front[~front.isin(best)]
        spaced = np.linspace(0, len(front) - 1, min(len(front), _MOST_OF_FRONT)).round()
        return cls(best, front.iloc[spaced.astype(int)].tolist(), len(board))

    def noted(self, figure: Figure | None, with_front: bool = False) -> Figure | None:
        """The figure says what it leaves out in its title too, since a file has no caption."""
        if figure is None or len(self.best) == self.total:
            return figure
        which = f"the best of {self.total:,} algorithms"
        if with_front and self.front:
            which += ", and some of the front"
        title = figure.spec["title"]
        title = {"text": title} if isinstance(title, str) else title
        spec = figure.spec | {"title": title | {"text": f"{title['text']} ({which})"}}
        caption = f"{figure.caption} It shows only {which}. The tables have them all."
        return replace(figure, spec=spec, caption=caption)
