"""The best that plain NumPy and SciPy can do, to measure csbench against."""
