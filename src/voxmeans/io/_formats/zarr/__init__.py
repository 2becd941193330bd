"""Zarr arrays and OME-Zarr images, through zarr."""

from voxmeans.io._formats.zarr.reading import read
from voxmeans.io._formats.zarr.writing import check, write

__all__ = ["check", "read", "write"]
