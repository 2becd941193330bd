"""From the document of an earlier model file to that of the next version."""

from typing import Any

import numpy as np

from voxmeans._intensity.doubt import UNBOUNDED

Document = dict[str, Any]


def from_version_1(document: Document) -> Document:
    """Its "adaptation", "prior" and "textures", of which at most one was set, become one key."""
    if document["adaptation"]:
        classifier = _intensities(document["adaptation"])
    elif document["textures"]:
        classifier = {"name": "textures"} | document["textures"]
    else:
        classifier = {"name": "nearest_center", "reach": [0] * 3, "smoothing": 0}
        classifier |= document["prior"] or {}
    space = document["space"] | {"channel_gains": None}
    later = dict.fromkeys(("unit", "names", "beneath"))
    return document | later | {"version": 2, "classifier": classifier, "space": space}


def _intensities(adaptation: Document) -> Document:
    """Version 1 always deblurred, and kept the shading in the image's units."""
    sweeps, fields = adaptation["classifier"], adaptation["fields"]
    origin, whitening = np.array(sweeps["origin"], float), np.array(sweeps["whitening"], float)
    gains, k = np.linalg.norm(whitening, axis=1), len(sweeps["classes"]["levels"])
    if not gains.all():
        raise ValueError("a scale is not above 0")
    low, high, pivots, slopes = (
        np.array([field[key] for field in fields], float)
        for key in ("low", "high", "pivot", "slope")
    )
    return {
        "name": "intensities",
        "projection": {"origin": origin, "matrix": np.diag(gains), "loadings": np.diag(1 / gains)},
        "background": {
            "kind": "shading" if (high > low).any() else "none",
            "degree": adaptation["degree"],
            "windows": [0] * 3,
            "shape": fields[0]["shape"],
            "ranges": [low * gains, high * gains],
            "pivots": (pivots - origin) * gains,
            "slopes": slopes / gains,
        },
        "denoising": {"n_steps": 0, "conductances": [0] * 3},
        "rule": "deblurred",
        "classes": {
            "name": "deblurring",
            "whitening": whitening.T / gains,
            "phases": sweeps["classes"],
            "strengths": sweeps["strengths"] | {"n_sweeps": 12},
        },
        "blur": adaptation["blur"],
        "noise": adaptation["noise"],
        "doubt": {"edges": np.full((2, k), UNBOUNDED), "rivals": np.zeros((2, k))},
    }
