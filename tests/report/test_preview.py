import numpy as np
import pytest
from PIL import Image

from voxmeans._report.preview import write_preview
from voxmeans.io import palette


@pytest.fixture
def preview(tmp_path, result_of):
    def write(image, labels, **changes):
        path, result = tmp_path / "preview.png", result_of(labels, **changes)
        write_preview(path, result=result, image=image, labels=labels, overwrite=False)
        return np.asarray(Image.open(path))

    return write


def where(picture, label):
    return np.argwhere((picture == palette(label)[label]).all(axis=-1))


def test_nifti_is_shown_with_i_across_and_j_upwards(preview):
    labels = np.ones((4, 4, 3), np.uint8)
    labels[3, 3, 1] = 2
    picture = preview(labels, labels, slice_axis=2, spacing=(2, 1, 9))
    pane = picture[50:370, 680:1320]
    assert len(where(pane, 1)) + len(where(pane, 2)) == 320 * 640
    assert where(pane, 2)[[0, -1]].tolist() == [[0, 480], [79, 639]]


def test_hot_pixels_and_padding_do_not_set_the_window(preview):
    labels = np.repeat(np.uint8([0, 1, 2, 0]), 16)[None].repeat(64, axis=0)
    image = np.float32([-3e4, 100, 110])[labels]
    image[0, 20], image[:, 48:] = 1e9, np.nan
    assert preview(image, labels)[370, 100:660:160, 0].tolist() == [0, 0, 255, 0]


def test_a_photograph_keeps_its_colours(preview):
    image = np.full((4, 4, 3), [200, 90, 30], np.uint8)
    assert preview(image, np.ones((4, 4), np.uint8))[300, 300].tolist() == [200, 90, 30]


def test_shrunk_labels_are_never_blended(preview):
    labels = np.random.default_rng(0).integers(1, 4, size=(1500, 1500), dtype=np.uint8)
    pane = preview(labels, labels)[50:690, 680:1320]
    assert sum(len(where(pane, label)) for label in (1, 2, 3)) == 640 * 640


def test_the_legend_is_bounded(preview):
    labels = np.arange(1, 1025, dtype=np.uint16).reshape(32, 32)
    legend = preview(labels, labels, input="\n\udcff" * 100)[690:]
    assert len(legend) < 200
    assert len(where(legend, 23)) > 200


def test_an_existing_file_is_kept(preview):
    labels = np.ones((2, 2), np.uint8)
    preview(labels, labels)
    with pytest.raises(FileExistsError):
        preview(labels, labels)
