"""A specimen's outline, with its pores inside, so that the air about it is not porosity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.arrays.passes import gather
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Box, Runner, box_at
from voxmeans._engine.volume import Volume
from voxmeans._region.coarse import Coarse
from voxmeans._region.components import connected
from voxmeans._region.padding import Padding

_ON_THE_RIM = 0.25  # the solid's share of the rim, over its share of the image
_LEAST_SURROUNDINGS = 0.03  # of the image
_WIDEST_PORE = 0.3  # of the specimen's width: a wider opening is a part of its shape
_OPENNESS = 10.0  # times the squared porosity, by which an open material needs a wider ball
_DENSE = 0.01  # a porosity at which a dent in the surface is more likely shape than pore
_DENSE_MARGIN = 0.8  # coarse cells by which a dense part's outline is drawn in, to catch no air
_FACE = 0.1  # of the widest cross-section; so large a step between two layers is a flat face
_SPECK = 1e-3  # of the largest piece of solid
_N_LINES = 24
_SHELL = 3  # coarse cells
_OF_A_PRISM = 0.7  # a ball fills two thirds of the cylinder about it


@dataclass(frozen=True)
class Outline:
    coarse: Coarse
    depth: np.ndarray  # on the coarse grid: above 0 inside

    def inside(self, box: Box | Sequence[np.ndarray]) -> np.ndarray:
        return self.coarse.interpolated(self.depth, box) > 0

    def keeps(self, block: Block) -> np.ndarray:
        return self.inside(block.outer)

    def narrowed(self) -> "Outline":
        """By most of a coarse cell, so that no film of the air about it is left inside."""
        return Outline(self.coarse, self.depth - np.float32(0.25))

    def widened(self) -> "Outline":
        from scipy import ndimage

        return Outline(self.coarse, ndimage.maximum_filter(self.depth, 2 * _SHELL + 1))

    def snapped(self, lines: Sequence[np.ndarray]) -> "Outline":
        """With each flat face moved to its very voxel, given the solid at `line_places`.

        The coarse grid's errors cancel over a curved surface, but not over a face along its layers.
        """
        places = [along.astype(np.float64) for along in self.coarse.places]
        for axis, solid in enumerate(lines):
            others, old = tuple({0, 1, 2} - {axis}), self.coarse.places[axis]
            areas, steps = (self.depth > 0).sum(axis=others), np.abs(np.diff(solid.sum(others)))
            for layer in np.flatnonzero(np.abs(np.diff(areas)) > _FACE * areas.max()):
                between = steps[old[layer] : old[layer + 1]]
                if 2 * between.max() > between.sum():
                    places[axis][layer : layer + 2] = old[layer] + between.argmax() + np.arange(2)
        return Outline(Coarse(tuple(places)), self.depth)


def line_places(coarse: Coarse) -> list[list[np.ndarray]]:
    """For each axis, a few whole lines of voxels along it. None if the grid has every voxel."""
    few = [along[:: -(-len(along) // _N_LINES)] for along in coarse.places]
    return [
        [*few[:axis], np.arange(along[-1] + 1), *few[axis + 1 :]]
        for axis, along in enumerate(coarse.places)
        if coarse.stride > 1
    ]


def outline_of_labels(
    coarse: Coarse, grid: np.ndarray, lines: Sequence[np.ndarray]
) -> tuple[Outline, int] | None:
    """A specimen's outline and the class about it, from labels on a coarse grid and its lines."""
    ground = int(np.bincount(grid[_sides(grid > 0)], minlength=1).argmax())
    if _is_cut_out(grid > 0):
        return None
    outline = _outline(coarse, (grid > 0) & (grid != ground), grid > 0)
    solid = [(one > 0) & (one != ground) for one in lines]
    return (outline.snapped(solid), ground) if outline else None


def find_outline(labels: Array, runner: Runner) -> Outline | None:
    """In labels that are cheap to read."""
    volume = labels if labels.ndim == 3 else labels[np.newaxis]
    coarse = Coarse.of(volume.shape)
    grid, *lines = (gather(volume, at, runner) for at in (coarse.places, *line_places(coarse)))
    found = outline_of_labels(coarse, grid, lines)
    return found[0] if found else None


def outline_of_image(volume: Volume, padding: Padding | None, runner: Runner) -> Outline | None:
    from scipy import ndimage

    coarse = Coarse.of(volume.shape)
    block = volume.read_grid(coarse.places, runner)
    valid = np.ones(block.raw.shape[:3], bool) if block.valid is None else block.valid
    valid = valid & padding.kept if padding else valid
    rim = _sides(valid)
    if not rim.any():
        return None
    ground = np.median(block.values[:, rim], axis=1).astype(np.float64).reshape(-1, 1, 1, 1)
    offsets = np.where(valid, block.values - ground, 0)
    bound = np.quantile(np.abs(offsets), 0.99) or np.inf  # hot pixels
    smoothed = ndimage.uniform_filter(offsets.clip(-bound, bound), (1, 3, 3, 3))
    gaps = np.linalg.norm(smoothed, axis=0)
    beyond_noise = gaps[valid & (gaps > 5 * np.median(gaps[rim]))]
    if len(beyond_noise) == 0:
        return None
    cut = max(np.median(beyond_noise) / 2, beyond_noise.min())
    # The smoothing only tells noise from solid. Alone, it would spread the solid by a cell.
    solid = valid & (gaps > cut) & (np.linalg.norm(offsets, axis=0) > cut)
    if not (outline := _outline(coarse, solid, valid)):
        return None
    lines = (volume.read_grid(tuple(places), runner).values for places in line_places(coarse))
    return outline.snapped([np.linalg.norm(one - ground, axis=0) > cut for one in lines])


