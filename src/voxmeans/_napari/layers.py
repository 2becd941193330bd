"""From napari's layers to the library's arguments, and from its results to a layer."""

from typing import Any

import dask.array as da
import numpy as np
from napari.layers import Image, Labels, Layer

import voxmeans
from voxmeans._base.units import MILLIMETRES, standard_unit
from voxmeans._engine.axes import ChannelAxis
from voxmeans.io._world import voxel_steps

_PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units")


def arguments(
    image: Image, mask: Labels | None, markers: Labels | None, *, copies: bool = True
) -> dict[str, Any]:
    """Taken on the GUI thread, so that the work never touches a layer."""
    if image.ndim > 3:
        raise ValueError(
            f"{image.name} has {image.ndim} axes; split the stack, or use the voxmeans command, "
            "which takes more."
        )
    channel_axis: ChannelAxis = None
    values = _values(image)
    if image.rgb:
        is_picture = values.dtype == np.uint8 and image.ndim == 2  # then alpha 0 is masked
        values, channel_axis = (values, "auto") if is_picture else (values[..., :3], -1)
    painted = {}
    for name, layer in (("mask", mask), ("markers", markers)):
        if layer is not None and not _lies_on(layer, image):
            raise ValueError(
                f"{layer.name} does not lie on {image.name}; give both one shape and scale."
            )
        if layer is not None:  # it may be painted while the work runs
            painted[name] = _values(layer).copy() if copies else _values(layer)
    unit = unit_of(image)
    return {
        "image": values,
        "mask": None,
        "unit": unit if unit in MILLIMETRES else None,
        "spacing": _spacing(image),
        "channel_axis": channel_axis,
    } | painted


def placement(image: Image) -> dict[str, Any]:
    return {name: getattr(image, name) for name in _PLACEMENT}


def unit_of(image: Image) -> str | None:
    return standard_unit(f"{image.units[-1]:~}")


def _spacing(image: Image) -> list[float]:
    """From the whole transform, in the unit of the last axis."""
    last = image.units[-1]
    if not all(last.is_compatible_with(unit) for unit in image.units):
        raise ValueError(f"The axes of {image.name} have unlike units; give each a unit of length.")
    origin, *ends = map(image.data_to_world, np.eye(image.ndim + 1, image.ndim, -1))
    columns = np.subtract(ends, origin) * [(1 * unit).m_as(last) for unit in image.units]
    return [float(f"{step:.12g}") for step in voxel_steps(columns.T[::-1, ::-1])[::-1]]


def colours(k: int) -> dict[int | None, Any]:
    """Those of the command's pictures, with 0 transparent."""
    return dict(enumerate(voxmeans.io.palette(k) / 255)) | {0: "transparent", None: "transparent"}


def _values(layer: Layer) -> Any:
    """The finest level; block by block if it is not in memory."""
    values = layer.data[0] if layer.multiscale else layer.data
    return (
        values if isinstance(values, np.ndarray | da.Array) else da.from_array(values, name=False)
    )


def _lies_on(mask: Labels, image: Image) -> bool:
    if tuple(mask.level_shapes[0]) != tuple(image.level_shapes[0][: image.ndim]):
        return False
    corners = [np.zeros(image.ndim), *np.diag(mask.level_shapes[0])]
    return all(
        np.allclose(image.world_to_data(mask.data_to_world(one)), one, atol=0.5) for one in corners
    )
