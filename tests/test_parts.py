"""Users' own signals, matrices and metrics: named, passed, isolated and fingerprinted."""

import sys
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from support import SPARSE, db, experiment, run, stored_rows

import csbench as cs
from csbench.model import registry

MINE = """
    import numpy as np
    from scipy.sparse.linalg import aslinearoperator

    LAST = {}
    GAIN = 1.0

    def tilted(m, n, rng, *, width=1.5):
        A = GAIN * rng.standard_normal((m, n)) * np.linspace(1, width, n)
        return aslinearoperator(A / np.sqrt(n))

    def bursts(n, rng):
        x, start = np.zeros(n), rng.integers(n - 5)
        x[start : start + 5] = rng.standard_normal(5)
        LAST["x"] = x
        return x

    def worst_entry(estimate, instance):
        return np.abs(estimate.x - instance.x).max()

    def peek(problem):
        return LAST.get("x", np.zeros(problem.n))
"""
EXPERIMENT = """
    n = 60
    m = 40
    trials = 2
    snr_db = 30
    prior = { name = "bernoulli-gaussian", sparsity = 0.1 }
    signals = "mine.py:bursts"
    matrix = { name = "mine.py:tilted", width = [1, 2] }
    metrics = ["support", "mine.py:worst_entry"]
    algorithms = ["lasso", "mine.py:peek"]
"""
A = np.random.default_rng(0).standard_normal((50, 100)) / 10


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_parts_from_a_file_run_apart_and_rerun_only_when_they_change(write, tmp_path):
    mine, path, out = write("mine.py", MINE), write("e.toml", EXPERIMENT), tmp_path / "out"
    modules = set(sys.modules)
    results = run(path, out)
    assert not any("csbench_part" in name or name == "mine" for name in set(sys.modules) - modules)
    assert results["mmse"].isna().all() and set(results["width"]) == {1, 2}
    peek = results[results["algorithm"] == "peek"]
    assert (peek["mse"] == peek["guess_mse"]).all() and (peek["missed"] == 1).all()

    loaded, row = cs.Experiment.load(path), results.query("algorithm == 'lasso'").iloc[-1]
    estimate, x = loaded.solve("lasso", trial=1, width=2), loaded.instance(1, width=2).x
    assert row["worst_entry"] == np.abs(estimate.x - x).max() and "penalty" in estimate.details

    edit(mine, "np.zeros(problem.n))", "np.ones(problem.n))  # the solver alone")
    assert run(path, out)["instances"].equals(results["instances"])
    assert stored_rows(out) == len(results) + len(peek)
    edit(mine, "GAIN = 1.0", "GAIN = 2.0")
    assert set(run(path, out)["instances"]).isdisjoint(results["instances"])


def test_a_file_that_a_part_reads_is_an_input_of_every_row(write, tmp_path):
    write("mine.py", "import numpy as np\ndef mask(m, n, rng):\n    return np.load('A.npy')[:m]")
    what = experiment("lmmse", rate=0.5, matrix="mine.py:mask", folder=tmp_path)
    errors = []
    for matrix in (A, A, A[::-1] * 3):
        np.save(tmp_path / "A.npy", matrix)
        errors.append(run(what, tmp_path / "out")["mse"].sum())
    assert errors[0] == errors[1] != errors[2] and stored_rows(tmp_path / "out") == 8


