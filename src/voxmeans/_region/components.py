"""Connected components."""

import numpy as np


def connected(members: np.ndarray) -> tuple[np.ndarray, int]:
    """The numbered components of a boolean array, and their count. Diagonal neighbours touch."""
    import cc3d

    found, count = cc3d.connected_components(
        np.ascontiguousarray(members).view(np.uint8), return_N=True, out_dtype=np.uint32
    )
    return found.view(np.int32), int(count)
