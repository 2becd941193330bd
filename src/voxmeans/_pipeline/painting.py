"""One slice that is labelled again after each stroke."""

from typing import Any

import numpy as np

from voxmeans._engine.boxes import one_blas_thread
from voxmeans._fit.methods.markers import MarkedLabeller, Tutor
from voxmeans._fit.segment import arguments_of_fit, problem_of
from voxmeans._fit.solve import unaided


class PaintedSlice:
    """The unaided fit and the features are made once for each number of classes."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._arguments = arguments
        self._tutor: tuple[object, Tutor] | None = None

    @one_blas_thread
    def labels(self, markers: np.ndarray) -> np.ndarray:
        problem = problem_of(**arguments_of_fit(**self._arguments, markers=markers))
        kind = problem.options.k, problem.padding
        if not self._tutor or self._tutor[0] != kind:
            self._tutor = kind, Tutor(problem, unaided(problem))
        _, labeller = self._tutor[1].taught(problem.volume)
        return MarkedLabeller(labeller).labels(problem.region, problem.runner)
