"""What a result was computed with."""

import platform
import re
from importlib import metadata
from pathlib import Path

import threadpoolctl
from llvmlite.binding import get_host_cpu_name

from csbench.machine import usable_cores
from csbench.runner.identity.sources import csbench_version
from csbench.runner.rows import Machine


def machine() -> Machine:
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
        # On ARM and macOS the system names only the family, and LLVM knows the chip.
        "cpu": f"{model[1] if model else platform.machine()} ({get_host_cpu_name()})",
        "cores": usable_cores(),
        "system": f"{platform.system()} {platform.machine()}",
        "blas": sorted(blas),
        "python": platform.python_version(),
        "versions": {
            name: metadata.version(name) for name in ("csbench", "numba", "numpy", "scipy")
        },
        "csbench_source": csbench_version(),
    }


def hardware(machine: Machine) -> str:
    """What decides a machine's speed. Times compare only between those for which it is the same."""
    kinds = {
        "; ".join(filter(None, [each.get("cpu"), each.get("system"), *each.get("blas", [])]))
        for each in machine.get("cluster") or [machine]  # format 2 lists a cluster's workers
    }
    return " or ".join(sorted(kinds))
