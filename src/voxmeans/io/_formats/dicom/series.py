"""Split frames into series, and pick one."""

import numpy as np

from voxmeans.io._errors import Refusal
from voxmeans.io._formats.dicom.frames import Frame

_PLANES = ("sagittal", "coronal", "axial")


def chosen_series(frames: list[Frame], number: int | None) -> list[Frame]:
    found = _split(frames)
    if not found:
        raise Refusal("it holds DICOM data, but no image; give the files of an image series")
    if number is None and len(found) == 1:
        return found[0]
    if number is not None and 1 <= number <= len(found):
        return found[number - 1]
    listing = ", ".join(f"[{index}] {_summary(one)}" for index, one in enumerate(found, start=1))
    absent = "" if number is None else f"no series {number}, but "
    raise Refusal(f"it holds {absent}{len(found)} series, {listing}; pick one with series=")


def _split(frames: list[Frame]) -> list[list[Frame]]:
    """Group the frames that can form one volume. A scout often shares its series' UID."""
    # A copy of a file is not a second slice.
    unique = {
        (one.series_uid, one.uid, one.instance, one.index, str(one.position)): one for one in frames
    }
    found: list[list[Frame]] = []
    for frame in sorted(unique.values(), key=lambda one: (one.series_number, one.series_uid)):
        group = next((group for group in reversed(found) if _belong(group[0], frame)), None)
        if group is None:
            found.append([frame])
        else:
            group.append(frame)
    return found


def _belong(first: Frame, second: Frame) -> bool:
    def kind(frame: Frame) -> tuple[object, ...]:
        return frame.series_uid, frame.contrast, frame.shape, frame.position is None

    def agree(one: np.ndarray | None, other: np.ndarray | None, rtol: float, atol: float) -> bool:
        if one is None or other is None:
            return one is other
        return np.allclose(one, other, rtol, atol)

    return (
        kind(first) == kind(second)
        and agree(first.directions, second.directions, rtol=0, atol=1e-3)
        and agree(first.pixel_spacing, second.pixel_spacing, rtol=1e-3, atol=0)
    )


def _summary(frames: list[Frame]) -> str:
    """Describe a series without free text or dates, which can identify a patient."""
    first = frames[0]
    plane = ""
    if first.directions is not None:
        plane = f" {_PLANES[np.abs(np.cross(*first.directions)).argmax()]}"
    return f"{first.modality}{plane} {len(frames)} x {first.shape[0]} x {first.shape[1]}"
