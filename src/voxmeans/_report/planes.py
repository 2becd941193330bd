"""The planes in which a volume is shown. A medical scan stands as a radiologist expects it."""

from typing import NamedTuple

_OPPOSITE = dict(zip("RLAPSI", "LRPAIS", strict=True))
# Where the slices, the rows and the columns run to. The patient's right is on the left.
_MEDICAL = {"Axial": "SPL", "Coronal": "PIL", "Sagittal": "LIP"}


class Plane(NamedTuple):
    name: str
    axes: tuple[int, int, int]  # of the (1, y, x) or 3-D array: through, down and across
    flips: tuple[bool, bool]  # whether the rows and the columns are shown from their ends
    marks: str = ""  # the letters at the left, the right, the top and the bottom


def planes_of(ndim: int, slice_axis: int, orientation: str | None) -> list[Plane]:
    """`orientation` has the letter of the direction that each axis runs to, such as "RAS"."""
    if orientation:
        found = (_medical(name, ways, orientation.rjust(3)) for name, ways in _MEDICAL.items())
        return [plane for plane in found if plane]
    if ndim == 2:
        return [Plane("XY", (0, 1, 2), (False, False))]
    z, y, x = (2, 1, 0) if slice_axis == 2 else (0, 1, 2)
    return [
        Plane("XY", (z, y, x), (slice_axis == 2, False)),
        Plane("XZ", (y, z, x), (False, False)),
        Plane("YZ", (x, z, y), (False, False)),
    ]


def _medical(name: str, ways: str, orientation: str) -> Plane | None:
    """None if the plane is not that of a 2-D image."""
    through, down, across = (max(map(orientation.find, (way, _OPPOSITE[way]))) for way in ways)
    if min(down, across) < 0:
        return None
    flips = orientation[down] != ways[1], orientation[across] != ways[2]
    marks = _OPPOSITE[ways[2]] + ways[2] + _OPPOSITE[ways[1]] + ways[1]
    return Plane(name, (max(through, 0), down, across), flips, marks)
