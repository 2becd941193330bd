"""A file on which no failed write goes unnoticed."""

import io
from pathlib import Path


class CheckedFile(io.BufferedWriter):
    """Given a descriptor, NumPy writes through C's buffer, and can miss that the disk is full."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path, "w"))

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")
