"""`fit` and `segment`."""

import inspect
from collections.abc import Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from voxmeans._base.checks import Seed
from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.axes import ChannelAxis
from voxmeans._engine.boxes import Progress, Runner, Workers, one_blas_thread
from voxmeans._fit.options import DEFAULT_ITERATIONS, Features, Options
from voxmeans._fit.problem import Problem
from voxmeans._fit.solve import open_problem, solve
from voxmeans._model.model import Model


@one_blas_thread
def fit(
    image: ArrayLike,
    n_clusters: int | Literal["auto"] = "auto",
    *,
    markers: ArrayLike | None = None,
    thresholds: ArrayLike | None = None,
    priors: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    method: str = "adaptive",
    features: Features = "intensity",
    radius: int | None = None,
    n_bins: int = 16,
    init: str | ArrayLike = "auto",
    grid_size: float | str = "auto",
    max_num_iter: int = DEFAULT_ITERATIONS,
    smoothing: float | str = "auto",
    blur: float | str = "auto",
    noise: float | str = "auto",
    shading: int | str = "auto",
    skip_padding: bool = True,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    unit: str | None = None,
    channel_axis: ChannelAxis = "auto",
    same_units: bool = True,
    rng: Seed = 0,
    workers: Workers = None,
    progress: Progress | None = None,
) -> Model:
    """Find the classes of an image or volume.

    Parameters
    ----------
    image : ([z,] y, x[, c]) array_like
        Of any integer or float type. NaN, infinite and masked pixels are left out. A Dask array, or
        a lazy one from `voxmeans.io.read`, is read block by block.
    n_clusters : int or "auto"
        The number of classes, up to 1024. "auto" counts the distinct density peaks, and keeps its
        grounds in `Model.evidence`.
    markers : ([z,] y, x) array_like of int, optional
        A few strokes in each class, with 0 unmarked. Their numbers are the labels.
    thresholds : sequence of float, optional
        Fixed cuts in the image's units. A value on a cut belongs to the class above it.
    priors : ([z,] y, x, k) array_like, optional
        An atlas on the image's grid: how likely each class is, in the order of the labels.
    names : sequence of str, optional
        One for each class. They are kept in the model, and so reach every table.
    method : {"adaptive", "kmeans", "grid"}
        "adaptive" allows for noise, blur, uneven backgrounds, padding and hot pixels. The others
        class each pixel by its nearest centre: of plain k-means, or of grid-based k-means.
    features : str, sequence of str, or {str: float}
        "intensity", "lab", "stains", "position", "mean", "histogram" or "texture". In a mix, each
        is divided by its spread and multiplied by its weight.
    radius : int, optional
        Half the width of the window of "mean", "histogram" and "texture", in pixels along the
        finest axis. The default is 4, a 9x9 window; "texture" chooses its own.
    n_bins : int
        Bins in the histogram of each channel.
    init : {"auto", "random", "k-means++", "spread", "intensity", "grid"} or (k, d) array_like
        The start. "auto" is exact for one channel of intensity, and otherwise the best of many
        starts. From given centres, Lloyd's algorithm runs on every pixel.
    grid_size : float, "auto" or "gpi"
        The side of the grid method's boxes, in the feature's units. "gpi" is the paper's choice.
    max_num_iter : int
        The most iterations. An option that would have no effect is refused.
    smoothing : float or "auto"
        The steps of denoising or, where a fit deblurs or votes, the weight of a pixel's
        neighbours; 0 ignores them. This and the next four are "adaptive"'s.
    blur : float or "auto"
        The standard deviation of the image's blur, in pixels along the finest axis. If it is
        given, the classes are taken for even phases, and deblurred.
    noise : float or "auto"
        The standard deviation of a pixel about its class.
    shading : int or "auto"
        The degree of the shading field, up to 8; 0 takes out no background of any kind.
    skip_padding : bool
        Whether blank frames, strips and slices are left out. With a `mask`, nothing is padding.
    mask : ([z,] y, x) array_like or "sample", optional
        Only its non-zero pixels are segmented, and nothing outside them has any effect. "sample"
        labels only the specimen, with its pores; a shell of air about it informs the fit.
    spacing : sequence of float, optional
        The size of a pixel along each spatial axis. Windows and positions follow it.
    unit : str, optional
        Of `spacing`, such as "mm" or "um". The model keeps it, to convert from another.
    channel_axis : int, None or "auto"
        "auto" takes uint8 of shape (y, x, 3 or 4) for a colour picture, with alpha 0 as masked.
    same_units : bool
        False for channels such as T1 and T2. Each then counts by its own spread, and the first
        orders the labels.
    rng : int or numpy.random.Generator
        The seed of the drawn starts. "auto" does not depend on it.
    workers : int or distributed.Client, optional
        Threads, by default one for each core; or a cluster, for a lazy array. The result does not
        depend on it.
    progress : callable, optional
        Called as `progress(stage, done, total)` after each block.

    Returns
    -------
    model : Model

    Examples
    --------
    >>> import voxmeans
    >>> voxmeans.fit([[10, 12], [90, 94]], 2, method="kmeans").centers.tolist()
    [[11.0], [92.0]]
    """
    return solve(problem_of(**locals()))[0]


@one_blas_thread
def segment(
    image: ArrayLike,
    n_clusters: int | Literal["auto"] = "auto",
    *,
    return_model: bool = False,
    **options: Any,
) -> Array:
    """Split an image or volume into classes: `fit`, then `Model.predict`.

    The parameters are those of `voxmeans.fit`, and `return_model`.

    Returns
    -------
    labels : ([z,] y, x) ndarray of uint8, or of uint16 above 255 classes
        1..k from dark to bright, and 0 where a pixel is masked or not finite. For a lazy or a Dask
        array, the fit is done at once and the labels are an array of the same kind.
    model : Model
        If `return_model` is true.

    Examples
    --------
    >>> import voxmeans
    >>> voxmeans.segment([[10, 12], [90, 94]], 2, method="kmeans").tolist()
    [[1, 1], [2, 2]]
    """
    problem = problem_of(**arguments_of_fit(image, n_clusters, **options))
    model, labeller = solve(problem)
    labels = labeller().labels(problem.region, problem.runner)
    return (labels, model) if return_model else labels


_FIT = inspect.signature(fit)
DEFAULTS = {name: one.default for name, one in _FIT.parameters.items() if name != "image"}
# So that `help` and editors show the options of `fit`.
vars(segment)["__signature__"] = _FIT.replace(
    parameters=[*_FIT.parameters.values(), inspect.signature(segment).parameters["return_model"]],
    return_annotation=Array,
)


def arguments_of_fit(*arguments: Any, **options: Any) -> dict[str, Any]:
    """By name, with the defaults filled in. One that `fit` does not take is refused."""
    return DEFAULTS | _FIT.bind(*arguments, **options).arguments


def problem_of(**given: Any) -> Problem:
    options, runner = Options.checked(given, DEFAULTS), Runner(given["workers"], given["progress"])
    region = given["image"], given["mask"], given["spacing"], given["channel_axis"]
    extras = {name: given[name] for name in ("markers", "priors") if given[name] is not None}
    return open_problem(*region, extras, options, runner)
