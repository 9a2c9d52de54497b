"""Products with the matrix that a batch of problems shares, however that matrix is held."""

from collections.abc import Sequence

import numpy as np

from csbench.algorithms.products.base import Products
from csbench.algorithms.products.stored import StoredProducts
from csbench.model.problem import Problem


def products_of(problems: Sequence[Problem]) -> Products:
    if isinstance(problems[0].A, np.ndarray):
        return StoredProducts(problems)
    # SciPy's operators are slow to import, so they wait until one is given.
    from csbench.algorithms.products.banded import BandProducts
    from csbench.algorithms.products.operator import OperatorProducts
    from csbench.model.band import BandMatrix

    is_band = isinstance(problems[0].A, BandMatrix)
    return BandProducts(problems) if is_band else OperatorProducts(problems)
