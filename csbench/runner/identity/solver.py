"""An algorithm with its parameters, ready to be sent to a worker."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from csbench.runner.identity.code import Code


@dataclass(frozen=True)
class Solver:
    label: str
    identity: Mapping[str, str]
    """A digest of each thing that is known, before it runs, to decide its results."""
    needs: str
    is_trusted: bool
    """Whether it is csbench's own, and so known to read nothing and to remember nothing."""
    batched: bool = False
    code: Code = field(default_factory=Code)
    parameters: bytes = b""
    strings: frozenset[str] = frozenset()
    """Those in its values and parameters, any of which may name a file."""
    estimates: Mapping[str, tuple[Path, str]] | None = None
    """For a solver that ran elsewhere, its files."""
    is_genie: bool = False
    definition: str = ""
    assume: str = ""
    """In words, which also name it among the run's parts."""
    version: str | None = None  # of the package that it requires

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(repr(sorted(self.identity.items())).encode()).hexdigest()[:16]

    @property
    def home(self) -> Path | None:
        """The folder of its main file, which moves with the data beside it."""
        sources = self.code.sources
        main = sources.get(self.code.module) or next(iter(sources.values()), None)
        return None if main is None else Path(main.path).parent
