"""What users run today. Each k-means peer takes an (n, d) table and k, and gives labels.

Libraries are imported where they are used, so that a benchmark needs only its own peers.
"""

import itertools

import numpy as np


def box_mean(plane, radius):
    import cv2

    size = 2 * radius + 1
    if plane.ndim == 2:
        return cv2.boxFilter(plane, cv2.CV_32F, (size, size))
    slices = np.empty(plane.shape, np.float32)
    for source, target in zip(plane, slices, strict=True):
        cv2.boxFilter(source, cv2.CV_32F, (size, size), target)
    return cv2.boxFilter(slices.reshape(len(plane), -1), -1, (1, size)).reshape(plane.shape)


def feature_table(image, work, mask=None, value_range=None, radius=4):
    if work == "histogram":
        import cv2

        if image.dtype == np.uint8:
            bins = image >> 4
        else:
            low, high = value_range or (image.min(), image.max())
            bins = ((image - np.float32(low)) * np.float32(16 / (high - low))).clip(0, 15)
            bins = bins.astype(np.uint8)
        if mask is not None:
            bins = np.where(mask, bins, np.uint8(16))
        planes = [box_mean((bins == b).view(np.uint8), radius) for b in range(16)]
        table = cv2.merge([plane.reshape(len(image), -1) for plane in planes]).reshape(-1, 16)
    else:
        table = image.reshape(-1, 3 if work == "colour" else 1)
    if mask is not None:
        table = table.compress(mask.ravel(), axis=0)
        if work == "histogram":
            table /= (table @ np.ones(16, np.float32))[:, None]
    return table.astype(np.float32, copy=False)


def with_faiss(table, k):
    import faiss

    model = faiss.Kmeans(table.shape[1], k, seed=0)
    model.train(table)
    return model.index.search(table, 1)[1].ravel()


def sampled_sklearn(table, k):
    from sklearn.cluster import KMeans

    sample = table[np.random.default_rng(0).integers(len(table), size=4096)]
    return KMeans(k, n_init=1, random_state=0).fit(sample).predict(table)


def plain_sklearn(table, k, n_init=1):
    from sklearn.cluster import KMeans

    return KMeans(k, n_init=n_init, random_state=0).fit(table).labels_


def squared_error(table, labels):
    """Of a labelling, about the means of its classes."""
    counts = np.maximum(np.bincount(labels), 1)
    total = 0.0
    for column in table.T:
        column = column - column.mean(dtype=np.float64)
        total += (column**2).sum() - (np.bincount(labels, column) ** 2 / counts).sum()
    return total


def gabor(image, k):
    """Smoothed Gabor energies at four wavelengths and four angles; k-means on 6,000 of them."""
    import cv2
    from sklearn.cluster import KMeans

    image, energies = image.astype(np.float32), []
    for wavelength, angle in itertools.product((2.83, 5.66, 11.3, 22.6), (0, 45, 90, 135)):
        side, parts = 2 * int(1.68 * wavelength) + 1, []
        for phase in (0, np.pi / 2):
            taps = cv2.getGaborKernel(
                (side, side), 0.56 * wavelength, np.radians(angle), wavelength, 1, phase
            )
            parts.append(cv2.filter2D(image, -1, taps - taps.mean()))
        energies.append(cv2.GaussianBlur(np.hypot(*parts), (0, 0), max(1.5 * wavelength, 8)))
    table = np.stack(energies, axis=-1).reshape(image.size, -1)
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    few = table[np.random.default_rng(0).integers(len(table), size=6000)]
    return KMeans(k, n_init=3, random_state=0).fit(few).predict(table).reshape(image.shape)


def thresholded(smooth, k):
    """By multi-Otsu on 256 bins, or by its exact equal where that would take seconds."""
    counts, edges = np.histogram(smooth, 256)
    if k <= 4:
        from skimage.filters import threshold_multiotsu

        return np.digitize(smooth, threshold_multiotsu(None, k, hist=(counts, edges[1:])))
    import ckwrap

    centers = ckwrap.ckmeans(edges[1:][counts > 0], k, weights=counts[counts > 0] * 1.0).centers
    return np.digitize(smooth, (centers[1:] + centers[:-1]) / 2)


def gaussian_and_thresholds(image, k):
    """The usual script. SciPy and scikit-image run it on one thread."""
    from scipy import ndimage

    return thresholded(ndimage.gaussian_filter(image, 1), k)


def blur_and_thresholds(image, k):
    """The fastest script: OpenCV blurs each slice, and a sample's exact thresholds cut them."""
    import ckwrap
    import cv2

    slices = image.reshape(-1, *image.shape[-2:])
    smooth = np.stack([cv2.GaussianBlur(one, (0, 0), 1) for one in slices]).reshape(image.shape)
    counts, edges = np.histogram(smooth.ravel()[:: image.size // 50_000 | 1], 256)
    centers = ckwrap.ckmeans(edges[1:][counts > 0], k, weights=counts[counts > 0] * 1.0).centers
    labels = np.ones(image.shape, np.uint8)
    for cut in ((centers[1:] + centers[:-1]) / 2).astype(image.dtype):
        labels += smooth > cut
    return labels


def forest(image, markers):
    """A pixel classifier like that of ilastik and Weka."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    planes = multiscale_basic_features(image, sigma_min=0.5, sigma_max=8)
    trees = RandomForestClassifier(100, random_state=0, n_jobs=-1)
    trees.fit(planes[markers > 0], markers[markers > 0])
    return trees.predict(planes.reshape(image.size, -1)).reshape(image.shape)


def region_table(mask, image):
    from skimage import measure

    columns = "area", "centroid", "bbox", "intensity_mean", "inertia_tensor_eigvals"
    return measure.regionprops_table(measure.label(mask), image, columns)


def local_thickness(mask):
    import porespy

    porespy.settings.tqdm["disable"] = True
    return porespy.filters.local_thickness(mask)
