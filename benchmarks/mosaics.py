"""Texture mosaics with exact truth: drawn textures and scikit-image's, on four kinds of layout."""

import numpy as np
from scipy import fft, ndimage, spatial
from skimage import data

LAYOUTS = ("cells", "repeated", "small", "thin")
SIZES = ((256, 2), (256, 4), (384, 3), (512, 6), (512, 9), (768, 5), (1024, 12), (1024, 16))


def _standard(field):
    return (field - field.mean()) / field.std()


def _noise(rng, side, gain):
    """White noise, filtered by a function of the frequencies along y and x."""
    spectrum = fft.rfft2(rng.standard_normal((side, side), np.float32))
    spectrum *= gain(fft.fftfreq(side)[:, None], fft.rfftfreq(side))
    return _standard(fft.irfft2(spectrum, (side, side)))


def smooth(rng, side, along, across=None, angle=0.0):
    def gain(fy, fx):
        u, v = fx * np.cos(angle) + fy * np.sin(angle), fy * np.cos(angle) - fx * np.sin(angle)
        return np.exp(-2 * np.pi**2 * ((u * along) ** 2 + (v * (across or along)) ** 2))

    return _noise(rng, side, gain)


def _nearest(points, y, x):
    return spatial.KDTree(points).query(np.stack([y, x], axis=-1))[1]


def texture(number, rng, side, zoom):
    """The numbered one of 18 textures, turned at random, with mean 0 and deviation 1."""
    kind, second = number % 9, number // 9
    size, angle = zoom * (1, 1.9)[second] * rng.uniform(0.9, 1.1), rng.uniform(0, np.pi)
    y, x = np.indices((side, side), np.float32)
    u, v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    if kind < 3:
        photograph = (data.brick, data.grass, data.gravel)[kind]().astype(np.float32)
        step = (3.0, 1.5, 2.0)[kind] / size
        photograph = ndimage.gaussian_filter(photograph, 0.3 * step)
        # Mirroring would turn the texture, and the bricks fan out towards the photograph's sides.
        photograph = photograph[:, 160:352] if kind == 0 else photograph
        field = ndimage.map_coordinates(photograph, [u * step, v * step], order=1, mode="grid-wrap")
    elif kind == 3:
        field = smooth(rng, side, 4 * size, 0.6 * size, angle)
    elif kind == 4:
        field = np.sin((u + size * smooth(rng, side, 8 * size)) / size)
        field += 0.5 * smooth(rng, side, 0.6 * size)
    elif kind == 5:
        bend = size * smooth(rng, side, 10 * size)
        field = np.sin((u + bend) * 0.7 / size) * np.sin((v - bend) * 0.7 / size)
        field += 0.2 * smooth(rng, side, 0.5 * size)
    elif kind == 6:
        field = np.tanh(3 * (smooth(rng, side, 1.2 * size) - 1))
    elif kind == 7:
        seeds = rng.uniform(0, side, (int((side / size / 5) ** 2), 2))
        field = ndimage.gaussian_filter(rng.random(len(seeds))[_nearest(seeds, y, x)], 0.5 * zoom)
    else:
        field = smooth(rng, side, 0.6 * size)
    return _standard(field)


def layout(name, rng, side, k, zoom):
    """Labels 0..k-1. Small regions are 40 to 70 pixels across, and thin ones 24 to 36."""
    y, x = (along + side / 80 * smooth(rng, side, side / 30) for along in np.indices((side, side)))
    n_large = k if name in ("cells", "repeated") else (k + 1) // 2
    n_cells = 3 * k if name == "repeated" else n_large
    spots = rng.uniform(0, side, (2, 4000))
    seeds = spots[:, :n_cells].T
    for _ in range(3):  # evens the cells out
        own = _nearest(seeds, *spots)
        seeds = np.array([spots[:, own == cell].mean(axis=1) for cell in range(n_cells)])
    labels = _nearest(seeds, y, x) % k
    for label in range(n_large, k):
        for _ in range(max(side // int(128 * zoom), 2) if name == "small" else 1):
            row, column = rng.uniform(0.1 * side, 0.9 * side, 2)
            if name == "small":
                labels[np.hypot(y - row, x - column) < zoom * rng.uniform(20, 35)] = label
            else:
                angle = rng.uniform(0, np.pi)
                across = (y - row) * np.cos(angle) + (x - column) * np.sin(angle)
                labels[np.abs(across) < zoom * rng.uniform(12, 18)] = label
    return labels.astype(np.uint8)


def mosaic(seed, name, side, k, zoom=1.0):
    """A uint8 image whose textures share one mean, and its labels."""
    rng = np.random.default_rng(seed)
    labels = layout(name, rng, side, k, zoom)
    image = 128 + 2 * rng.standard_normal((side, side))
    for label, number in enumerate(rng.permutation(18)[:k]):
        image += (labels == label) * rng.uniform(16, 26) * texture(number, rng, side, zoom)
    return np.clip(np.rint(image), 0, 255).astype(np.uint8), labels


def suite(name, seed):
    """Ten mosaics of a layout. The textures of the last are three times as coarse."""
    cases = [(*size, 1.0) for size in SIZES] + [(2048, 8, 1.0), (2048, 5, 3.0)]
    for column, case in enumerate(cases):
        yield mosaic([seed, LAYOUTS.index(name), column], name, *case)


def composite(seed, side, k):
    """A uint16 volume of plies, each of grains or of fibres in one direction, and its labels."""
    rng = np.random.default_rng(seed)
    shape = (side,) * 3
    frequencies = np.meshgrid(
        fft.fftfreq(side), fft.fftfreq(side), fft.rfftfreq(side), indexing="ij"
    )
    frequencies = np.stack(frequencies, axis=-1).astype(np.float32)

    def smooth(across, along=0.0, direction=(1, 0, 0)):
        spread = across**2 * (frequencies**2).sum(axis=-1) + (along * frequencies @ direction) ** 2
        white = fft.rfftn(rng.standard_normal(shape, np.float32))
        return _standard(fft.irfftn(white * np.exp(-2 * np.pi**2 * spread), shape))

    depth = np.indices(shape)[rng.integers(3)] + side / 40 * smooth(side / 10)
    labels = (depth / side * k * (1 + (side > 30 * k))).clip(0).astype(np.uint8) % k
    directions = [
        (0, 0, 1),
        (0, 1, 0),
        (1, 0, 0),
        (0, 0.7, 0.7),
        (0, 0.7, -0.7),
        (0.7, 0, 0.7),
        None,
    ]
    image, width = rng.uniform(0.1, 0.6) * smooth(0), rng.uniform(0.7, 1.6)
    for label, number in enumerate(rng.permutation(len(directions))[:k]):
        along = directions[number]
        field = smooth(width, rng.uniform(4, 10), np.array(along)) if along else smooth(width)
        image += (labels == label) * np.tanh(2 * field)
    return (30000 + 5000 * image).astype(np.uint16), labels
