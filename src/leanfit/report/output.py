"""The one way that files are written."""

import os
import secrets
import shutil
from pathlib import Path

from leanfit.core.errors import LeanfitError
from leanfit.sources.files.formats import TABLE_SUFFIXES


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text so that `path` holds either all of it or what it held before."""
    given = file_path(path)
    if given.suffix.lower() in TABLE_SUFFIXES and given.is_file():
        raise LeanfitError(f"Writing {str(given)!r} would overwrite data. Choose another name.")
    content = text.encode("utf-8", "backslashreplace")
    try:
        if given.exists() and not given.is_file():
            # A pipe or a device must be written to, not replaced. A folder refuses.
            given.write_bytes(content)
        else:
            _replace(Path(os.path.realpath(given)), content)
    except FileNotFoundError:
        raise LeanfitError(f"Cannot write {str(given)!r}: its folder does not exist.") from None
    except OSError as error:
        raise LeanfitError(f"Cannot write {str(given)!r}: {error.strerror}.") from None


def file_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise LeanfitError(f"Expected a file's path, but got {type(path).__name__}.")
    return Path(os.path.expanduser(path))


def _replace(target: Path, content: bytes) -> None:
    # Beside the target, since only a move within one file system is atomic.
    draft = target.with_name(f".leanfit-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
