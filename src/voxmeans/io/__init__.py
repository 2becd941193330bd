"""Read and write images and volumes, with their geometry."""

from voxmeans._base.atomic import atomic_path
from voxmeans._engine.arrays.lazy import LazyArray
from voxmeans.io._crop import crop
from voxmeans.io._palette import palette
from voxmeans.io._read import read
from voxmeans.io._same_grid import check_same_grid, match_grid
from voxmeans.io._scan import Scan
from voxmeans.io._sources import default_suffix, source_files, stem
from voxmeans.io._writable import check_writable
from voxmeans.io._write import write

__all__ = [
    "LazyArray",
    "Scan",
    "atomic_path",
    "check_same_grid",
    "check_writable",
    "crop",
    "default_suffix",
    "match_grid",
    "palette",
    "read",
    "source_files",
    "stem",
    "write",
]
