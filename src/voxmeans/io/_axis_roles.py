"""Put named axes in the order of a scan."""

from voxmeans._engine.arrays.kinds import Array
from voxmeans.io._errors import Refusal

# Pages with no stated meaning (I, Q) are slices, and the samples of a pixel (S) are channels.
_ROLES = str.maketrans("IQS", "ZZC")
_ORDER = "TZYXC"


def ordered(stored: Array, axes: str, remedy: str) -> tuple[Array, bool]:
    """Give the values on the axes ([t,] [z,] y, x, c), and whether t is among them."""
    kept = [index for index, axis in enumerate(axes) if stored.shape[index] > 1 or axis in "YX"]
    roles = "".join(axes[index] for index in kept).translate(_ROLES)
    if len(set(roles)) < len(roles) or not set("YX") <= set(roles) <= set(_ORDER):
        raise Refusal(
            f"its axes {axes}, of shape {stored.shape}, do not say which is time, depth or "
            f"channel; save it as {remedy} with axes among TZCYX"
        )
    stored = stored.reshape([stored.shape[index] for index in kept])
    stored = stored.transpose([roles.index(axis) for axis in _ORDER if axis in roles])
    return stored if "C" in roles else stored[..., None], "T" in roles
