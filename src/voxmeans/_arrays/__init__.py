"""Passes over arrays that are in memory, on disk or in Dask. Only this package tells them apart."""
