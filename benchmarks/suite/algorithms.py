"""Whole solves. These also cover the kernels of the update rules and of the walk over patterns."""

import csbench as cs

from .common import one_problem


class Solve:
    params = (["gamp", "lasso", "genie", "lmmse"], [200, 4000])
    param_names = ["algorithm", "n"]

    def setup(self, name, n):
        self.problem = one_problem(n, rate=0.4)
        self.time_solve(name, n)

    def time_solve(self, name, n):
        cs.solve(name, self.problem)


class Blocks:
    params = (["exact-mmse", "group-lasso", "gamp"], [5, 30])
    param_names = ["algorithm", "gamma_db"]

    def setup(self, name, gamma_db):
        self.problem = one_problem(1200, 0.5, gamma_db, cs.KBlockSparse(12, 3, 1e-6))
        self.time_solve(name, gamma_db)

    def time_solve(self, name, gamma_db):
        cs.solve(name, self.problem)
