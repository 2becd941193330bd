"""Zarr arrays and OME-Zarr images, through zarr."""

from voxmeans.io._zarr.reading import read
from voxmeans.io._zarr.writing import check, write

__all__ = ["check", "read", "write"]
