"""Simulated scans with exact truth, over a wide range of shapes, blur, noise and shading."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial

SHAPES = ("blobs", "balls", "grains", "cracks")
QUIRKS = ("plain", "plain", "fine", "mottled", "uneven", "sharp", "sparse")
SHADINGS = ("none", "cupping", "tilt", "waves")


@dataclass(frozen=True)
class Scan:
    image: np.ndarray
    truth: np.ndarray  # 1..k from dark to bright
    levels: np.ndarray
    noise: float
    blur: float
    name: str

    @property
    def k(self):
        return len(self.levels)


def smooth_noise(rng, shape, sigma):
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), sigma, mode="wrap")
    return (field - field.mean()) / field.std()


def depth_in_phase(rng, shape, kind, share, size):
    """The signed distance into a phase that fills `share` of the volume, in voxels."""
    if kind in ("blobs", "cracks"):
        field = smooth_noise(rng, shape, size * (3 if kind == "cracks" else 1))
        slope = np.maximum(np.linalg.norm(np.gradient(field), axis=0), 1e-6)
        if kind == "blobs":
            return (np.quantile(field, share) - field) / slope
        half_width = max(np.quantile(np.abs(field) / slope, min(share, 0.12)), 1)
        return half_width - np.abs(field) / slope
    voxels = np.indices(shape).reshape(len(shape), -1).T
    volume = len(voxels) / (3 * size) ** len(shape)
    seeds = (
        rng.random((max(int(volume * (share if kind == "balls" else 1)), 6), len(shape))) * shape
    )
    if kind == "balls":
        distance = spatial.KDTree(seeds).query(voxels)[0].reshape(shape)
        return np.quantile(distance, share) - distance
    cut = max(round(share * len(seeds)), 1)
    inside, outside = (spatial.KDTree(part).query(voxels)[0] for part in np.split(seeds, [cut]))
    return (outside - inside).reshape(shape) / 1.6


def shading_field(rng, shape, kind):
    """From about -1 to 1."""
    axes = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    if kind == "cupping":
        return axes[-1] ** 2 + axes[-2] ** 2 - 0.67
    slopes = rng.normal(size=(3, len(shape)))
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True)
    ramps = np.tensordot(slopes, axes, 1)
    if kind == "waves":
        return sum(np.sin(rng.uniform(1.5, 3) * ramp + rng.uniform(0, 7)) for ramp in ramps) / 2.2
    return ramps[0] * (kind == "tilt")


def simulate(
    seed,
    *,
    k=None,
    ndim=None,
    gaps=(2.5, 10),
    blur=None,
    shading=None,
    shapes=SHAPES,
    side=None,
    quirks=False,
):
    """A random scan. `gaps` bounds the step between neighbouring levels, in noise sigmas.

    With `quirks`, it may have fine detail, only rare phases in a matrix, mottled phases, noise
    that grows with the level, or edges with no partial volume.
    """
    rng = np.random.default_rng(seed)
    k, ndim = k or rng.integers(2, 7), ndim or rng.integers(2, 4)
    shape = (side or (512 if ndim == 2 else 72),) * ndim
    blur = rng.choice([0, 0.5, 0.8, 0.8, 1.1, 1.5]) if blur is None else blur
    shading, kind = shading or rng.choice(SHADINGS, p=[0.55, 0.15, 0.15, 0.15]), rng.choice(shapes)
    usual = np.exp(rng.uniform(*np.log(gaps)))
    levels = np.cumsum(np.clip(usual * rng.uniform(0.8, 1.25, k), *gaps))
    order = rng.permutation(k)
    shares = rng.uniform(0.5, 1, k) * min(1 / k, 0.4)
    rare = k > 1 and rng.random() < 0.35
    shares[-1] = 0.02 if rare else shares[-1]

    quirk = rng.choice(QUIRKS) if quirks else "plain"
    blur = 0 if quirk == "sharp" else blur
    shares = shares * (0.02 / shares.max() if quirk == "sparse" else 1)
    truth = np.full(shape, order[0] + 1, np.uint8)
    image = np.full(shape, levels[order[0]], np.float32)
    for label, share in zip(order[1:], shares[1:], strict=True):
        last = label == order[-1]
        form = "blobs" if kind == "cracks" and not last else kind
        size = rng.uniform(3, 6) * (1.4 if ndim == 2 else 1) * (0.4 if quirk == "fine" else 1)
        depth = depth_in_phase(rng, shape, form, share, size)
        image += (levels[label] - image) * (
            depth > 0 if quirk == "sharp" else np.clip(depth + 0.5, 0, 1)
        )
        truth[depth > 0] = label + 1
    if quirk == "mottled":
        image += 0.13 * usual * smooth_noise(rng, shape, rng.uniform(1.5, 6))
    image = ndimage.gaussian_filter(image, blur)
    strength = rng.uniform(0.08, 0.22)
    image *= 1 + strength * shading_field(rng, shape, shading)
    sigma = (image.clip(0) / levels.mean()) ** rng.uniform(0.5, 1.5) if quirk == "uneven" else 1
    image += sigma * smooth_noise(rng, shape, rng.choice([0, 0.5, 0.7]))
    name = f"{ndim}-D {kind}, k={k}{', rare' * rare}, {usual:.1f} sigma, "
    name += f"blur {blur}, {shading}, {quirk}"
    stored = np.rint(400 * image + 6000).clip(0, 65535).astype(np.uint16)
    return Scan(stored, truth, 400 * levels + 6000, 400.0, float(blur), name)
