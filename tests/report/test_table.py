import subprocess
import sys

from voxmeans._report.table import table


def test_only_what_was_measured_has_a_column():
    row = {"label": 1, "count": 30, "fraction": 0.75, "volume": 1234567.8, "mean": [1.5, None]}
    assert table({"unit": "mm", "classes": [row]}) == (
        ["Label", "Count", "Fraction", "Volume (mL)", "Mean"],
        [["1", "30", "75.000%", "1234.6", "1.5, -"]],
    )


def test_a_figure_that_one_frame_lacks_is_a_dash():
    row = {"frame": 0, "label": 1, "count": 3, "fraction": 1.0}
    columns, rows = table({"unit": None, "classes": [row, row | {"sample_fraction": 0.5}]})
    assert columns == ["Frame", "Label", "Count", "Fraction", "In sample"]
    assert [cells[-1] for cells in rows] == ["-", "50.000%"]


def test_the_table_loads_no_heavy_library():
    code = "import sys, voxmeans._report.table; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "PIL", "jinja2"} & set(loaded)
