"""Split images and volumes into their materials, tissues or textures, with no training data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voxmeans import ct, io, phantoms
    from voxmeans._clustering.cluster import Clustering, GPICurve, cluster, gpi
    from voxmeans._clustering.evidence import Evidence
    from voxmeans._clustering.grid import Grid
    from voxmeans._fit.joint import fit_jointly
    from voxmeans._fit.segment import fit, segment
    from voxmeans._measure.class_table import mean_colors, measure
    from voxmeans._measure.comparison import Comparison, compare
    from voxmeans._measure.morphometry import morphometry
    from voxmeans._measure.objects import Objects, objects
    from voxmeans._model.model import Model

__version__ = "0.1.0"
__all__ = [
    "Clustering",
    "Comparison",
    "Evidence",
    "GPICurve",
    "Grid",
    "Model",
    "Objects",
    "cluster",
    "compare",
    "ct",
    "fit",
    "fit_jointly",
    "gpi",
    "io",
    "mean_colors",
    "measure",
    "morphometry",
    "objects",
    "phantoms",
    "segment",
]

# Loaded on first use, so that `voxmeans --help` does not wait for Numba.
_HOMES = {
    "Clustering": "_clustering.cluster",
    "Evidence": "_clustering.evidence",
    "GPICurve": "_clustering.cluster",
    "Grid": "_clustering.grid",
    "cluster": "_clustering.cluster",
    "gpi": "_clustering.cluster",
    "Comparison": "_measure.comparison",
    "Model": "_model.model",
    "compare": "_measure.comparison",
    "fit": "_fit.segment",
    "fit_jointly": "_fit.joint",
    "mean_colors": "_measure.class_table",
    "measure": "_measure.class_table",
    "morphometry": "_measure.morphometry",
    "Objects": "_measure.objects",
    "objects": "_measure.objects",
    "segment": "_fit.segment",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
