"""The dock widget: a few options, a button and the class table."""

from functools import partial
from typing import Any

import napari
import numpy as np
from magicgui import widgets
from napari.layers import Image, Labels
from qtpy.QtCore import QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QFileDialog, QSizePolicy, QStyledItemDelegate
from superqt.utils import create_worker

from voxmeans._base.choices import FEATURE_NAMES, MAX_CLUSTERS, METHODS
from voxmeans._model.model import Model
from voxmeans._napari import layers
from voxmeans._napari.preview import Preview
from voxmeans._pipeline.job import objects_in_memory, segment_in_memory
from voxmeans._report.table import object_table, table

_MOST_ROWS = 2000


class _Cancelled(Exception):
    pass


class _Progress(QObject):
    """Carries the library's callback from the working thread to the GUI's."""

    changed = Signal(str)
    is_cancelled = False

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self.is_cancelled:
            raise _Cancelled
        self.changed.emit(f"{stage}: {done} of {total}")


class SegmentWidget(widgets.Container):
    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        self._progress: _Progress | None = None
        self._model: Model | None = None
        self._last: tuple[Any, ...] = ()  # the labels, the image's arguments, and how to show more
        self._preview = Preview(viewer)
        self._followed: Labels | None = None
        # A stroke's event comes before its pixels are set, and a fast hand makes many.
        self._timer = QTimer(singleShot=True, interval=0)
        self._timer.timeout.connect(self._update_preview)
        self.image = widgets.create_widget(annotation=Image, label="Image")
        self.mask = widgets.create_widget(
            annotation=Labels, label="Mask", options={"nullable": True}
        )
        self.markers = widgets.create_widget(
            annotation=Labels, label="Markers", options={"nullable": True}
        )
        self.paint = widgets.PushButton(text="Paint markers")
        self.model_file = widgets.FileEdit(label="Apply a model", filter="*.json", nullable=True)
        self.save = widgets.PushButton(text="Save the model", enabled=False)
        self.n_clusters = widgets.SpinBox(label="Classes (0: automatic)", min=0, max=MAX_CLUSTERS)
        self.features = widgets.ComboBox(
            label="Feature", choices=[one for one in FEATURE_NAMES if one != "position"]
        )
        self.method = widgets.ComboBox(label="Method", choices=METHODS)
        self.button = widgets.PushButton(text="Segment")
        self.of_class = widgets.SpinBox(min=1, max=MAX_CLUSTERS)
        self.split = widgets.CheckBox(text="Split")
        self.objects = widgets.PushButton(text="List the objects of class", enabled=False)
        self.objects.clicked.connect(self._list_objects)
        of_objects = widgets.Container(
            widgets=[self.objects, self.of_class, self.split], layout="horizontal", labels=False
        )
        self.status = widgets.Label()
        self.status.native.setWordWrap(True)
        self.status.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        self.status.native.setTextFormat(Qt.TextFormat.PlainText)  # it shows layers' names
        self.classes = widgets.Table()
        self.classes.read_only = True
        self.classes.native.verticalHeader().hide()
        self.classes.native.setItemDelegate(QStyledItemDelegate())  # magicgui's would round counts
        options = [self.image, self.mask, self.markers, self.n_clusters, self.features, self.method]
        form = widgets.Container(widgets=[*options, self.model_file])
        parts = [form, self.paint, self.button, self.save, of_objects, self.status, self.classes]
        super().__init__(widgets=parts, labels=False)
        self.paint.clicked.connect(self._add_markers)
        self.markers.changed.connect(self._follow)
        self.save.clicked.connect(self._save)
        self.button.clicked.connect(self._start_or_cancel)

    def _add_markers(self) -> None:
        if (image := self.image.value) is None:
            self.status.value = "Open an image first."
            return
        blank = np.zeros(image.level_shapes[0][: image.ndim], np.uint8)
        layer = self._viewer.add_labels(blank, name="markers", opacity=1, **layers.placement(image))
        layer.mode, layer.brush_size = "paint", 5
        self.reset_choices()
        self.markers.value = layer
        self.status.value = "Paint a few strokes in each class, each with its own label."

    def _follow(self) -> None:
        if self._followed is not None:
            self._followed.events.paint.disconnect(self._after_a_stroke)
        self._followed = self.markers.value
        if self._followed is not None:
            self._followed.events.paint.connect(self._after_a_stroke)

    def _after_a_stroke(self) -> None:
        self._timer.start()

    def _update_preview(self) -> None:
        if self.image.value is None or self.markers.value is None:
            return
        try:
            given = self.image.value, self.markers.value, self.mask.value
            self._preview.update(*given, self.features.value)
            self.status.value = "This slice follows its strokes. Segment labels the whole image."
        except ValueError as error:
            self.status.value = str(error)

    def _save(self) -> None:
        name, _ = QFileDialog.getSaveFileName(self.native, "Save the model", "model.json", "*.json")
        try:
            if name and self._model:
                self._model.save(name)
                self.status.value = f"The model is in {name}."
        except OSError as error:
            self.status.value = str(error)

    def _start_or_cancel(self) -> None:
        if self._progress:
            self._progress.is_cancelled = True
            return
        image = self.image.value
        self.classes.clear()
        try:
            if image is None:
                raise ValueError("Open an image first.")
            saved = self.model_file.value and Model.load(self.model_file.value)
            given = layers.arguments(image, self.mask.value, None if saved else self.markers.value)
        except (ValueError, OSError) as error:
            self.status.value = str(error)
            return
        self._progress = _Progress()
        self._progress.changed.connect(self.status.native.setText)
        self.button.text, self.status.value = "Cancel", "Starting; the first run has to compile."
        options = {"method": self.method.value, "features": self.features.value}
        show = partial(
            self._show, given, image.name, layers.placement(image), layers.unit_of(image)
        )
        create_worker(
            segment_in_memory,
            given,
            saved
            or options
            | {"n_clusters": "auto" if "markers" in given else self.n_clusters.value or "auto"},
            self._progress,
            _connect={"returned": show, "errored": self._fail, "finished": self._finish},
        )

    def _show(
        self,
        given: dict[str, Any],
        name: str,
        placement: dict[str, Any],
        unit: str | None,
        found: tuple[Any, ...],
    ) -> None:
        labels, model, rows = found
        self._last = labels, given, partial(self._show_objects, name, placement, unit)
        self.objects.enabled = True
        k, self._model, self.save.enabled = model.n_clusters, model, True
        self._preview.remove()
        markers = self.markers.value
        colours = layers.colours(k) if markers is None else markers.colormap
        self._viewer.add_labels(labels, name=f"{name} labels", colormap=colours, **placement)
        self._fill(*table({"classes": rows, "unit": unit}))
        self.status.value = f"{k} {'classes' if k > 1 else 'class'} in {name}."
        if model.evidence:
            self.status.value += f" The runner-up is {model.evidence.runner_up}."
        if model.padding:
            self.status.value += " Padding about the image is left out."

    def _list_objects(self) -> None:
        labels, given, show = self._last
        self.status.value = "Finding the objects."
        options = {"image": given["image"], "spacing": given["spacing"], "split": self.split.value}
        work = partial(objects_in_memory, labels, self.of_class.value, options)
        create_worker(work, _connect={"returned": show, "errored": self._fail})

    def _show_objects(
        self, name: str, placement: dict[str, Any], unit: str | None, found: tuple[Any, ...]
    ) -> None:
        labels, columns = found
        self._viewer.add_labels(labels, name=f"{name} objects", **placement)
        self._fill(*object_table(columns, unit, _MOST_ROWS))
        self.status.value = f"{len(columns['label'])} objects."
        if len(columns["label"]) > _MOST_ROWS:
            self.status.value += f" The first {_MOST_ROWS} are listed; voxmeans measure lists all."

    def _fill(self, headings: list[str], cells: list[list[str]]) -> None:
        self.classes.value = (cells, range(len(cells)), headings)
        self.classes.native.resizeColumnsToContents()

    def _fail(self, error: Exception) -> None:
        self.status.value = "Cancelled." if isinstance(error, _Cancelled) else str(error)

    def _finish(self) -> None:
        self._progress, self.button.text = None, "Segment"
