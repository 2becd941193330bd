"""What the user has set of the things that the default method would estimate."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Overrides:
    """None is estimated."""

    smoothing: float | None = None
    blur: float | None = None
    noise: float | None = None
    shading: int | None = None  # the degree
