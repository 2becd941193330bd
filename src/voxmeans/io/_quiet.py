"""Keep the format libraries off the user's terminal."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_LOGGERS = ("tifffile", "imagecodecs", "nibabel.global")


@contextmanager
def quiet() -> Iterator[None]:
    """Drop remarks on odd metadata; the readers raise for whatever harms the values."""

    # A new function each time, so that concurrent calls do not remove each other's filter.
    def drop(record: logging.LogRecord) -> bool:
        return False

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        for logger in map(logging.getLogger, _LOGGERS):
            logger.addFilter(drop)
            stack.callback(logger.removeFilter, drop)
        yield
