"""Algorithms by name, and the one way in which any of them is called."""

import importlib
import inspect
import reprlib
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib import metadata
from importlib.metadata import entry_points
from typing import Any, TypeVar

import numpy as np

from csbench.algorithms.blas_threads import blas_threads_at_most
from csbench.errors import InputError, NotApplicable, unknown
from csbench.finite import finite_array
from csbench.kernels.arrays import Array
from csbench.kernels.threads import numba_threads_at_most
from csbench.machine import core_quota
from csbench.model.checks import vector
from csbench.model.estimate import Estimate, InvalidEstimate
from csbench.model.part import Part
from csbench.model.problem import Problem
from csbench.model.registry import register_part

# Importing a module registers its algorithms.
BUILT_IN = {
    "em-gamp": "em_gamp",
    "exact-mmse": "exact_mmse",
    "gamp": "gamp",
    "bp": "gamp",
    "genie": "linear",
    "group-lasso": "lasso",
    "lasso": "lasso",
    "lmmse": "linear",
    "vamp": "vamp",
    "celer": "peers",
    "skglm": "peers",
    "sklearn-lasso": "peers",
    "sklearn-omp": "peers",
    "spgl1": "peers",
}
# Reports draw theory for these. Any other built-in name gives way to a user's algorithm.
_RESERVED = ("bp", "exact-mmse", "gamp", "genie", "group-lasso", "lasso", "lmmse")
# Every other built-in algorithm is linear, and is given the best linear model of the channel.
_MODULES_THAT_USE_THE_LIKELIHOOD = (f"{__package__}.gamp",)
ENTRY_POINT_GROUP = "csbench.algorithms"
_ROUNDING = 1e-6
_MOST_ITERATIONS = 2**63 - 1

# What an algorithm may declare that it needs, and the fields of a problem that it is then shown.
SHOWN = {
    "nothing": (),
    "prior": ("prior", "noise_var", "analog_noise_var"),
    "support": (
        "prior",
        "noise_var",
        "analog_noise_var",
        "support",
        "components",
        "magnitudes",
        "true_noise_var",
    ),
}

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Algorithm:
    name: str
    function: Callable[..., Any]
    needs: str = "prior"
    batched: bool = False
    requires: str | None = None

    def __post_init__(self) -> None:
        if self.needs not in SHOWN:
            raise unknown("value of needs", self.needs, SHOWN)
        if not callable(self.function):
            raise InputError(f"The algorithm {self.name!r} is not a function.")

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").split("\n")[0]

    @cached_property
    def required_version(self) -> str | None:
        """That of the package that it requires, if it is installed."""
        try:
            return metadata.version(self.requires) if self.requires else None
        except metadata.PackageNotFoundError:
            return None

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The parameters after the problem."""
        return dict(list(self._signature.parameters.items())[1:])

    @cached_property
    def _accepted(self) -> set[frozenset[str]]:
        """Sets of names already checked, which would take as long as a tiny solve."""
        return set()

    def check_parameters(self, given: Mapping[str, Any]) -> None:
        if (names := frozenset(given)) in self._accepted:
            return
        known = self.parameters
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in known.values()):
            for name in given.keys() - known.keys():
                raise unknown(f"parameter of {self.name}", name, known)
        try:
            self._signature.bind(None, **self._with_stream(given, None))
        except TypeError as error:
            raise InputError(f"Cannot call {self.name}(problem, ...): {error}.") from None
        self._accepted.add(names)

    def _with_stream(self, given: Mapping[str, Any], rng: Any) -> Mapping[str, Any]:
        return {"rng": np.random.default_rng(rng), **given} if "rng" in self.parameters else given

    def solve(
        self, problems: Sequence[Problem], parameters: Mapping[str, Any], rng: Any = 0
    ) -> list[Estimate]:
        """Show each problem's permitted fields to the function, and check what comes back.

        A function with a parameter called `rng` gets a generator, from `rng` or that seed.
        """
        if self.requires and self.required_version is None:
            raise NotApplicable(f"{self.requires} is not installed: pip install {self.requires}")
        parameters = self._with_stream(parameters, rng)
        problems = [self._shown(problem) for problem in problems]
        if self.batched:
            answers = self.function(problems, **parameters)
        else:
            answers = [self.function(problem, **parameters) for problem in problems]
        if not isinstance(answers, Sequence | np.ndarray) or len(answers) != len(problems):
            raise InvalidEstimate(f"{self.name} must return a list with an estimate per problem.")
        return [self._checked(answer, problems[0].n) for answer in answers]

    @cached_property
    def _is_linear(self) -> bool:
        return (
            is_built_in(self) and self.function.__module__ not in _MODULES_THAT_USE_THE_LIKELIHOOD
        )

    def _shown(self, problem: Problem) -> Problem:
        if self._is_linear:
            problem = problem.linear()
        names = ("A", "y", "bins", "likelihood", *SHOWN[self.needs])
        fields = {name: getattr(problem, name) for name in names}
        if problem.likelihood is not None and "noise_var" not in names:
            fields["likelihood"] = problem.likelihood.without_noise_level()
        return Problem.trusted(**fields)

    def _checked(self, answer: Any, n: int) -> Estimate:
        if answer is None or (isinstance(answer, tuple) and len(answer) != n):
            found = "None" if answer is None else "a tuple"
            raise InvalidEstimate(f"{self.name} returned {found}, not an array or an Estimate.")
        estimate = answer if isinstance(answer, Estimate) else Estimate(answer)
        name = f"The estimate from {self.name}"
        try:
            x = vector(name, finite_array(name, estimate.x), n, f"there are {n} unknowns")
            support = _checked_support(f"The support from {self.name}", estimate.support, n)
        except InputError as error:
            raise InvalidEstimate(*error.args) from None
        try:
            converged = bool(estimate.converged)
        except Exception:  # an array, of any library
            found = _in_brief(estimate.converged)
            raise InvalidEstimate(f"{name} has converged = {found}, not True or False.") from None
        iterations = _checked_iterations(name, estimate.iterations)
        return Estimate(x, iterations, converged, estimate.details, support)


def _checked_support(name: str, support: Any, n: int) -> Array | None:
    if support is None:
        return None
    wanted = f"there are {n} unknowns and it is a mask or probabilities"
    probabilities = vector(name, finite_array(name, support), n, wanted)
    if probabilities.min() < -_ROUNDING or probabilities.max() > 1 + _ROUNDING:
        raise InputError(f"{name} must be a mask, or probabilities from 0 to 1.")
    return probabilities


def _checked_iterations(name: str, iterations: Any) -> int | None:
    if iterations is None:
        return None
    with suppress(Exception):  # each library's numbers and arrays refuse in their own way
        count = int(iterations)
        if count == iterations and 0 <= count <= _MOST_ITERATIONS:
            return count
    raise InvalidEstimate(
        f"{name} has iterations = {_in_brief(iterations)}, "
        "not None or a whole number from 0 to 2**63 - 1."
    )


def _in_brief(value: Any) -> str:
    try:
        return reprlib.repr(value)
    except ValueError:  # Python refuses to print thousands of digits
        return "a huge number"


_built_in: dict[str, Algorithm] = {}
_registered: dict[str, Algorithm] = {}


def register(
    name: str,
    *,
    needs: str = "prior",
    batched: bool = False,
    aliases: Sequence[str] = (),
    requires: str | None = None,
    kind: str | None = None,
) -> Callable[[Function], Function]:
    """Register `function(problem, **parameters)`, which returns an array or an `Estimate`.

    `needs` is "nothing" (A and y alone), "prior" (and the noise level) or "support" (an oracle).
    A `batched` function takes a list of problems, whose matrices are all the first rows of the
    tallest one, and returns a list. Without the package that it `requires`, it is skipped.
    Registering a name again replaces it.

    It also names a class of prior, signal, matrix, channel or metric, or a function of that `kind`.
    """
    if not isinstance(name, str):
        raise InputError('register takes a name: write @register("mine") above the function.')

    def decorate(function: Function) -> Function:
        is_part = isinstance(function, type) and issubclass(function, Part)
        if is_part or kind not in (None, "algorithm"):
            return register_part(name, kind=kind)(function)
        algorithm = Algorithm(name, function, needs, batched, requires)
        for key in (name, *aliases):
            if key in _RESERVED and not is_built_in(algorithm):
                raise InputError(f"{key!r} is a built-in algorithm. Choose another name.")
            (_built_in if is_built_in(algorithm) else _registered)[key] = algorithm
        return function

    return decorate


def is_built_in(algorithm: Algorithm) -> bool:
    return str(getattr(algorithm.function, "__module__", "")).startswith(f"{__package__}.")


def names() -> list[str]:
    """Every name that `find` answers to. No entry point's code is loaded."""
    return sorted({*BUILT_IN, *_registered, *entry_points(group=ENTRY_POINT_GROUP).names})