@pytest.mark.parametrize("held", [np.asarray, aslinearoperator, sparse.csr_array])
def test_a_matrix_in_memory_gives_the_results_of_its_file(held, tmp_path):
    np.save(tmp_path / "A.npy", A)
    keys = {"n": None, "rate": [0.4, 0.5], "signals": np.eye(100)[:2] * [[1], [-2]] + A[:2] ** 9}
    given, saved = (experiment("lasso", matrix=m, **keys) for m in (held(A), tmp_path / "A.npy"))
    problem, x = (instance := given.instance(1, rate=0.4)).problem, instance.x
    assert isinstance(problem.A, np.ndarray) == (held is np.asarray)
    assert sparse.issparse(problem.A) == (held is sparse.csr_array)
    assert_allclose(problem.A.T @ np.ones(40), A[:40].sum(axis=0))
    assert_array_equal(x, saved.instance(1, rate=0.4).x)
    row = run(given).query("algorithm == 'lasso' and m == 40 and trial == 1")
    assert row["mse"].item() == pytest.approx(np.mean((cs.solve("lasso", problem).x - x) ** 2))


def test_an_operator_is_never_made_dense():
    def halves(m, n, rng):
        return LinearOperator((m, n), lambda x: x[:m] + x[m:], lambda z: np.tile(z, 2), dtype=float)

    def needs_entries(problem):
        return np.linalg.pinv(problem.A) @ problem.y

    what = experiment(["lmmse", needs_entries], n=400_000, rate=0.5, trials=1, matrix=halves)
    statuses = run(what).set_index("algorithm")["status"]
    assert statuses.to_dict() == {"lmmse": "ok", "needs_entries": "skipped", "genie": "ok"}


@pytest.mark.parametrize(
    ("transpose", "cause"),
    [
        (lambda z: 1.01 * A.T @ z, "adjoint test"),
        (lambda z: np.append(0, (A.T @ z)[1:]), "adjoint test"),
        (lambda z: np.linalg.pinv(A) @ z, "adjoint test"),
        (lambda z: np.full(100, np.nan), "NaN"),
        (None, "no rmatvec"),
    ],
)
def test_a_wrong_transpose_is_refused(transpose, cause):
    operator = LinearOperator(A.shape, lambda x: A @ x, transpose, dtype=float)
    with pytest.raises(cs.InputError, match=cause):
        experiment("gamp", rate=0.5, matrix=operator).instance()


def test_a_float32_operator_passes_the_adjoint_test():
    single = np.random.default_rng(0).standard_normal((1000, 3000), np.float32)
    products = (lambda v, M=M: M @ v.astype(np.float32) for M in (single, single.T))
    operator = LinearOperator(single.shape, *products, dtype=np.float32)
    assert experiment([], n=None, rate=None, matrix=operator).instance().problem.y.dtype == float


@dataclass(frozen=True)
class Uniform(cs.IidMatrix):
    spread: float = 3**0.5

    def entries(self, shape, rng):
        return rng.uniform(-self.spread, self.spread, shape) / shape[1] ** 0.5


class Ternary(cs.IidMatrix):
    def entries(self, shape, rng):
        return rng.choice([-1, 0, 1], shape, p=[0.01, 0.98, 0.01]) / (0.02 * shape[1]) ** 0.5


