"""What the asv benchmarks share. Each does its work once in `setup`, so none times compiling."""

import numba
import threadpoolctl

import csbench as cs

SPARSE = cs.BernoulliGaussian(0.1)
BLOCKS = cs.KBlockSparse(10, 3, 1e-6)
SIZES = ["small", "large"]
THREADS = ["one", "all"]

# asv forks each benchmark from here, so Numba starts up once. Nothing parallel may run yet.
SPARSE.mmse(1.0)


class Timed:
    """Short samples in each of two rounds. Every timing takes its counts from here.

    asv calls a change significant at p < 0.002 in a rank test, which under 7 samples of each
    commit cannot reach. These give 10 to 20.
    """

    rounds, repeat, warmup_time, sample_time = 2, (5, 10, 1.0), 0.02, 0.01


def use_threads(threads):
    if threads == "one":
        numba.set_num_threads(1)
        threadpoolctl.threadpool_limits(1, "blas")


def instance(n, prior=SPARSE, trial=0, **keys):
    experiment = cs.Experiment(n=n, rate=0.4, gamma_db=40, prior=prior, algorithms=[], **keys)
    return experiment.instance(trial)
