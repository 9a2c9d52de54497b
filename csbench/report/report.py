"""A run's report, in each form that it can take."""

import os
import warnings
from pathlib import Path

from csbench.report.contents import Contents
from csbench.report.markdown import markdown
from csbench.text import printable


class Report(Contents):
    """The tables and figures of some results. In a notebook, it shows itself.

    `metric` ranks by that column in place of the gap, and `higher_is_better` gives its direction if
    the experiment did not. `rate`, `m`, `gamma_db`, `n`, `setting` and any swept parameter, such as
    `k=10`, pick what a figure shows of an axis that it does not run along.
    """

    def markdown(self) -> str:
        """The whole report, with links to `figures/`."""
        links = {name: f"figures/{name}.svg" for name in self.figures}
        return markdown(self, links, self.built.left_out)

    def save(self, folder: "str | os.PathLike[str]") -> Path:
        """Write the page, the tables and the figures, and return the page's path.

        Only csbench's own files are replaced. It warns of a name that is taken, and of a figure
        that is left out.
        """
        from csbench.report.saving import save_report

        saved = save_report(self, folder)
        for notice in saved.notices:
            warnings.warn(printable(notice), stacklevel=2)
        return saved.page

    def _repr_html_(self) -> str:
        from csbench.report.page import notebook

        return notebook(self)
