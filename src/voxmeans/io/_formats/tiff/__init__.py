"""Plain, ImageJ and OME TIFF, through tifffile."""

from voxmeans.io._formats.tiff.reading import parts, read
from voxmeans.io._formats.tiff.writing import check, write

__all__ = ["check", "parts", "read", "write"]
