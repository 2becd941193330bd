"""From X-ray projections to slices and their phases.

Sinograms have the axes (angle, column) or (angle, row, column), and hold line integrals.
"""

from voxmeans.ct import phantoms
from voxmeans.ct._beams import FanBeam, ParallelBeam
from voxmeans.ct._center import find_center
from voxmeans.ct._phases import Phases, find_phases, segment
from voxmeans.ct._prepare import prepare
from voxmeans.ct._projection_files import Projections, read_projections
from voxmeans.ct._reconstruct import back_project, project, reconstruct
from voxmeans.ct._size import SizeCurve, select_size

__all__ = [
    "FanBeam",
    "ParallelBeam",
    "Phases",
    "Projections",
    "SizeCurve",
    "back_project",
    "find_center",
    "find_phases",
    "phantoms",
    "prepare",
    "project",
    "read_projections",
    "reconstruct",
    "segment",
    "select_size",
]
