"""Units of length, under one spelling each."""

MILLIMETRES = {
    "pm": 1e-9,
    "angstrom": 1e-7,
    "nm": 1e-6,
    "um": 1e-3,
    "mm": 1.0,
    "cm": 10.0,
    "inch": 25.4,
    "m": 1e3,
    "km": 1e6,
}

_SPELLINGS = {
    "pm": ("picometer",),
    "angstrom": ("\N{LATIN SMALL LETTER A WITH RING ABOVE}", "a", "ångström"),
    "nm": ("nanometer",),
    "um": ("\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "micron", "micrometer"),
    "mm": ("millimeter",),
    "cm": ("centimeter",),
    "inch": ("in", "inche"),
    "m": ("meter",),
    "km": ("kilometer",),
    None: ("", "unknown", "pixel"),
}


def standard_unit(spelling: str | None) -> str | None:
    """Give the usual name of a unit; one that is not known keeps its spelling."""
    word = (spelling or "").strip().lower().replace("metre", "meter")
    word = word.removesuffix("s") if len(word) > 4 else word
    for unit, spellings in _SPELLINGS.items():
        if word == unit or word in spellings:
            return unit
    return spelling


def factor(unit: str | None, target: str | None) -> float:
    """From lengths in one unit to those in another; 1 unless both are known."""
    is_known = unit in MILLIMETRES and target in MILLIMETRES and unit != target
    return MILLIMETRES[str(unit)] / MILLIMETRES[str(target)] if is_known else 1.0


def suited(length: float, unit: str | None) -> str | None:
    """The metric unit in which a length is from 0.1 to 100, or as near as may be."""
    if unit not in MILLIMETRES:
        return unit
    metric = ("km", "m", "mm", "um")
    return next((one for one in metric if length * factor(unit, one) > 0.0999), "nm")