class Orthonormal(cs.IidMatrix):
    def entries(self, shape, rng):
        return np.linalg.qr(rng.standard_normal(shape[::-1]))[0].T


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"signals": lambda n, rng: np.random.default_rng().random(n)}, "Draw from rng alone"),
        ({"matrix": lambda m, n, rng: np.random.default_rng().random((m, n))}, "rng alone"),
        ({"signals": lambda n, rng: np.ones(n + 1)}, "needs 100 entries"),
        ({"matrix": lambda m, n, rng: np.ones((n, m))}, "is 100 x 50, where"),
        ({"matrix": lambda m, n, rng: 1 / 0}, "ZeroDivisionError"),
        ({"matrix": lambda m, n, rng: __import__("os").abort()}, "process died"),
        ({"matrix": Uniform(spread=1)}, "claims a bound"),
        ({"matrix": Ternary()}, "too uneven"),
        ({"matrix": Orthonormal()}, "do not overlap"),
        ({"metrics": lambda estimate, instance: estimate.x.sort()}, "read-only"),
        ({"metrics": lambda estimate, instance: estimate.x}, "one number"),
        ({"metrics": {"name": "psnr", "label": "mse"}}, "already have a column"),
        ({"channel": SPARSE}, "not a channel"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_faulty_part_is_named_before_anything_is_written(keys, cause, tmp_path):
    with pytest.raises(cs.InputError, match=cause):
        run(experiment("gamp", rate=0.5, **keys), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_part_that_dies_later_is_not_blamed_on_the_algorithm(tmp_path):
    def fragile(m, n, rng):
        return __import__("os").abort() if m == 60 else rng.standard_normal((m, n))

    with pytest.raises(cs.InputError, match="while drawing an instance"):
        run(experiment("lmmse", rate=[0.5, 0.6, 0.7], matrix=fragile), tmp_path)
    assert set(cs.load(tmp_path)["status"]) == {"ok"}


def test_a_matrix_has_a_bound_only_if_it_claims_one():
    def gaussian(m, n, rng):
        return rng.standard_normal((m, n))

    results = run(experiment("lmmse", rate=0.5, matrix=[Uniform(), gaussian]))
    bounds = results.groupby("matrix")["mmse"].first()
    assert bounds["Uniform"] == cs.replica(SPARSE, 0.5, 1e-3).mmse and np.isnan(bounds["gaussian"])


def test_a_solver_gains_nothing_by_remembering_a_function_s_few_signals():
    def one_of_two(n, rng):
        return np.random.default_rng(rng.integers(2)).standard_normal(n)

    def counts_its_solves(problem, seen=[]):  # noqa: B006
        seen.append(problem.y)
        return cs.Estimate(np.zeros(problem.n), iterations=len(seen))

    what = experiment(counts_its_solves, rate=0.5, trials=5, signals=one_of_two)
    # One warm-up, and each of the two signals once.
    assert run(what).query("not is_genie")["iterations"].max() <= 3


def jittered(n, rng):
    return np.sin(np.arange(n)) * (1 + 0.01 * rng.standard_normal(n)) * rng.uniform(1, 2)


class Stored(cs.Prior):
    def sample(self, n, rng):
        return np.cos(np.arange(n))


@pytest.mark.parametrize("keys", [{"signals": jittered}, {"prior": Stored()}], ids=["near", "own"])
def test_a_solver_gains_nothing_from_signals_that_are_alike(keys):
    def counts_its_solves(problem, seen=[]):  # noqa: B006
        seen.append(problem.y)
        return cs.Estimate(np.zeros(problem.n), iterations=len(seen))

    results = run(experiment(counts_its_solves, rate=0.5, trials=2, **keys))
    assert results.query("not is_genie")["iterations"].max() <= 2  # a warm-up, and the solve


SPREAD = 1.0


def spread():
    return SPREAD


class Spread(cs.Prior):
    def sample(self, n, rng):
        return spread() * rng.standard_normal(n)

    def scalar_channel(self):
        return cs.Mixture((1.0,), (0.0,), (spread() ** 2,))


class Scaled(cs.Channel):
    def sample(self, z, noise_var, rng):
        return z + SPREAD * noise_var**0.5 * rng.standard_normal(z.size)

    def log_likelihood(self, y, z, noise_var):
        variance = SPREAD**2 * noise_var
        return -0.5 * ((y - z) ** 2 / variance + np.log(2 * np.pi * variance))


def test_a_global_that_changes_leaves_nothing_stale(monkeypatch):
    prior, channel = Spread(), Scaled()
    built = experiment([], rate=0.5, gamma_db=None, snr_db=20, prior=prior)

    def answers():
        bounds = cs.replica(prior, 0.5, 0.01), cs.replica(SPARSE, 0.5, 1e-3, channel=channel)
        return built.instance().problem.noise_var, *(bound.mmse for bound in bounds)

    answers()
    monkeypatch.setitem(globals(), "SPREAD", 3.0)
    wide = cs.replica(cs.GaussianMixture([1], [0], [9]), 0.5, 0.01).mmse
    assert_allclose(answers(), [0.09, wide, cs.replica(SPARSE, 0.5, 9e-3).mmse], rtol=1e-4)


def test_metrics_read_all_of_an_estimate_and_are_swept():
    def above(estimate, instance, *, level):
        return np.mean(estimate.support > level)

    def learned(estimate, instance):
        return estimate.details["noise_var"]

    metrics = [{"name": above, "level": [-1, 2], "worst": 1}, learned]
    results = run(experiment(["gamp", "em-gamp"], rate=0.5, metrics=metrics))
    assert_array_equal(results[["above(level=-1)", "above(level=2)"]].mean(), [1, 0])
    assert results.attrs["metrics"]["above(level=2)"]["worst"] == 1
    # The one that has no value cannot borrow the other's.
    scores = cs.leaderboard(results, metric="learned").set_index("algorithm")["learned"]
    assert scores["gamp"] == np.inf and scores["em-gamp"] < 1


def test_parts_that_differ_in_what_no_label_shows_are_numbered():
    @dataclass(frozen=True)
    class Drawn(cs.Signal):
        distribution: object

        def sample(self, n, rng):
            return self.distribution.rvs(n, random_state=rng)

    built = experiment([], rate=0.5, signals=[Drawn(stats.norm()), Drawn(stats.laplace())])
    assert [each.label.split("(")[0] for each in built.settings] == ["Drawn", "Drawn 2"]


def test_snr_is_true_of_the_one_fixed_matrix():
    matrix = {"name": "ill-conditioned", "condition": 1000, "fixed": True}
    keys = {"rate": 0.3, "gamma_db": None, "snr_db": 20, "signals": np.ones(100)}
    for seed in range(3):
        problem = experiment([], matrix=matrix, seed=seed, **keys).instance().problem
        power = np.square(problem.A @ np.ones(100)).mean()
        assert db(power / problem.noise_var) == pytest.approx(20, abs=0.01)


def test_parts_can_be_registered_or_shipped(write, tmp_path, monkeypatch):
    monkeypatch.setitem(registry._users, "matrix", {})
    cs.register("ones", kind="matrix")(lambda m, n, rng: np.ones((m, n)))
    write("shipped.py", "def ramp(n, rng, *, top=1):\n    return [top * i / n for i in range(n)]")
    write("shipped-1.dist-info/METADATA", "Name: shipped\nVersion: 1")
    write("shipped-1.dist-info/entry_points.txt", "[csbench.signals]\nramp = shipped:ramp")
    monkeypatch.syspath_prepend(tmp_path)
    what = experiment("lmmse", rate=0.5, matrix="Ones", signals={"name": "ramp", "top": 3})
    assert run(what)["guess_mse"].iloc[0] == pytest.approx(3, rel=0.02)


@pytest.mark.parametrize("signals", [None, lambda n, rng: 1 + rng.standard_normal(n).cumsum() / 9])
@pytest.mark.parametrize(
    "matrix",
    [
        "sparse-binary",
        {"name": "toeplitz", "correlation": 0.9},
        lambda m, n, rng: aslinearoperator(np.tril(np.ones((m, n))) * rng.choice([-3, 3])),
    ],
    ids=["sparse-binary", "toeplitz", "function"],
)
def test_snr_is_the_true_ratio(matrix, signals):
    prior = cs.GaussianMixture([0.7, 0.3], [0, 1], [0, 0.2])
    keys = {"n": 40, "rate": 0.5, "gamma_db": None, "snr_db": 20, "prior": prior}
    built = experiment([], matrix=matrix, signals=signals, **keys)
    drawn = [built.instance(trial) for trial in range(600)]
    power = np.mean([np.square(each.problem.A @ each.x) for each in drawn])
    assert db(power / drawn[0].problem.noise_var) == pytest.approx(20, abs=0.35)