def _is_cut_out(valid: np.ndarray) -> bool:
    """Whether a volume was masked to an organ. A scanner's field is a prism along some axis."""
    return all(valid.sum() < _OF_A_PRISM * _prism(valid, axis) for axis in range(3))


def _prism(valid: np.ndarray, axis: int) -> int:
    return int(valid.any(axis).sum() * valid.any(tuple({0, 1, 2} - {axis})).sum())


def _rims(valid: np.ndarray) -> np.ndarray:
    """Along each axis, the valid voxels that lie beside the image's edge or its invalid frame."""
    whole = valid
    if not valid.all():  # a gap inside the image is no edge
        from scipy import ndimage

        whole = ndimage.binary_fill_holes(valid, axes=None if len(valid) > 4 else (1, 2))
    inner = np.stack([whole] * 3)
    for axis in np.flatnonzero(np.array(valid.shape) > 4):
        source, target = np.moveaxis(whole, axis, 0), np.moveaxis(inner[axis], axis, 0)
        target[1:-1] &= source[2:] & source[:-2]
        target[[0, -1]] = False
    return valid & ~inner


def _sides(valid: np.ndarray) -> np.ndarray:
    """The rim without its two largest faces, which in a slab are cuts through the specimen."""
    rims = sorted(_rims(valid), key=np.count_nonzero)
    return np.any(rims[:2] if rims[0].any() else rims, axis=0)


def _outline(coarse: Coarse, solid: np.ndarray, valid: np.ndarray) -> Outline | None:
    # A specimen keeps clear of the rim along two axes; a rod runs out along the third.
    share = solid.sum() / max(valid.sum(), 1)
    is_clear = np.array(
        [solid[rim].sum() < _ON_THE_RIM * share * rim.sum() for rim in _rims(valid)]
    )
    if is_clear.sum() < 2:
        return None

    from scipy import ndimage

    components, sizes = _components(solid)
    # Specks of noise in the air, or in a sleeve, would be bridged to.
    solid = (sizes > max(4, _SPECK * sizes.max()))[components]
    if solid.sum() < 0.01 * valid.sum():
        return None
    width = min(2 * 3**0.5 * places.std() for places in np.array(np.nonzero(solid))[is_clear])
    radius = _WIDEST_PORE * width / 2
    inside, depths = _closed(solid, radius, is_clear)
    # Pores at the surface look like its shape. Those deep inside say how many there are.
    porosity = 1 - solid[depths >= min(2 * radius, 0.7 * radius + 0.3 * depths.max())].mean()
    is_dense = porosity < _DENSE
    if is_dense:
        inside = ndimage.binary_fill_holes(solid, axes=tuple(np.flatnonzero(is_clear)))
    else:
        inside, _ = _closed(solid, radius * (1 + _OPENNESS * porosity**2), is_clear)
    inside &= ~_bore(inside & ~solid, width, is_clear)
    parts, part_sizes = _components(inside)
    inside = (part_sizes > 0.2 * part_sizes.max())[parts]

    # Scattered grains in a matrix are no specimen; a foam is as sparse, but hangs together.
    largest = 0.1 if min(solid.shape) > 4 else 0.6  # the faces of a slab cut its struts
    is_body = solid[inside].sum() > 0.3 * inside.sum() or sizes.max() > largest * solid.sum()
    if not is_body or (valid & ~inside).sum() < _LEAST_SURROUNDINGS * valid.sum():
        return None
    if coarse.stride == 1:
        return Outline(coarse, inside - np.float32(0.5))
    # Averaged over three cells, a step climbs by a third in each.
    softened = ndimage.uniform_filter(inside.astype(np.float32), np.where(is_clear, 3, 1))
    return Outline(coarse, softened - (0.5 + (_DENSE_MARGIN if is_dense else 0) / 3))


def _bore(voids: np.ndarray, width: float, is_clear: np.ndarray) -> np.ndarray:
    """A tube's: a wide void that runs from one cut face to the other, and dwarfs all pores."""
    from scipy import ndimage

    if len(voids) == 1 or is_clear.all():  # one section cannot tell it from a cavity
        return np.zeros_like(voids)
    axis = int(is_clear.argmin())
    radii = ndimage.distance_transform_edt(voids.all(axis=axis))
    if radii.max() < _WIDEST_PORE * width / 4:
        return np.zeros_like(voids)
    steps = np.where(is_clear, 1, 1e6)
    radius = radii.max() / 2
    wide = ndimage.distance_transform_edt(voids, steps) > radius
    if _components(wide)[1].size > 2:  # the cells of a foam
        return np.zeros_like(voids)
    return voids & (ndimage.distance_transform_edt(~wide, steps) <= radius + 0.5)


def _closed(solid: np.ndarray, radius: float, is_clear: np.ndarray) -> tuple[np.ndarray, ...]:
    """Grown by a ball, filled and shrunk again; and each voxel's depth in the grown shape.

    Only the clear axes get air about them, since a face that cuts the specimen is not its surface.
    """
    from scipy import ndimage

    margins = np.where(is_clear, int(radius) + 2, 0)
    steps = np.where(np.array(solid.shape) > 4, 1, 1e6)  # a few slices may lie far apart
    grown = ndimage.distance_transform_edt(~np.pad(solid, np.c_[margins, margins]), steps) <= radius
    grown = ndimage.binary_fill_holes(grown, axes=tuple(np.flatnonzero(is_clear)))
    depths = ndimage.distance_transform_edt(grown, steps)[box_at(margins, solid.shape)]
    return depths > radius, depths


def _components(solid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbered connected components, and their sizes. The ground is number 0, of size 0."""
    components = connected(solid)[0]
    return components, np.bincount(components[solid], minlength=1)
