"""The activity of probes that only noise stirs: the yardstick for what is flat."""

import numpy as np

_NOISE_SPAN = 4.0  # in calms, the activity of nine in ten probes of noise alone
_CUT_TAIL = 1.3  # makes good the tenth that is left out
_LEAST_RANK = 50
_SAME_NOISE = 0.6


def usual_calm(activity: np.ndarray) -> float:
    """The bound of the calmest fifth, or 0 if nothing stirs."""
    stirring = _stirring(activity)
    return float(stirring[len(stirring) // 5]) if len(stirring) else 0.0


def calm_of_flat_ground(activity: np.ndarray, isolation: np.ndarray) -> float:
    """As `usual_calm`, but right also where fine detail, as of a brain, leaves little flat."""
    stirring = _stirring(activity)
    if len(stirring) < 5 * _LEAST_RANK:
        return usual_calm(activity)
    calm = usual = float(stirring[len(stirring) // 5])
    for _ in range(8):
        rank = int(stirring.searchsorted(_NOISE_SPAN * calm)) // 5
        calm = float(stirring[max(rank, len(stirring) // 50, _LEAST_RANK)])
    if calm > _SAME_NOISE * usual:
        return usual
    # The calmest may instead be a phase with less noise, such as air. Then its voxels are as much
    # nearer to their likest neighbours, whereas edges hardly part those.
    flat, rest = (
        np.sqrt(isolation[(low < activity) & (activity <= high)]).mean() ** 2
        for low, high in ((0, calm), (calm, stirring[len(stirring) // 2]))
    )
    return _CUT_TAIL * calm if rest / usual < _SAME_NOISE * flat / calm else usual


def _stirring(activity: np.ndarray) -> np.ndarray:
    return np.sort(activity[(activity > 0) & (activity < np.inf)])
