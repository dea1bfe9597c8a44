"""What tells one state of a file from the next, without opening it."""

import os
from pathlib import Path

from warehouse.errors import StarcubeError


def identify(path: Path) -> str | None:
    """A token that changes whenever the file or its write-ahead log does; None if it is absent."""
    file = file_state(path)
    if file is None:
        return None
    log = file_state(f"{path}.wal")
    return file if log is None else f"{file}+{log}"


def file_state(path: Path | str) -> str | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - runs before every query
    except OSError:
        return None
    return f"{status.st_ino:x}-{status.st_size:x}-{status.st_mtime_ns:x}"


def has_pending_log(path: Path) -> bool:
    """Whether another DuckDB client has changes that are not yet in the file itself."""
    return Path(f"{path}.wal").exists()


def refuse_pending_log(path: Path) -> None:
    if has_pending_log(path):
        raise StarcubeError(
            f"{path}.wal holds changes that another DuckDB client has not finished saving; "
            "open and close the warehouse once in DuckDB, then try again"
        )
