"""Connected components."""

import numpy as np


def connected(members: np.ndarray, *, diagonals: bool = True) -> tuple[np.ndarray, int]:
    """The numbered components of a boolean (z, y, x) array, and their count."""
    import cc3d

    found, count = cc3d.connected_components(
        np.ascontiguousarray(members).view(np.uint8),
        connectivity=26 if diagonals else 6,
        return_N=True,
        out_dtype=np.uint32,
    )
    return found.view(np.int32), int(count)
