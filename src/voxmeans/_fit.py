"""From a checked problem to its model."""

from dataclasses import replace

from voxmeans._adaptive_kmeans import fit_adaptive
from voxmeans._grid_kmeans import fit_grid
from voxmeans._kmeans import fit_kmeans
from voxmeans._model import Model
from voxmeans._problem import Problem

_METHODS = {"adaptive": fit_adaptive, "kmeans": fit_kmeans, "grid": fit_grid}


def solve(problem: Problem, padding: tuple[float, ...] | None) -> Model:
    model, skips = _METHODS[problem.options.method](problem), problem.options.skip_padding
    return replace(model, evidence=problem.evidence, padding=padding, _skips_padding=skips)
