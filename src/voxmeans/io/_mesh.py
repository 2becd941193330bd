"""A closed surface about the voxels of a class, as binary STL."""

from pathlib import Path

import numpy as np

from voxmeans._base.atomic import atomic_path
from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.arrays.passes import each_box
from voxmeans._engine.boxes import Box, Runner, grow, split, start_of
from voxmeans.io._scan import Scan
from voxmeans.io._world import LPS_TO_RAS, world_affine

_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])
_BLOCK_SIZE = 1 << 21
_LEVEL = 0.49  # at exactly a half, the surfaces of diagonal neighbours would meet in an edge


def is_mesh(path: Path) -> bool:
    return path.suffix.lower() == ".stl"


def check_mesh(path: Path, scan: Scan) -> None:
    if len(scan.spatial_shape) != 3 or scan.time_axis is not None:
        raise ValueError(f"Cannot write {path}: a mesh needs one volume; use .tif for this input.")


def write_mesh(path: Path, members: Array, like: Scan, runner: Runner, *, overwrite: bool) -> None:
    """In the scan's world coordinates; or else as x, y and z, in the unit of its spacing."""
    from skimage.measure import marching_cubes

    check_mesh(path, like)
    origins, shape = like.slice_origins, members.shape
    is_placed = like.affine is not None and (bool(like.qform_code) or like.axis_order == "xyz")
    affine = world_affine(like) if is_placed else LPS_TO_RAS @ world_affine(like)

    def facets_in(box: Box, part: np.ndarray) -> bytes:
        # A block has the cubes on its voxels' low sides. Zeros beyond the volume close the surface.
        core = grow(box, (1, 1, 1), shape)[1]
        ends = [
            (1 - own.start, int(one.stop == n))
            for own, one, n in zip(core, box, shape, strict=True)
        ]
        cubes = np.pad(part[tuple(slice(own.stop) for own in core)], ends).astype(np.float32)
        if not cubes.any() or cubes.all():
            return b""
        corners, faces, _, _ = marching_cubes(cubes, _LEVEL, gradient_direction="ascent")
        # Rounded, so that two blocks give a shared corner the very same numbers.
        places = (corners.astype(np.float64) + start_of(box) - 1).round(3)
        points = places @ affine[:3, :3].T + affine[:3, 3]
        if origins is not None:
            numbers = np.arange(len(origins))
            shifts = origins - np.outer(numbers, affine[:3, 0]) - affine[:3, 3]
            points += np.transpose([np.interp(places[:, 0], numbers, one) for one in shifts.T])
        facets = np.zeros(len(faces), _FACET)
        triangles = points[faces if np.linalg.det(affine) > 0 else faces[:, ::-1]]
        normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        facets["normal"] = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)
        facets["corners"] = triangles
        return facets.tobytes()

    boxes = split(shape, _BLOCK_SIZE, (8, 8, 8))
    with atomic_path(path, overwrite=overwrite) as temporary, temporary.open("wb") as file:
        # 3D Slicer reads the space from these words.
        file.write((b"voxmeans" + b" SPACE=RAS" * is_placed).ljust(84))
        file.writelines(each_box(facets_in, [members], boxes, runner, "Meshing", halo=(1, 1, 1)))
        n_facets = (file.tell() - 84) // _FACET.itemsize
        if n_facets >= 2**32:
            raise ValueError(f"Cannot write {path}: STL holds 2^32 triangles at most; crop first.")
        file.seek(80)
        file.write(n_facets.to_bytes(4, "little"))
