"""Split images and volumes into their materials, tissues or textures, with no training data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voxmeans import ct, io, phantoms
    from voxmeans._cluster import Clustering, GPICurve, cluster, gpi
    from voxmeans._clustering.evidence import Evidence
    from voxmeans._clustering.grid import Grid
    from voxmeans._compare import Comparison, compare
    from voxmeans._joint import fit_jointly
    from voxmeans._measure import mean_colors, measure
    from voxmeans._model import Model
    from voxmeans._segment import fit, segment

__version__ = "0.1.0"
__all__ = [
    "Clustering",
    "Comparison",
    "Evidence",
    "GPICurve",
    "Grid",
    "Model",
    "cluster",
    "compare",
    "ct",
    "fit",
    "fit_jointly",
    "gpi",
    "io",
    "mean_colors",
    "measure",
    "phantoms",
    "segment",
]

# Loaded on first use, so that `voxmeans --help` does not wait for Numba.
_HOMES = {
    "Clustering": "_cluster",
    "Evidence": "_clustering.evidence",
    "GPICurve": "_cluster",
    "Grid": "_clustering.grid",
    "cluster": "_cluster",
    "gpi": "_cluster",
    "Comparison": "_compare",
    "Model": "_model",
    "compare": "_compare",
    "fit": "_segment",
    "fit_jointly": "_joint",
    "mean_colors": "_measure",
    "measure": "_measure",
    "segment": "_segment",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
