"""One image as the adaptive method sees it: its probes, its shading and its values without that."""

from dataclasses import dataclass, replace

import numpy as np

from voxmeans._adaptive.shading import Field, estimate_field
from voxmeans._arrays.kinds import Array
from voxmeans._blocks import Runner
from voxmeans._cached import cached_property
from voxmeans._phases import groups_of
from voxmeans._probes import Probes, take_probes
from voxmeans._volume import Filler, Volume
from voxmeans._volume_block import Block

_PROBES = 1 << 15
_BLOCK_SIZE = 1 << 20

Fields = tuple[tuple[Field, ...], ...]  # for each channel, in the order that they come off


@dataclass(frozen=True)
class Scene:
    volume: Volume
    probes: Probes
    fields: Fields

    @classmethod
    def of(cls, volume: Volume, degree: int | None, runner: Runner) -> "Scene":
        probes = take_probes(volume, _PROBES, runner)
        if degree is None and (groups := groups_of(probes)) and groups.are_unshaded:
            degree = 0
        fields = (estimate_field(probes, c, volume.shape, degree) for c in range(volume.n_channels))
        return cls(volume, probes, tuple((field,) for field in fields))

    @cached_property
    def is_plain(self) -> bool:
        """Whether a voxel's neighbours can add nothing to what its own value says."""
        probes = self.level_probes
        if probes.is_drawing or not probes.is_structured:
            return True
        return (groups := groups_of(probes)) is not None and groups.need_no_neighbours

    @property
    def is_shaded(self) -> bool:
        return not all(field.is_flat for fields in self.fields for field in fields)

    @cached_property
    def level_probes(self) -> Probes:
        """The probes without the shading."""
        if not self.is_shaded:
            return self.probes
        values, means = self.probes.values.copy(), self.probes.means.copy()
        for channel, fields in enumerate(self.fields):
            for field in (field for field in fields if not field.is_flat):
                f = field.at(self.probes.places)
                for table in (values, means):
                    level = field.removed(table[channel] - field.pivot, f) + field.pivot
                    np.copyto(table[channel], level, where=~self.probes.is_saturated)
        level_probes = replace(self.probes, values=values, means=means)
        vars(level_probes)["is_saturated"] = self.probes.is_saturated  # no longer at the ends
        return level_probes

    def corrected(self, runner: Runner) -> tuple[Array, Array]:
        """The whole image without its shading, and the shading itself."""
        fields, n_channels = self.fields, self.volume.n_channels
        extra = (n_channels,) * (n_channels > 1)

        def correct(block: Block, out: np.ndarray) -> None:
            values = unshaded(block, fields, np.zeros(n_channels))
            values = values if block.valid is None else np.where(block.valid, values, block.values)
            out[:] = np.moveaxis(values, 0, -1).reshape(out.shape)

        def shade(block: Block, out: np.ndarray) -> None:
            planes = [sum(field.over(block.box) for field in own) for own in fields]
            out[:] = np.stack(planes, axis=-1).reshape(out.shape)

        corrected, shading = (
            self.volume.filled(
                Filler(one, np.float32, _BLOCK_SIZE, extra=extra), runner, "Correcting"
            )
            for one in (correct, shade)
        )
        return corrected, shading


def unshaded(block: Block, all_fields: Fields, origin: np.ndarray) -> np.ndarray:
    """A block's values, with its halo, without the shading and measured from `origin`."""
    offsets = np.empty(block.values.shape, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for out, values, fields, zero in zip(
            offsets, block.values, all_fields, origin, strict=True
        ):
            np.subtract(values, np.float64(zero), out=out, casting="same_kind")
            for field in (field for field in fields if not field.is_flat):
                shift = float(zero - field.pivot)
                out[:] = field.removed(out + shift, field.over(block.outer)) - shift
    return offsets
