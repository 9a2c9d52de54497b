"""Seeding the global random generators, which plug-ins do use."""

import random
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import numpy as np

from csbench.kernels.seeding import seed_numba


class GlobalGenerators:
    """Python's, NumPy's, Numba's and PyTorch's."""

    def __init__(self) -> None:
        self._seed = 0

    def seed(self, seed: int) -> None:
        self._seed = seed % 2**32
        random.seed(self._seed)
        np.random.seed(self._seed)  # noqa: NPY002
        seed_numba(self._seed)
        if (torch := sys.modules.get("torch")) is not None:
            torch.default_generator.manual_seed(self._seed)
            if torch.cuda.is_initialized():
                torch.cuda.manual_seed_all(self._seed)

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        """On `sys.meta_path`, this seeds PyTorch as it is imported, before a network is drawn."""
        spec: Any = PathFinder.find_spec(name) if name == "torch" else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_seed(module: ModuleType) -> None:
            execute(module)
            module.manual_seed(self._seed)

        spec.loader.exec_module = execute_and_seed
        return spec
