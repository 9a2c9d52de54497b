"""Reading and writing users' arrays."""

from csbench.files.arrays import SUFFIXES, digest, read_array, write_arrays
from csbench.files.data_file import Data, DataFile, DataInMemory
from csbench.files.images import IMAGE_SUFFIXES
from csbench.files.variables import NoSuchArray

__all__ = [
    "IMAGE_SUFFIXES",
    "SUFFIXES",
    "Data",
    "DataFile",
    "DataInMemory",
    "NoSuchArray",
    "digest",
    "read_array",
    "write_arrays",
]
