"""From a checked problem to its model."""

from dataclasses import replace

from voxmeans._grid_kmeans import fit_grid
from voxmeans._kmeans import fit_kmeans
from voxmeans._model import Model
from voxmeans._problem import Problem

_METHODS = {"kmeans": fit_kmeans, "grid": fit_grid}


def solve(problem: Problem) -> Model:
    return replace(_METHODS[problem.options.method](problem), evidence=problem.evidence)
