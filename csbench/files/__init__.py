"""Reading and writing users' arrays."""

from csbench.files.arrays import SUFFIXES, digest, read_array, write_arrays
from csbench.files.data_file import DataFile
from csbench.files.variables import NoSuchArray

__all__ = ["SUFFIXES", "DataFile", "NoSuchArray", "digest", "read_array", "write_arrays"]
