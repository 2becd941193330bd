"""Passes over arrays that are in memory, on disk or in Dask."""
