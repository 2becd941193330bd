"""The colours of labels."""

import numpy as np

# Black, then the colours of Okabe and Ito, which colour-blind readers can tell apart.
_FIRST_COLOURS = (0x000000, 0x0072B2, 0xE69F00, 0x009E73, 0xF0E442, 0xCC79A7, 0x56B4E9, 0xD55E00)
_N_COLOURS = 2**24
# Odd, so that its multiples visit every 24-bit colour once.
_STRIDE = 0x9E3779


def palette(n: int) -> np.ndarray:
    """Give distinct colours for the labels 0 to `n`.

    Parameters
    ----------
    n : int
        The largest label. A label's colour does not depend on it.

    Returns
    -------
    ndarray of uint8, shape (n + 1, 3)
        A row of red, green and blue for each label. Label 0 is black.

    Examples
    --------
    >>> palette(2).tolist()
    [[0, 0, 0], [0, 114, 178], [230, 159, 0]]
    """
    if not 0 <= n < _N_COLOURS:
        raise ValueError(f"n is {n}; pass a number from 0 to {_N_COLOURS - 1}.")
    others = np.arange(int(n) + 1, dtype=np.int64) * _STRIDE % _N_COLOURS
    packed = np.concatenate([_FIRST_COLOURS, others[~np.isin(others, _FIRST_COLOURS)]])
    return (packed[: int(n) + 1, None] >> np.array([16, 8, 0]) & 255).astype(np.uint8)
