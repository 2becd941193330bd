"""Keep the format libraries off the user's terminal."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_LOGGERS = ("tifffile", "imagecodecs", "nibabel.global")

# Warning filters belong to the process, so the first reader sets them and the last restores them.
_lock = threading.Lock()
_undo = ExitStack()
_n_readers = 0


@contextmanager
def quiet() -> Iterator[None]:
    """Drop remarks on odd metadata; the readers raise for whatever harms the values."""
    global _n_readers
    with _lock:
        if _n_readers == 0:
            _undo.enter_context(warnings.catch_warnings(action="ignore"))
            for logger in map(logging.getLogger, _LOGGERS):
                logger.addFilter(_drop)
                _undo.callback(logger.removeFilter, _drop)
        _n_readers += 1
    try:
        yield
    finally:
        with _lock:
            _n_readers -= 1
            if _n_readers == 0:
                _undo.close()


def _drop(record: logging.LogRecord) -> bool:
    return False
