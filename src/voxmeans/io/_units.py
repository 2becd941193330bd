"""Units of length, under one spelling each."""

MILLIMETRES = {"nm": 1e-6, "um": 1e-3, "mm": 1.0, "cm": 10.0, "inch": 25.4, "m": 1e3}

_SPELLINGS = {
    "um": (
        "\N{MICRO SIGN}m",
        "\N{GREEK SMALL LETTER MU}m",
        "micron",
        "microns",
        "micrometer",
    ),
    "nm": ("nanometer",),
    "mm": ("millimeter",),
    "cm": ("centimeter",),
    "inch": ("in", "inches"),
    "m": ("meter",),
    None: ("", "unknown", "pixel", "pixels"),
}


def standard_unit(spelling: str | None) -> str | None:
    """Give the usual name of a unit; one that is not known keeps its spelling."""
    for unit, spellings in _SPELLINGS.items():
        if (spelling or "").strip().lower() in spellings:
            return unit
    return spelling