def registered(name: str) -> Algorithm | None:
    """The decorated or built-in algorithm of that name, unless an entry point has it."""
    if name in _registered or name not in BUILT_IN:
        return _registered.get(name)
    if name not in _RESERVED and name in _entry_point_names(tuple(sys.path)):
        return None
    if name not in _built_in:
        importlib.import_module(f"{__package__}.{BUILT_IN[name]}")
    return _built_in[name]


@lru_cache(maxsize=1)
def _entry_point_names(_search_path: tuple[str, ...]) -> set[str]:
    return entry_points(group=ENTRY_POINT_GROUP).names


def of_function(function: Callable[..., Any], name: str | None = None) -> Algorithm:
    """The algorithm that a function was registered as, or else a new one with the defaults."""
    for algorithm in (*reversed(_registered.values()), *_built_in.values()):
        if algorithm.function is function:
            return algorithm
    return Algorithm(name or getattr(function, "__name__", type(function).__name__), function)


def find(name: str) -> Algorithm:
    if algorithm := registered(name):
        return algorithm
    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        return of_function(entry_point.load(), name)
    raise unknown("algorithm", name, names())


def solve(algorithm: str | Callable[..., Any], problem: Problem, /, **parameters: Any) -> Estimate:
    """Solve one problem with an algorithm, given by name or as a function."""
    found = of_function(algorithm) if callable(algorithm) else find(algorithm)
    if not isinstance(problem, Problem):
        raise InputError(f"solve takes a Problem, not {type(problem).__name__}.")
    found.check_parameters(parameters)
    quota = core_quota()
    if quota is None or (is_built_in(found) and _is_tiny(problem)):
        return found.solve([problem], parameters)[0]
    # BLAS and Numba count the machine's cores, however little of their time is ours.
    with blas_threads_at_most(quota):
        if is_built_in(found):  # our kernels keep to it, without starting Numba's pool to say so
            return found.solve([problem], parameters)[0]
        with numba_threads_at_most(quota):
            return found.solve([problem], parameters)[0]


def _is_tiny(problem: Problem) -> bool:
    """Too small for BLAS to use threads, and so quick that limiting them would show in its time."""
    m, n = problem.A.shape
    return isinstance(problem.A, np.ndarray) and min(m, n) <= 50 and m * n <= 5000


def required(problems: Sequence[Problem], name: str, reason: str) -> list[Any]:
    """A field of each problem that an algorithm cannot do without."""
    values = [getattr(problem, name) for problem in problems]
    if any(value is None for value in values):
        raise NotApplicable(f"The problem has no {name}, which {reason}.")
    return values
