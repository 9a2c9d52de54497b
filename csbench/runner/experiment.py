"""What to run: an experiment, from a TOML file or from Python."""

import os
import sys
import tomllib
from collections.abc import Hashable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from csbench.errors import InputError, whole_number
from csbench.model import tables
from csbench.model.estimate import Estimate
from csbench.model.instance import Instance
from csbench.model.surroundings import surroundings
from csbench.model.trial import Trial
from csbench.runner import solving
from csbench.runner.experiment_files import BUILT_IN_FOLDER, find_file
from csbench.runner.identity.code import leaving_no_modules
from csbench.runner.keys import Design, Keys
from csbench.runner.picking import picked_cell
from csbench.runner.settings import Setting, settings_of, trial_count
from csbench.runner.workers.inspection import Prepared, prepare


@dataclass(frozen=True, kw_only=True, eq=False)
class Experiment(Keys):
    """The keys of an experiment file. Each may also be given as the Python object it describes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.design.is_built_in:  # a user's parts are first tried in a worker, when it is run
            _ = self.settings

    @cached_property
    def design(self) -> Design:
        return Design.of(self)

    @property
    def settings(self) -> tuple[Setting, ...]:
        """This builds the user's own parts in this process, and again if their globals change."""
        key = tuple(surroundings(each.target) for each in self.design.references)
        if key not in self._settings:
            self._settings.clear()
            with self.among_its_files():
                self._settings[key] = settings_of(self.design)
        return self._settings[key]

    @cached_property
    def _settings(self) -> dict[Hashable, tuple[Setting, ...]]:
        return {}

    @property
    def trial_count(self) -> int:
        return trial_count(self.design, self.settings)

    @contextmanager
    def among_its_files(self) -> Iterator[None]:
        """For running the user's own parts here, as a worker would."""
        if self.design.is_built_in:
            yield
            return
        with chdir(self.folder), leaving_no_modules():
            sys.path[:0] = [str(self.folder), *self.design.folders]
            yield

    def prepared(self) -> Prepared:
        """Its plan and its solvers."""
        return prepare(self, self.design, self.settings if self.design.is_built_in else None)

    def instance(self, trial: int = 0, **cell: Any) -> Instance:
        """A run's problem and true signal. Columns such as `rate` or `k` pick the cell."""
        index, found = picked_cell([each.place for each in self.settings], cell)
        with self.among_its_files():
            model = self.settings[index].model
            return Trial(model, found, whole_number("trial", trial, least=0)).instance(found)

    def solve(self, algorithm: str, /, trial: int = 0, **cell: Any) -> Estimate:
        """One solve of a run, by its label, with all its details. The cell is as for `instance`."""
        return solving.solve(self, self.prepared(), algorithm, trial, cell)

    @classmethod
    def load(cls, source: "str | os.PathLike[str] | Experiment", **overrides: Any) -> "Experiment":
        """An experiment from a file or a built-in name, with some of its keys replaced."""
        overrides = {key: value for key, value in overrides.items() if value is not None}
        if isinstance(source, Experiment):
            return replace(source, **overrides)  # which reads its data files anew
        path = find_file(source)
        folder = Path.cwd() if path.parent == BUILT_IN_FOLDER else path.parent
        try:
            table = tables.plain_keys(tomllib.loads(path.read_text(encoding="utf-8-sig")))
            return cls(
                **tables.arguments_for(
                    cls, "the experiment", table | overrides | {"folder": folder}
                )
            )
        except RecursionError:
            raise InputError(f"{source} nests its lists or tables too deeply.") from None
        except UnicodeDecodeError:
            raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{source} is not valid TOML: {error}.") from None
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
