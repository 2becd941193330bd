"""The dock widget: a few options, a button and the class table."""

from functools import partial
from typing import Any

import napari
from magicgui import widgets
from napari.layers import Image, Labels
from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtWidgets import QSizePolicy, QStyledItemDelegate
from superqt.utils import create_worker

from voxmeans._base.choices import FEATURE_NAMES, MAX_CLUSTERS, METHODS
from voxmeans._napari import layers
from voxmeans._pipeline.job import segment_in_memory
from voxmeans._report.table import table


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
        self.image = widgets.create_widget(annotation=Image, label="Image")
        self.mask = widgets.create_widget(
            annotation=Labels, label="Mask", options={"nullable": True}
        )
        self.n_clusters = widgets.SpinBox(label="Classes (0: automatic)", min=0, max=MAX_CLUSTERS)
        self.features = widgets.ComboBox(
            label="Feature", choices=[one for one in FEATURE_NAMES if one != "position"]
        )
        self.method = widgets.ComboBox(label="Method", choices=METHODS)
        self.button = widgets.PushButton(text="Segment")
        self.status = widgets.Label()
        self.status.native.setWordWrap(True)
        self.status.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        self.status.native.setTextFormat(Qt.TextFormat.PlainText)  # it shows layers' names
        self.classes = widgets.Table()
        self.classes.read_only = True
        self.classes.native.verticalHeader().hide()
        self.classes.native.setItemDelegate(QStyledItemDelegate())  # magicgui's would round counts
        options = [self.image, self.mask, self.n_clusters, self.features, self.method]
        form = widgets.Container(widgets=options)
        super().__init__(widgets=[form, self.button, self.status, self.classes], labels=False)
        self.button.clicked.connect(self._start_or_cancel)

    def _start_or_cancel(self) -> None:
        if self._progress:
            self._progress.is_cancelled = True
            return
        image = self.image.value
        self.classes.clear()
        try:
            if image is None:
                raise ValueError("Open an image first.")
            given = layers.arguments(image, self.mask.value)
        except ValueError as error:
            self.status.value = str(error)
            return
        self._progress = _Progress()
        self._progress.changed.connect(self.status.native.setText)
        self.button.text, self.status.value = "Cancel", "Starting; the first run has to compile."
        options = {"method": self.method.value, "features": self.features.value}
        show = partial(self._show, image.name, layers.placement(image), layers.unit_of(image))
        create_worker(
            segment_in_memory,
            given,
            options | {"n_clusters": self.n_clusters.value or "auto"},
            self._progress,
            _connect={"returned": show, "errored": self._fail, "finished": self._finish},
        )

    def _show(
        self, name: str, placement: dict[str, Any], unit: str | None, found: tuple[Any, ...]
    ) -> None:
        labels, model, rows = found
        k = model.n_clusters
        self._viewer.add_labels(
            labels, name=f"{name} labels", colormap=layers.colours(k), **placement
        )
        headings, cells = table({"classes": rows, "unit": unit})
        self.classes.value = (cells, range(len(cells)), headings)
        self.classes.native.resizeColumnsToContents()
        self.status.value = f"{k} {'classes' if k > 1 else 'class'} in {name}."
        if model.evidence:
            self.status.value += f" The runner-up is {model.evidence.runner_up}."
        if model.padding:
            self.status.value += " Padding about the image is left out."

    def _fail(self, error: Exception) -> None:
        self.status.value = "Cancelled." if isinstance(error, _Cancelled) else str(error)

    def _finish(self) -> None:
        self._progress, self.button.text = None, "Segment"
