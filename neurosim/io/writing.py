"""Writing files whole or not at all. Every file that the package writes for a user goes through here."""

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from neurosim.errors import InputError

Contents: TypeAlias = bytes | Callable[[BinaryIO], object]
"""A file's bytes, or a function that writes them."""

TEMPORARY = ".neurosim-*.tmp"


def write_whole(files: Mapping[Path, Contents], replace: bool = False, unsynced: Container[Path] = ()) -> None:
    """Write all the files under hidden names, and only then rename them, in order. An OSError names its file.

    Each is first flushed to the disk, unless it is among the `unsynced`.
    """
    hidden = {path: path.with_name(TEMPORARY.replace("*", secrets.token_hex(8))) for path in files}
    to_remove = list(hidden.values())
    try:
        for path, contents in files.items():
            with hidden[path].open("xb") as file:
                file.write(contents) if isinstance(contents, bytes) else contents(file)
                if path not in unsynced:
                    file.flush()
                    os.fsync(file.fileno())
        for path in files:
            if not replace and os.path.lexists(path):
                raise FileExistsError(errno.EEXIST, "it already exists")
            if path.is_file():
                shutil.copymode(path, hidden[path])
            hidden[path].replace(path)
            if not replace:
                to_remove.append(path)
        to_remove = []
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        for leftover in to_remove:
            with suppress(OSError):
                leftover.unlink()


def write_new(files: Mapping[Path, Contents]) -> None:
    """Write all the files or none, and make their folders. Nothing is overwritten."""
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(files)
    except OSError as error:
        raise InputError(f"{error.filename} cannot be written: {error.strerror}. Choose another place.") from None


def overwrite(path: Path, contents: Contents) -> None:
    """Save as an editor does: follow a link, respect a read-only file, and keep the old contents if writing fails."""
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only, or is not a plain file", str(path))
    write_whole({Path(os.path.realpath(path)): contents}, replace=True)
