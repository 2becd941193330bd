"""Argument checks, limits, Numba's set-up, vector lanes and atomic files."""
