"""The parts of a model by name, to and from the tables that files hold."""

import dataclasses
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from csbench.errors import InputError, unknown
from csbench.model import block_priors, channels, coupled, matrices, priors, real_signals

_BASES: dict[str, type] = {
    "prior": priors.Prior,
    "matrix": matrices.Ensemble,
    "channel": channels.Channel,
    "signal": real_signals.RealSignal,
}
_REGISTERED: list[Any] = [
    priors.BernoulliGaussian,
    priors.GaussianMixture,
    block_priors.BlockBernoulliGaussian,
    block_priors.KBlockSparse,
    matrices.GaussianMatrix,
    matrices.LazyGaussianMatrix,
    coupled.CoupledMatrix,
    matrices.RademacherMatrix,
    matrices.ShiftedMatrix,
    matrices.RowOrthogonalMatrix,
    matrices.DctMatrix,
    matrices.IllConditionedMatrix,
    channels.GaussianChannel,
    channels.SignChannel,
    channels.QuantizedChannel,
    real_signals.Photograph,
    real_signals.Ecg,
]
KINDS: dict[str, dict[str, Any]] = {
    what: {kind.name: kind for kind in _REGISTERED if issubclass(kind, base)}
    for what, base in _BASES.items()
}


def plain_name(name: Any) -> str:
    """A name as the catalog spells it, however it was typed."""
    return str(name).strip().lower().replace("_", "-").replace(" ", "-")


def plain_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """A table with its keys as Python spells them, however they were typed."""
    plain: dict[str, Any] = {}
    for key, value in table.items():
        if (name := plain_name(key).replace("-", "_")) in plain:
            raise InputError(f"The key {name!r} is given twice.")
        plain[name] = value
    return plain


def construct(kind: Any, what: str, table: Mapping[str, Any]) -> Any:
    """The dataclass `kind` with the fields in `table`, or an error that names the wrong key."""
    fields = {field.name: field for field in dataclasses.fields(kind) if field.init}
    for key in table.keys() - fields.keys():
        raise unknown(f"key in {what}:", key, fields)
    for name, field in fields.items():
        if name not in table and field.default is field.default_factory:
            raise InputError(f"{what[0].upper()}{what[1:]} needs {name!r}.")
    return kind(**table)


def build(what: str, description: Any) -> Any:
    """The part of a model that a name, or a table with a name, describes."""
    kinds = KINDS[what]
    if isinstance(description, _BASES[what]):
        return description
    table = plain_keys(description) if isinstance(description, Mapping) else {"name": description}
    if "name" not in table:
        raise InputError(f"The {what} needs a name. Choose from: {', '.join(kinds)}.")
    typed = table.pop("name")
    if (name := plain_name(typed)) not in kinds:
        raise unknown(what, typed, kinds)
    return construct(kinds[name], f"the {name} {what}", table)


def parse(text: str) -> Any:
    """A description as typed on a command line: a TOML table, with or without braces, or a name."""
    if "=" not in text:
        return text
    try:
        return tomllib.loads(f"table = {{{text.strip().removeprefix('{').removesuffix('}')}}}")[
            "table"
        ]
    except (tomllib.TOMLDecodeError, RecursionError):
        raise InputError(
            f"{text!r} is not a TOML table. Write it as in an experiment file, such as "
            """'{ name = "block-bernoulli-gaussian", sparsity = 0.1, block_length = 4 }'."""
        ) from None


def describe(part: Any) -> dict[str, Any]:
    """The table that `build` turns back into `part`."""
    return {"name": part.name, **dataclasses.asdict(part)}


def label(part: Any, shown: Iterable[str]) -> str:
    """A short name, with the values of some parameters."""
    values = ((key, getattr(part, key)) for key in shown)
    listed = ", ".join(f"{k}={v:.12g}" if isinstance(v, float) else f"{k}={v}" for k, v in values)
    return f"{part.name}({listed})" if listed else part.name


def in_words(table: Mapping[str, Any]) -> str:
    """A description, for reading."""
    parameters = ", ".join(f"{k} = {v}" for k, v in table.items() if k != "name" and v is not None)
    return table.get("name", "from a file") + (f" ({parameters})" if parameters else "")
