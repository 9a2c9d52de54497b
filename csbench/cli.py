"""The command line. Each command imports what it needs, so that `--help` is instant."""

import io
import shlex
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter
from rich.console import Console

from csbench.errors import InputError
from csbench.text import printable

if TYPE_CHECKING:
    from csbench.model.priors.base import Prior
    from csbench.report.report import Report

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

app = App(
    name="csbench",
    help="How many dB is a compressed-sensing algorithm from the best possible?",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
Sizes = Annotated[list[int] | None, Parameter(consume_multiple=True)]


@app.command
def run(
    experiment: str,
    /,
    *,
    out: Path | None = None,
    trials: int | None = None,
    n: Sizes = None,
    workers: int | None = None,
    scheduler: str | None = None,
    retry_failed: bool = False,
    rerun: Annotated[list[str] | None, Parameter(json_list=False)] = None,
    no_report: bool = False,
) -> int:
    """Run an experiment, or go on with it, and report on it.

    Parameters
    ----------
    experiment
        A TOML file, or a built-in name such as quick.
    out
        The folder for its results. By default, runs/NAME.
    trials
        Overrides the experiment's number of trials.
    n
        Overrides its number of unknowns. Several may be given.
    workers
        How many processes. By default, as many as cores and memory allow.
    scheduler
        The address of a Dask scheduler to run on.
    retry_failed
        Try the stored failures again.
    rerun
        The label of an algorithm to run again, whatever is stored. It may be repeated.
    no_report
        Leave out the page and the figures.
    """
    from csbench.runner.folders import default_folder
    from csbench.runner.run import run as run_experiment

    if out is None:
        out = default_folder(experiment)
        print(printable(f"Results go to {out}."), file=sys.stderr)
    options: dict[str, Any] = {"trials": trials, "n": n, "workers": workers, "scheduler": scheduler}
    try:
        results = run_experiment(
            experiment, out, retry_failed=retry_failed, rerun=rerun or (), **options
        )
    except OSError as error:
        raise InputError(
            f"The run stopped: {_reason(error)}. The same command goes on from here."
        ) from None

    from csbench.report.report import Report
    from csbench.runner.rows import FAILURES

    _present(Report(results), None if no_report else out)
    if results["status"].isin(FAILURES).any():
        print(printable(f"For the tracebacks: {shlex.join(['csbench', 'failures', str(out)])}"))
        return FAILED
    return 0


@app.command
def report(
    folder: Path,
    /,
    *more: Path,
    out: Path | None = None,
    metric: str | None = None,
    at: Annotated[list[str] | None, Parameter(json_list=False)] = None,
    rate: float | None = None,
    gamma_db: float | None = None,
    n: int | None = None,
    setting: str | None = None,
) -> None:
    """Show the leaderboard of a run, finished or not, and write its page, tables and figures.

    Parameters
    ----------
    folder
        A folder of results.
    more
        Further folders with the same instances, to merge with it.
    out
        Where to write. By default, the first folder.
    metric
        The column to rank by, such as psnr or success. By default, the gap.
    at
        The value of a swept parameter for the figures to show, as k=10. It may be repeated.
    rate
        With gamma-db, n and setting, what a figure shows of an axis that it does not run along.
    """
    from csbench.report.contents import require_pickable
    from csbench.report.report import Report
    from csbench.runner.results import load

    results, picks = load(folder, *more), dict(map(_name_and_value, at or ()))
    require_pickable(results, list(picks))
    options: dict[str, Any] = {"rate": rate, "gamma_db": gamma_db, "n": n, "setting": setting}
    options |= picks
    _present(Report(results, metric=metric, **options), out or folder)


def _name_and_value(pick: str) -> tuple[str, float | str]:
    name, equals, value = (each.strip() for each in pick.partition("="))
    if not equals:
        raise InputError(f"--at takes a name and a value, as k=10, not {pick!r}.")
    try:
        return name, float(value)
    except ValueError:
        return name, value


def _present(made: "Report", out: Path | None) -> None:
    from csbench.report.terminal import show_leaderboard

    show_leaderboard(made, Console())
    if out is not None:
        from csbench.report.saving import save_report

        saved = save_report(made, out)
        for line in (*saved.notices, f"Report: {saved.page}"):
            print(printable(line))


@app.command
def compare(
    old: Path,
    new: Path,
    /,
    *,
    format: Literal["text", "markdown", "json"] = "text",
    metric: str | None = None,
    tolerance: float | None = None,
    mse_tolerance_db: float | None = None,
    time_tolerance: float | None = None,
) -> int:
    """List what got worse or better between two runs. The exit status is 1 for a regression.

    Parameters
    ----------
    old
        The folder of results to compare with.
    new
        The folder of results to judge.
    format
        What to print.
    metric
        The one metric to judge. By default, the MSE and every extra metric that both runs have.
    tolerance
        The loss in that metric that still passes, in its own units.
    mse_tolerance_db
        The loss in MSE that still passes. By default, 0.1.
    time_tolerance
        The ratio of times that still passes. By default, 1.5.
    """
    from csbench.report import comparison, comparison_text

    if old.resolve() == new.resolve():
        raise InputError("Give two folders: a run compared with itself always passes.")
    tolerances = {"mse_tolerance_db": mse_tolerance_db, "time_tolerance": time_tolerance}
    given: dict[str, Any] = {name: value for name, value in tolerances.items() if value is not None}
    found = comparison.compare(old, new, metric=metric, tolerance=tolerance, **given)
    print(getattr(comparison_text, f"as_{format}")(found))
    return FAILED if found.regressions else 0


@app.command
def failures(folder: Path, /) -> None:
    """Show why solves failed, with tracebacks and the commands that repeat them."""
    from csbench.report.terminal import show_failures
    from csbench.runner.results import load

    show_failures(load(folder), Console())


@app.command
def debug(
    experiment: str,
    algorithm: str,
    /,
    *,
    trial: int = 0,
    n: int | None = None,
    rate: float | None = None,
    noise_var: float | None = None,
    setting: str | None = None,
) -> int:
    """Repeat one solve in this process, and enter pdb if it raises.

    Parameters
    ----------
    experiment
        A TOML file, or a built-in name.
    algorithm
        Its label on the leaderboard.
    trial
        Which trial, counting from 0.
    n
        With rate and noise-var, picks the cell. By default, the first.
    setting
        Where the experiment sweeps or lists its parts: its label in the report.
    """
    from csbench.runner.experiment import Experiment
    from csbench.runner.solving import debug as debug_solve

    loaded = Experiment.load(experiment, n=n)
    cell = {"rate": rate, "noise_var": noise_var, "setting": setting}
    succeeded = debug_solve(loaded, loaded.prepared(), algorithm, trial, cell)
    return 0 if succeeded else FAILED


@app.command
def bound(
    *,
    sparsity: float | None = None,
    prior: str | None = None,
    rate: float | None = None,
    gamma_db: float | None = None,
    snr_db: float | None = None,
    noise_var: float | None = None,
    target_mse: float | None = None,
    target_db: float | None = None,
    matrix: str = "gaussian",
    channel: str = "gaussian",
    json: bool = False,
) -> None:
    """Show the bounds at a rate, or the least rate for a target MSE.

    Parameters
    ----------
    sparsity
        The share of non-zeros in a Bernoulli-Gaussian signal.
    prior
        Any other prior, as in an experiment file:
        '{ name = "k-block-sparse", blocks = 12, max_active = 3 }'.
    rate
        Measurements per unknown.
    gamma_db
        10 log10(1 / noise variance). Give this, snr-db or noise-var.
    snr_db
        10 log10(power of A x / noise variance).
    noise_var
        The noise variance, which may be 0.
    target_mse
        Find the least rate that reaches this MSE.
    target_db
        The same, with the MSE in dB.
    matrix
        A name, or a table as for prior.
    channel
        Likewise.
    json
        Print JSON, in which null stands for what is absent or infinite.
    """
    import msgspec

    from csbench.model.noise import from_decibels
    from csbench.model.tables import parse
    from csbench.report.bound import lines, noise_var_for, summary
    from csbench.theory.system import System

    built = _prior(sparsity, prior)
    noise = _one_of(gamma_db=gamma_db, snr_db=snr_db, noise_var=noise_var)
    if target_db is not None:
        _one_of(target_mse=target_mse, target_db=target_db)
        target_mse = from_decibels("target_db", target_db)
    system = System.of(built, parse(matrix), parse(channel))
    found = summary(system, noise_var_for(system, *noise), rate, target_mse)
    print(
        msgspec.json.format(msgspec.json.encode(found)).decode()
        if json
        else "\n".join(lines(system, found))
    )


@app.command
def figures(*, out: Path, sparsity: float | None = None, prior: str | None = None) -> int:
    """Draw a prior's regions, MMSE and BP threshold, as SVG and PDF. No run is needed.

    Parameters
    ----------
    out
        The folder to write.
    sparsity
        The share of non-zeros in a Bernoulli-Gaussian signal.
    prior
        Any other prior, as for bound.
    """
    from csbench.report.saving import save_theory

    saved = save_theory(_prior(sparsity, prior), out)
    for notice in saved.notices:
        print(printable(notice))
    if saved.names:
        print(printable(f"Wrote {', '.join(saved.names)} in {out}, as SVG and PDF."))
    return 0 if saved.is_complete else FAILED


def _prior(sparsity: float | None, described: str | None) -> "Prior":
    from csbench.model import catalog, tables
    from csbench.model.priors.mixtures import BernoulliGaussian

    _, value = _one_of(sparsity=sparsity, prior=described)
    return (
        BernoulliGaussian(value)
        if described is None
        else catalog.build("prior", tables.parse(value))
    )


def _one_of(**options: Any) -> tuple[str, Any]:
    given = [item for item in options.items() if item[1] is not None]
    if len(given) != 1:
        raise InputError(
            f"Give one of {', '.join('--' + name.replace('_', '-') for name in options)}."
        )
    return given[0]


@app.command(name="list")
def list_everything() -> None:
    """List the algorithms, priors, matrices, channels, signals, metrics and experiments."""
    from csbench.report.listing import show_listing

    show_listing(Console())


@app.command
def new(folder: Path, /) -> None:
    """Write a working experiment and a plug-in to edit."""
    from csbench.runner.template import write_template

    write_template(folder)
    command = shlex.join(
        ["csbench", "run", str(folder / "experiment.toml"), "--out", str(folder / "results")]
    )
    print(printable(f"Wrote experiment.toml and my_solver.py in {folder}. Next:\n  {command}"))


@app.command
def export(
    experiment: str,
    /,
    *,
    out: Path,
    format: Literal["npz", "mat"] = "npz",
    trials: int | None = None,
    n: Sizes = None,
) -> None:
    """Write an experiment's problems as files, for a solver in another language.

    Parameters
    ----------
    experiment
        A TOML file, or a built-in name.
    out
        The folder to write.
    format
        NumPy's or MATLAB's.
    trials
        Overrides the experiment's number of trials.
    n
        Overrides its number of unknowns.
    """
    from csbench.runner.experiment import Experiment
    from csbench.runner.export import export as export_problems

    paths = export_problems(Experiment.load(experiment, trials=trials, n=n), out, format)
    print(printable(f"Wrote {len(paths):,} problems in {out}."))
    print("Save each estimate as x, under its problem's file name, in a folder of their own.")
    print('Then add { estimates = "THAT_FOLDER" } to the experiment\'s algorithms, and run it.')


def _reason(error: OSError) -> str:
    where = f" ({error.filename})" if error.filename else ""
    return f"{error.strerror or error}{where}"


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(printable(f"Warning: {message}"), file=sys.stderr)


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may have letters that a terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return app(arguments, exit_on_error=False) or 0
    except CycloptsError:  # already shown
        return BAD_INPUT
    except BrokenPipeError:  # as after `| head`
        return 0
    except (InputError, OSError) as error:
        print(
            printable(f"Error: {_reason(error) if isinstance(error, OSError) else error}"),
            file=sys.stderr,
        )
        return BAD_INPUT
    except KeyboardInterrupt:
        print(
            "Interrupted. A run keeps its rows, and the same command goes on from here.",
            file=sys.stderr,
        )
        return INTERRUPTED
