"""Feature vectors, one file a feature."""

from voxmeans._features.base import Feature
from voxmeans._features.histogram import Histogram
from voxmeans._features.intensity import Intensity
from voxmeans._features.lab import Lab
from voxmeans._features.mean import Mean
from voxmeans._features.position import Position
from voxmeans._features.stains import Stains
from voxmeans._features.texture import Texture

FEATURES: dict[str, type[Feature]] = {
    kind.name: kind for kind in (Intensity, Lab, Stains, Position, Mean, Texture, Histogram)
}
