"""Simulated scans with exact truth, over a wide range of shapes, blur, noise and shading."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial

SHAPES = ("blobs", "balls", "grains", "cracks")
QUIRKS = ("plain", "plain", "fine", "mottled", "uneven", "sharp", "sparse")
FLAWS = (
    "unequal",
    "between",
    "fringes",
    "stains",
    "debris",
    "fibres",
    "specimen",
    "faint",
    "quiet",
)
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


def flawed(seed, flaw):
    """A scan with one of the flaws of real ones, which no model of even phases explains."""
    rng = np.random.default_rng(seed)
    ndim = 2 if flaw in ("unequal", "stains", "specimen") else rng.integers(2, 4)
    k = rng.integers(2, 4) if flaw in ("between", "debris", "specimen") else 2
    shape, blur = (384 if ndim == 2 else 64,) * ndim, rng.uniform(0.7, 1.5)
    size, noise = rng.uniform(5, 10) if ndim == 2 else rng.uniform(3, 5), rng.uniform(0.03, 0.2)
    size *= {"faint": 2, "quiet": 0.6}.get(flaw, 1)
    truth, image = np.ones(shape, np.uint8), np.zeros(shape, np.float32)
    for label in range(2, k + 1):
        if flaw == "fibres":
            field = smooth_noise(rng, shape, (1.8,) * (ndim - 1) + (20,))
            field = ndimage.rotate(field, rng.uniform(0, 90), (-2, -1), False, order=1, mode="wrap")
            inside = field < np.quantile(field, rng.uniform(0.1, 0.4))
        else:
            kind = {"unequal": "balls", "stains": "cracks"}.get(flaw) or rng.choice(SHAPES[:3])
            inside = depth_in_phase(rng, shape, kind, rng.uniform(0.08, 0.35), size) > 0
        truth[inside], image[inside] = label, label - 1
    if flaw == "unequal":  # as of stained nuclei: each has its own brightness, and a texture
        objects, count = ndimage.label(truth == 2)
        image *= np.exp(rng.normal(0, rng.uniform(0.3, 0.8), count + 1))[objects]
        image *= np.exp(0.2 * smooth_noise(rng, shape, 2))
        image += rng.uniform(0, 0.15) * np.exp(0.6 * smooth_noise(rng, shape, 40))
        noise = 0.4 * noise * np.sqrt(0.3 + image)
    elif flaw == "between":  # porosity finer than the pixels greys parts of the bright phase
        image *= 1 - 0.4 / (k - 1) * smooth_noise(rng, shape, size).clip(0, 1)
    elif flaw == "stains":  # dark strokes of uneven strength, on blotched paper
        image *= 0.6 + 0.12 * smooth_noise(rng, shape, 8).clip(-2, 2)
        paper = 1 - rng.uniform(0.1, 0.3) * smooth_noise(rng, shape, 30).clip(0, 2)
        image, truth, noise = (1 - image) * paper, 3 - truth, 0.2 * noise
    elif flaw == "faint":  # large objects that only much smoothing shows
        noise = rng.uniform(0.6, 1.3)
    elif flaw == "quiet":  # so little noise that the greys on the edges are most of the spread
        noise, blur = rng.uniform(0.005, 0.03), rng.uniform(0.5, 1)
    elif flaw == "debris":
        specks = depth_in_phase(rng, shape, "blobs", rng.uniform(0.001, 0.008), 2) > 0
        image[specks], truth[specks] = (k - 1) * rng.uniform(2, 8), k
    elif flaw == "specimen":  # a mottled body in air, far larger than its pores and grains
        y, x = np.mgrid[-1 : 1 : shape[-2] * 1j, -1 : 1 : shape[-1] * 1j]
        in_body = np.hypot(y, x * rng.uniform(1, 1.3)) < rng.uniform(0.6, 0.9)
        truth, k = np.uint8(np.where(in_body, np.array([0, 2, 1, 3])[truth], 1)), int(k)
        image = (truth - 1) * (1 + 0.08 * smooth_noise(rng, shape, 20) + 0.1 * (x * x + y * y))
        if rng.random() < 0.5:  # in transmitted light, the body is the darker
            image, truth = k - 1 - image, k + 1 - truth
    image = ndimage.gaussian_filter(image, blur)
    if flaw == "fringes":  # phase contrast overshoots to both sides of an edge
        image += rng.uniform(0.8, 2) * (image - ndimage.gaussian_filter(image, 2))
    image += noise * smooth_noise(rng, shape, rng.choice([0, 0.5, 0.8]))
    stored = np.rint(4000 * image + 20000).clip(0, 65535).astype(np.uint16)
    levels = ndimage.mean(stored, truth, range(1, k + 1))
    return Scan(stored, truth, levels, 4000 * np.mean(noise), blur, f"{ndim}-D {flaw}, k={k}")


def strokes(truth):
    """Markers as a user paints them: eight strokes a class, of up to 25 by 3 pixels.

    A stroke stops where its class does. In a volume, they are in the slices at the three quarters.
    """
    rng, stack = np.random.default_rng(0), truth.reshape(-1, *truth.shape[-2:])
    markers, sides = np.zeros_like(stack), np.array(stack.shape[1:])[:, np.newaxis]
    depths = np.unique(len(stack) * np.arange(1, 4) // 4)
    for label in np.unique(stack[depths][stack[depths] > 0]):
        middles = np.argwhere(stack[depths] == label)
        for depth, *middle in middles[rng.integers(len(middles), size=8)]:
            angle, z = rng.uniform(0, np.pi), depths[depth]
            path = np.outer([np.sin(angle), np.cos(angle)], np.arange(-24, 25) / 2) + np.vstack(
                middle
            )
            brush = np.zeros(stack.shape[1:], bool)
            brush[*np.rint(path).astype(int).clip(0, sides - 1)] = True
            markers[z, ndimage.binary_dilation(brush) & (stack[z] == label)] = label
    return markers.reshape(truth.shape)
