"""Reads NumPy's `.npy` and `.npz` files as columns to join. Nothing in them is ever unpickled."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import InputError, column_key, format_names

SUFFIXES = (".npy", ".npz")
_ID_NAMES = ("id", "subject", "subject_id", "participant_id")
_SAVE = "np.savez(FILE, ids=np.asarray(ids, dtype=str), features=features)"
HOW_TO_GIVE_IDS = f"Save the ids with it, as in {_SAVE}."


@dataclass(frozen=True)
class ArrayFile:
    columns: pd.DataFrame
    ids: pd.Series | None
    matrices: dict[str, list[str]]
    """The columns of each matrix, by the stem of their names."""


def read_arrays(path: Path, subject: str | None, stem: str) -> ArrayFile:
    """A file's only matrix gives the columns `stem`_0, `stem`_1 and so on, whatever its name, so
    that a saved model finds them in another file. Other arrays go by their own names."""
    arrays = {name: _squeezed(values) for name, values in _load(path).items() if values.ndim}
    lengths = {len(values) for values in arrays.values()}
    if len(lengths) != 1 or 0 in lengths:
        shapes = ", ".join(f"{name} {values.shape}" for name, values in arrays.items()) or "nothing"
        raise InputError(
            f'The arrays in "{path.name}" must all have one row for each case. It holds {shapes}.'
        )
    key = _id_key(path, arrays, subject)
    ids = None if key is None else pd.Series(_decoded(arrays.pop(key)))
    wide = [name for name, values in arrays.items() if values.ndim > 1]
    frames, matrices = [], {}
    for name, values in arrays.items():
        if values.ndim > 2 or values.dtype.kind not in ("biuf" if name in wide else "biufSU"):
            raise InputError(
                f'"{path.name}" holds an array of {values.dtype.name} with shape {values.shape}. '
                "An embedding is a matrix of real numbers, with one row for each case."
            )
        if name in wide:
            own = stem if len(wide) == 1 else name
            matrices[own] = [f"{own}_{at}" for at in range(values.shape[1])]
            frames.append(pd.DataFrame(values.astype(float), columns=matrices[own]))
        else:
            frames.append(pd.DataFrame({name: _decoded(values)}))
    if not frames:
        raise InputError(f'"{path.name}" holds nothing but ids.')
    return ArrayFile(pd.concat(frames, axis=1), ids, matrices)


def _load(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if not isinstance(loaded, np.ndarray):
                return {name: np.asarray(loaded[name]) for name in loaded.files}
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "Object arrays" in str(error):
            raise InputError(
                f'"{path.name}" holds Python objects, and opening those can run any code. Save '
                f"plain arrays, with ids as text: {_SAVE}."
            ) from None
        raise InputError(
            f'"{path.name}" is no whole file of NumPy arrays. Save it again.'
        ) from None
    return {name: loaded[name] for name in loaded.dtype.names or ()} or {path.stem: loaded}


def _id_key(path: Path, arrays: dict[str, NDArray[Any]], subject: str | None) -> str | None:
    """The array named as the subject or as ids are, or else the only one of text."""
    flat = [name for name, values in arrays.items() if values.ndim == 1]
    if len(arrays) == 1 or not flat:
        return None
    for found in (
        [name for name in flat if subject and column_key(name) == column_key(subject)],
        [name for name in flat if column_key(name).removesuffix("s") in _ID_NAMES],
        [name for name in flat if arrays[name].dtype.kind in "SU"],
    ):
        if len(found) == 1:
            return found[0]
    raise InputError(
        f'It is not clear which of {format_names(flat)} in "{path.name}" holds the ids. Name that '
        f'array "{subject or "ids"}".'
    )


def _squeezed(values: NDArray[Any]) -> NDArray[Any]:
    """Without the axes of length 1 that pooling leaves, as in (rows, 512, 1, 1)."""
    return values.squeeze(tuple(at for at in range(1, values.ndim) if values.shape[at] == 1))


def _decoded(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "S":
        return np.char.decode(values, errors="replace")
    return values.astype(float if values.dtype.kind == "f" else values.dtype.newbyteorder("="))
