"""The names and limits that options take. The command reads them without importing Numba."""

from collections.abc import Iterable

METHODS = ("adaptive", "kmeans", "grid")
FEATURE_NAMES = ("intensity", "lab", "stains", "position", "mean", "texture", "histogram")
STARTS = ("auto", "random", "k-means++", "spread", "intensity", "grid")

MAX_CLUSTERS = 1024
MAX_RADIUS = 256
MAX_BLUR = 3.0
MAX_DEGREE = 8
MAX_BINS = 256
MAX_ITERATIONS = 1_000_000
MAX_WORKERS = 1024

CT_METHODS = ("fbp", "sirt", "tv", "lbp")
CT_FILTERS = ("ramp", "shepp-logan", "cosine", "hamming", "hann")
CT_ROUTES = ("auto", "fbp", "joint", "lbp")


def has_background(method: str, features: Iterable[str]) -> bool:
    """Whether a fit is the adaptive method on intensity, which alone finds blur and backgrounds."""
    return method == "adaptive" and list(features) == ["intensity"]
