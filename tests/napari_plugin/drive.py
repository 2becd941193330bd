"""Use the plugin in a real napari window. Two arguments name files for screenshots."""

import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

import dask.array as da
import napari
import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QFileDialog

import voxmeans

viewer = napari.Viewer()
viewer.window.resize(1300, 760)
dock, widget = viewer.window.add_plugin_dock_widget("voxmeans", "Segment")
threads, segment = [], voxmeans.segment
voxmeans.segment = lambda *a, **o: threads.append(threading.current_thread()) or segment(*a, **o)


def press(times=1):
    for _ in range(times):
        widget.button.native.click()
    deadline = time.monotonic() + 200
    while widget.button.text != "Segment" and time.monotonic() < deadline:
        QApplication.processEvents()
        time.sleep(0.01)
    return widget.status.value


assert press() == "Open an image first."

rock = voxmeans.phantoms.rock((40, 128, 128))[0]
inside = np.broadcast_to(np.hypot(*np.ogrid[-64:64, -64:64]) < 60, rock.shape).astype(np.uint8)
placed = {"scale": (4, 2, 2), "translate": (0, 10, 20), "units": "um"}
viewer.add_image(rock, name="rock", **placed)
widget.mask.value = mask = viewer.add_labels(inside, name="core", visible=False, **placed)
assert press().startswith("4 classes in rock.")
layer = viewer.layers["rock labels"]
np.testing.assert_array_equal(layer.data, segment(rock, mask=inside, spacing=(4, 2, 2)))
assert (tuple(layer.scale), tuple(layer.translate)) == (placed["scale"], placed["translate"])
assert threading.main_thread() not in threads
table = widget.classes.to_dict("list")
assert sum(map(int, table["Count"])) == inside.sum()
(volumes,) = (cells for heading, cells in table.items() if heading.startswith("Volume ("))
np.testing.assert_allclose(sum(map(float, volumes)), 16e-9 * inside.sum(), rtol=1e-4)
if sys.argv[1:]:
    dock.parent().resizeDocks([dock], [520], Qt.Orientation.Horizontal)
    QApplication.processEvents()
    viewer.reset_view()
    viewer.screenshot(sys.argv[1], canvas_only=False, flash=False)

mask.scale = (1, 1, 1)
assert "does not lie on rock" in press()
assert not widget.classes.to_dict("list")
widget.mask.value, widget.features.value = None, "lab"
assert "needs red, green and blue" in press()
widget.features.value = "intensity"
assert press(times=2) == "Cancelled."
assert len(viewer.layers) == 3

picture = np.dstack([rock[0] >> 8, rock[1] >> 8, rock[2] >> 8, 255 * inside[0]]).astype(np.uint8)
widget.image.value = viewer.add_image(
    [da.from_array(picture), da.from_array(picture[::2, ::2])], rgb=True
)
widget.n_clusters.value = 3
assert press().startswith("3 classes")
np.testing.assert_array_equal(viewer.layers[-1].data, segment(picture, 3, spacing=(1, 1)))

# An affine and mixed units count in the voxel's size.
stretch = np.diag([0.004, 2, 2, 1])
widget.image.value = viewer.add_image(rock, affine=stretch, units=("mm", "um", "um"))
press()
np.testing.assert_array_equal(viewer.layers[-1].data, segment(rock, 3, spacing=(4, 2, 2)))
table = widget.classes.to_dict("list")
np.testing.assert_allclose(sum(map(float, table["Volume (mm³)"])), 16e-9 * rock.size, rtol=1e-4)

# Strokes relabel the slice in view, and their model is saved and applied to a file that we read.
viewer.layers.clear()
scan, truth = voxmeans.phantoms.rock((3, 1024, 1024))
folder = Path(tempfile.mkdtemp())
voxmeans.io.write(
    folder / "a.nrrd", scan, like=voxmeans.io.Scan(scan, (9, 2, 2), "um"), labels=False
)
(opened,) = viewer.open(folder / "a.nrrd", plugin="voxmeans")
assert (tuple(opened.scale), str(opened.units[0])) == ((9, 2, 2), "micrometer")
widget.image.value = opened
widget.paint.native.click()
markers, seconds = viewer.layers["markers"], []
for row in range(100, 1000, 200):
    for phase, number in ((1, 2), (2, 1), (3, 1)):
        columns = np.flatnonzero(truth[1, row] == phase)[:40]
        markers.data_setitem((0 * columns + 1, 0 * columns + row, columns), number)
    start = time.monotonic()
    QApplication.processEvents()
    seconds.append(time.monotonic() - start)
assert ((viewer.layers["preview"].data[1] == 2) == (truth[1] == 1)).mean() > 0.95
assert viewer.layers.selection.active is markers
if sys.argv[2:]:
    print("Seconds for each stroke:", np.round(seconds, 2))
    viewer.screenshot(sys.argv[2], canvas_only=False, flash=False)
assert press().startswith("2 classes")
painted = viewer.layers["a labels"].data
assert "preview" not in viewer.layers
widget.of_class.value = 2
widget.objects.native.click()
while widget.status.value == "Finding the objects.":
    QApplication.processEvents()
    time.sleep(0.01)
assert widget.status.value.startswith(f"{len(voxmeans.objects(painted, 2))} objects.")
assert "Sphericity" in widget.classes.to_dict("list")
QFileDialog.getSaveFileName = lambda *_: (str(folder / "model.json"), "")
widget.save.native.click()
widget.model_file.value = folder / "model.json"
press()
assert (viewer.layers[-1].data == painted)[markers.data == 0].all()
shutil.rmtree(folder)
viewer.close()
print("done")
