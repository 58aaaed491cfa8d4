"""Arrays that users hand over, in memory or in npz files."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError, refusal, require_memory
from neurosim.io.writing import overwrite


def finite_array(key: str, values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """A read-only copy, refused unless it holds finite real numbers. Without `dtype`, float32 stays float32."""
    try:
        given = np.asarray(values)
        if given.dtype.kind not in "biufO":
            raise TypeError
        with np.errstate(over="ignore"):
            array = given.astype(dtype or (np.float32 if given.dtype == np.float32 else np.float64), order="C")
    except OverflowError:
        raise refusal(key, values, "holds a number that is too large. Scale it down.") from None
    except (TypeError, ValueError):
        raise refusal(key, values, "should be a rectangular array of real numbers.") from None
    if not array.size:
        raise InputError(f"{key} is empty. Give it at least one value.")
    if not np.isfinite(array).all():
        place = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise InputError(f"{key}{list(place)} = {given[place]}: not a finite {array.dtype}. Replace or remove it.")
    array.flags.writeable = False
    return array


def read_npz(path: Path) -> dict[str, Array]:
    """The arrays of an npz file. Nothing is unpickled."""
    try:
        with zipfile.ZipFile(path) as archive:
            require_memory(math.fsum(entry.file_size for entry in archive.infolist()), str(path), "Use smaller arrays.")
        with np.load(path, allow_pickle=False) as stored:
            return {name: np.asarray(stored[name]) for name in stored.files}
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}. Check the path.") from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not an npz file of plain arrays ({error}). Save numbers or text with numpy.savez."
        ) from None


def write_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write to exactly this path. Equal arrays give equal bytes."""
    overwrite(path, lambda file: np.savez(file, **arrays))


def require_order(columns: Iterable[object], fitted: Sequence[str]) -> None:
    """Refuse a table that has an input of a fitted model in another place than the model takes it."""
    given, known = ([re.sub(r"[\W_]", "", str(name)).lower() for name in names] for names in (columns, fitted))
    for place, (name, expected) in enumerate(zip(given, known, strict=False)):
        if name != expected and name in known:
            raise InputError(
                f"task: its input {place + 1} is {fitted[known.index(name)]!r}, but the model was fitted with "
                f"{fitted[place]!r} there. Give the columns in the order of `network.columns`."
            )
