"""What a result was computed with."""

import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import threadpoolctl

from csbench.machine import usable_cores
from csbench.runner.sources import csbench_version


def machine() -> dict[str, Any]:
    """This machine and its software. No name of a host or a user is recorded."""
    import scipy.linalg  # noqa: F401 - its BLAS is listed only once it is loaded

    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    blas = {
        " ".join(str(library.get(key)) for key in ("internal_api", "version", "architecture"))
        for library in threadpoolctl.threadpool_info()
        if library["user_api"] == "blas"
    }
    return {
        "cpu": model[1] if model else platform.processor(),
        "cores": usable_cores(),
        "system": f"{platform.system()} {platform.machine()}",
        "blas": sorted(blas),
        "python": platform.python_version(),
        "versions": {
            name: metadata.version(name) for name in ("csbench", "numba", "numpy", "scipy")
        },
        "csbench_source": csbench_version(),
    }
