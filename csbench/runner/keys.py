"""An experiment's keys, and what they say once each has one form. None of the user's code runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from csbench.errors import InputError, positive, real_number, whole_number
from csbench.files import Data
from csbench.model import tables
from csbench.model.catalog import Reference
from csbench.model.noise import NOISE_KEYS
from csbench.runner.rows import SUCCESS_DB
from csbench.text import plain_name

_KINDS = {"signals": "signal", "prior": "prior", "matrix": "matrix", "channel": "channel"}
_IN_INSTANCES = {"matrix": "A", "signals": "x", "measurements": "y"}
_ALWAYS_MEASURED = ("mse", "nmse", "success")


@dataclass(frozen=True, kw_only=True, eq=False)
class Keys:
    algorithms: Any
    n: Any = None
    rate: Any = None
    m: Any = None
    gamma_db: Any = None
    snr_db: Any = None
    noise_var: Any = None
    prior: Any = None
    matrix: Any = None
    channel: Any = "gaussian"
    signals: Any = None
    measurements: Any = None
    instances: Any = None
    metrics: Any = ()
    success_db: float = SUCCESS_DB
    trials: int | None = None
    seed: int = 0
    timeout: float = 600.0
    memory_gb: float | None = None
    description: str = ""
    folder: Path = field(default_factory=Path.cwd)
    """What relative paths start from. For a file, it is the file's own folder."""

    def __post_init__(self) -> None:
        checked = {
            "folder": Path(self.folder).resolve(),
            "timeout": positive("timeout", self.timeout),
            "memory_gb": None if self.memory_gb is None else positive("memory_gb", self.memory_gb),
            "description": str(self.description),
            "success_db": real_number(
                "success_db",
                self.success_db,
                "an NMSE from -300 to 0 dB",
                lambda db: -300 <= db <= 0,
            ),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class Design:
    """The axes of an experiment's grid. Those of its parts may hold sweeps of their own."""

    seed: int
    trials: int | None
    lengths: list[int]
    rates: list[float]
    rows: list[int]
    noise_key: str | None
    noise_levels: list[Any]
    parts: dict[str, list[Reference]]
    """By kind."""
    measurements: Data | None
    metrics: list[Reference]

    @classmethod
    def of(cls, keys: Keys) -> "Design":
        if keys.rate is not None and keys.m is not None:
            raise InputError("The experiment takes rate or m, not both.")
        given = _with_instances(keys)
        parts = {
            kind: _references(key, kind, given[key], keys.folder) for key, kind in _KINDS.items()
        }
        if not (parts["prior"] or parts["signal"]):
            raise InputError(
                'The experiment needs a prior, such as { name = "bernoulli-gaussian", '
                "sparsity = 0.1 }, or signals."
            )
        for kind in ("matrix", "channel"):
            parts[kind] = parts[kind] or [Reference.of(kind, "gaussian", keys.folder)]
        measurements = _measurements(given["measurements"], keys.folder)
        noise_key, noise_levels = _noise(keys, are_measured=measurements is not None)
        return cls(
            seed=whole_number("seed", keys.seed, least=0),
            trials=keys.trials,
            lengths=[whole_number("n", n) for n in tables.numbers_of("n", keys.n)],
            rates=[positive("rate", rate) for rate in tables.numbers_of("rate", keys.rate)],
            rows=[whole_number("m", m) for m in tables.numbers_of("m", keys.m)],
            noise_key=noise_key,
            noise_levels=noise_levels,
            parts=parts,
            measurements=measurements,
            metrics=_metrics(keys.metrics, keys.folder),
        )

    @property
    def references(self) -> list[Reference]:
        return [*(each for references in self.parts.values() for each in references), *self.metrics]

    @cached_property
    def is_built_in(self) -> bool:
        return all(reference.is_built_in for reference in self.references)

    @property
    def folders(self) -> list[str]:
        """Those of its parts' files, from which they import their neighbours."""
        sources = (getattr(each.target, "source", None) for each in self.references)
        return [str(source.parent) for source in sources if isinstance(source, Path)]


def _with_instances(keys: Keys) -> dict[str, Any]:
    given = {key: getattr(keys, key) for key in (*_KINDS, "measurements")}
    if keys.instances is None:
        return given
    is_table = isinstance(keys.instances, Mapping)
    table = tables.plain_keys(keys.instances) if is_table else {"file": keys.instances}
    if not str(table.get("file")).lower().endswith((".mat", ".npz")):
        raise InputError("Give instances as a .mat or .npz file, with arrays named A, x and y.")
    for key, name in _IN_INSTANCES.items():
        if given[key] is not None:
            raise InputError(f"instances already holds the {key}, so leave {key} out.")
        given[key] = table | {"key": name}
    return given


def _references(key: str, kind: str, given: Any, folder: Path) -> list[Reference]:
    """Different things of one name, such as two arrays, are numbered."""
    references = []
    targets: dict[str, dict[object, int]] = {}
    for item in tables.listed(key, given):
        reference = Reference.of(kind, item, folder)
        rivals = targets.setdefault(reference.name, {})
        place = rivals.setdefault(reference.identity, len(rivals) + 1)
        name = reference.name if place == 1 else f"{reference.name} {place}"
        references.append(replace(reference, name=name))
    return references


def _metrics(given: Any, folder: Path) -> list[Reference]:
    items = tables.listed("metrics", given or None)
    extra = (
        each
        for each in items
        if not (isinstance(each, str) and plain_name(each) in _ALWAYS_MEASURED)
    )
    return [Reference.of("metric", item, folder) for item in extra]


def _measurements(given: Any, folder: Path) -> Data | None:
    items = tables.listed("measurements", given)
    if len(items) > 1:
        raise InputError("measurements takes one file or array.")
    for item in items:
        if isinstance(item, int):
            raise InputError(f"measurements is a file of them. For their number, say m = {item}.")
        is_name = isinstance(item, str) and not Path(item).suffix
        reference = None if is_name else Reference.of("signal", item, folder)
        if reference is None or reference.table or not isinstance(reference.target, Data):
            raise InputError(
                'Give measurements as a file, such as { file = "data.mat", key = "y" }.'
            )
        return reference.target
    return None


def _noise(keys: Keys, are_measured: bool) -> tuple[str | None, list[Any]]:
    given = [key for key in NOISE_KEYS if getattr(keys, key) is not None]
    if not given and are_measured:
        return None, [None]
    if len(given) != 1:
        found = f", not {' and '.join(given)}" if given else ""
        raise InputError(f"The experiment needs one of gamma_db, snr_db and noise_var{found}.")
    levels = tables.numbers_of(given[0], getattr(keys, given[0]))
    if are_measured and len(levels) > 1:
        raise InputError(f"Given measurements have one noise level, not {len(levels)}.")
    return given[0], levels
