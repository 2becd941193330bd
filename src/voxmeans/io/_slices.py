"""A volume stored as one numbered file for each slice."""

import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from voxmeans._engine.arrays.kinds import Array, is_deferred
from voxmeans.io._errors import Refusal
from voxmeans.io._scan import Scan
from voxmeans.io._stack import stacked
from voxmeans.io._streaming import Decoded, is_large

_NUMBER = re.compile(r"\d+")
_NARROW = "give a pattern that matches only one stack, such as 'folder/slice_*.tif'"


def name_pattern(file: Path) -> tuple[str, ...]:
    """Give the parts of a path that lie between its numbers."""
    return tuple(_NUMBER.split(str(file).lower()))


def numbered_names(field: str) -> list[str]:
    """From the "slice%03d.raw 1 20 1" of a detached header; any other text is one name."""
    found = re.fullmatch(
        r"([^%]*%0?\d?d[^%]*?)\s+(\d{1,6})\s+(\d{1,6})(?:\s+(-?\d+))?(\s+\d)?", field
    )
    if not found:
        return [field]
    first, last, step = int(found[2]), int(found[3]), int(found[4] or 1)
    return [found[1] % number for number in range(first, last + (1 if step > 0 else -1), step)]


def read_slices(files: list[Path], read_one: Callable[[Path], Scan]) -> Scan:
    files = _in_order(files)

    def read_slice(file: Path) -> Scan:
        scan = read_one(file)
        if len(scan.spatial_shape) != 2 or scan.time_axis is not None:
            raise Refusal(
                f"{file.name} has the shape {scan.data.shape}, so it is not one slice; "
                "give such files one by one"
            )
        if is_large(len(files) * scan.data.nbytes) and not is_deferred(scan.data):
            # Only its layout is kept; it is decoded again where it is needed.
            data, mask = (_deferred(scan, name, read_one, file) for name in ("data", "mask"))
            return replace(scan, data=data, mask=mask)
        return scan

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        planes = list(pool.map(read_slice, files))
    kinds = [f"{plane.spatial_shape} {plane.data.dtype}" for plane in planes]
    if pair := _odd_and_usual(kinds):
        odd, usual = pair
        raise Refusal(
            f"{files[odd].name} is {kinds[odd]}, but {files[usual].name} is {kinds[usual]}; "
            f"remove it, or {_NARROW}"
        )
    first = planes[0]
    remarks = list(first.remarks)
    if first.spacing:
        stated = f"{first.spacing[-1]:g} {first.unit or ''}".strip()
        remarks.append(f"The slices state a pixel size of {stated}, but not their distance.")
    return replace(stacked(planes), remarks=tuple(remarks))


def _deferred(scan: Scan, name: str, read_one: Callable[[Path], Scan], file: Path) -> Array:
    values, file = getattr(scan, name), file.absolute()
    if values is None:
        return None
    return Decoded(values.shape, values.dtype, lambda: getattr(read_one(file), name))


def _in_order(files: list[Path]) -> list[Path]:
    """Sort by the number that counts the slices, and refuse a gap in it."""
    if pair := _odd_and_usual([name_pattern(file) for file in files]):
        odd, usual = pair
        raise Refusal(f"{files[odd].name} is not named like {files[usual].name}; {_NARROW}")
    columns = zip(*(map(int, _NUMBER.findall(str(file))) for file in files), strict=True)
    counters = [column for column in columns if len(set(column)) == len(files)]
    if not counters:
        raise Refusal(
            f"no one number in the names {files[0].name} to {files[-1].name} counts the slices; "
            f"{_NARROW}"
        )
    # Any other, such as the time of day, runs faster.
    counter = min(counters, key=lambda column: max(column) - min(column))
    numbered = sorted(zip(counter, files, strict=True))
    step = math.gcd(*(number - counter[0] for number in counter))
    for (before, first), (after, second) in itertools.pairwise(numbered):
        if after - before > step:
            raise Refusal(
                f"slice {before + step} is missing between {first.name} and {second.name}; "
                "restore it, or renumber the files"
            )
    return [file for _, file in numbered]


def _odd_and_usual(kinds: Sequence[Hashable]) -> tuple[int, int] | None:
    """Unless all are alike, give the index of one of the rarest kind and of the commonest."""
    ranked = [kind for kind, _ in Counter(kinds).most_common()]
    return (kinds.index(ranked[-1]), kinds.index(ranked[0])) if len(ranked) > 1 else None
