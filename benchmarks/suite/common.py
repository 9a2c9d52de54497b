"""What the asv benchmarks share. Each runs its work once in `setup`, so nothing times compiling."""

import csbench as cs

SPARSE = cs.BernoulliGaussian(0.1)


def one_problem(n, rate=0.3, gamma_db=50, prior=SPARSE):
    return (
        cs.Experiment(n=n, rate=rate, gamma_db=gamma_db, prior=prior, algorithms=[])
        .instance()
        .problem
    )
