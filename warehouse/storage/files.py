"""Files that appear whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from warehouse.errors import ResourceError, StarcubeError


@contextmanager
def file_errors(action: str) -> Iterator[None]:
    """Report the operating system's refusal as 'cannot <action>: <reason>'."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise ResourceError(f"cannot {action}: the disk is full") from None
        reason = os.strerror(error.errno) if error.errno else error
        raise StarcubeError(f"cannot {action}: {reason}") from None


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """A temporary name that is renamed to `path` if the block ends without an error."""
    draft = path.with_name(f".{os.urandom(6).hex()}.{path.name[-100:]}")
    try:
        yield draft
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Push a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
