"""The labels of the slice in view, which follow the strokes."""

from typing import Any

import napari
import numpy as np
from napari.layers import Image, Labels

from voxmeans._napari import layers
from voxmeans._pipeline.painting import PaintedSlice


class Preview:
    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        self._layer: Labels | None = None
        self._slice: tuple[Any, PaintedSlice] | None = None

    def update(self, image: Image, markers: Labels, mask: Labels | None, features: str) -> None:
        given, place = layers.arguments(image, mask, markers, copies=False), self._in_view(image)
        key = id(image.data), place, features, given["spacing"], id(given["mask"])
        if not self._slice or self._slice[0] != key or mask:  # a mask may have been painted too
            steps = [s for s, at in zip(given["spacing"], place, strict=True) if at == slice(None)]
            own = {
                "image": np.asarray(given["image"][place]),
                "mask": None if mask is None else np.asarray(given["mask"][place]),
                "spacing": steps,
                "channel_axis": given["channel_axis"],
            }
            self._slice = key, PaintedSlice(own | {"features": features})
        labels = self._slice[1].labels(np.asarray(given["markers"][place]))
        layer = self._layer_under(markers, image)
        layer.data[place] = labels
        layer.refresh()

    def remove(self) -> None:
        if self._layer in self._viewer.layers:
            self._viewer.layers.remove(self._layer)
        self._layer = self._slice = None

    def _in_view(self, image: Image) -> tuple[Any, ...]:
        dims = self._viewer.dims
        shown = [axis - (dims.ndim - image.ndim) for axis in dims.order[-2:]]
        point = np.rint(image.world_to_data(dims.point)).astype(int)
        point = point.clip(0, np.array(image.level_shapes[0][: image.ndim]) - 1)
        return tuple(slice(None) if axis in shown else int(at) for axis, at in enumerate(point))

    def _layer_under(self, markers: Labels, image: Image) -> Labels:
        """In the markers' colours. They stay selected, so that painting goes on."""
        layer, listed = self._layer, self._viewer.layers
        if layer is None or layer not in listed or layer.data.shape != markers.data.shape:
            blank = np.zeros(markers.data.shape, np.uint16)
            options = {"name": "preview", "opacity": 0.35, "colormap": markers.colormap}
            layer = self._layer = Labels(blank, **options, **layers.placement(image))
            listed.insert(listed.index(markers), layer)
            listed.selection.active = markers
        return layer
