"""Finds each row's image, by subject id or from a column of paths."""

from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import InputError, Matching, Source, Table, format_names
from auditor_plugins.loaders.nifti.matching import fitting, list_images, match_subjects
from auditor_plugins.loaders.nifti.names import session_of
from auditor_plugins.loaders.nifti.sessions import (
    NO_SESSIONS,
    ask_for_session,
    choose_images,
    session_column,
)
from auditor_plugins.loaders.nifti.settings import NiftiSettings


def find_images(
    table: Table, source: Source, subject: str | None, settings: NiftiSettings, notes: list[str]
) -> tuple[list[Path | None], Matching]:
    """A file or None for each row, and the same pairing as the window shows it."""
    spare: list[Path] = []
    if source.image_column is not None:
        labels = _texts(table, source.image_column)
        paths = _listed_paths(labels, table, source)
        if not any(paths):
            raise InputError(
                f'No path in column "{source.image_column}" leads to a file. They are read from '
                f'"{source.images or source.files[0].parent}", and one is "{max(labels)}".'
            )
        if subject in table.cells:
            labels = _texts(table, str(subject))
    elif subject is None or source.images is None:
        raise InputError(
            "Images are matched to rows by subject id. Name the column of ids (--subject), or a "
            "column of paths (--image-column)."
        )
    else:
        labels, paths, spare = _from_folder(table, source.images, subject, settings, notes)
    if shared := int((pd.Series(paths).dropna().duplicated(keep=False)).sum()):
        advice = "" if subject else " Tag the subject, so that no split parts them."
        notes.append(f"Rows that share an image with another row: {shared:,}.{advice}")
    pairs = list(zip(labels, paths, table.cells.index, strict=True))
    return paths, Matching(
        matched=tuple((label, path) for label, path, _ in pairs if path),
        rows_without_file=tuple(
            label or f"row {row + 1}" for label, path, row in pairs if not path
        ),
        files_without_row=tuple(spare),
    )


def _from_folder(
    table: Table, folder: Path, subject: str, settings: NiftiSettings, notes: list[str]
) -> tuple[list[str], list[Path | None], list[Path]]:
    """Each row's label and file, and the files that are no row's."""
    labels, everything = _texts(table, subject), list_images(folder, settings.pattern)
    files = fitting(settings.pattern, everything, folder) if settings.pattern else everything
    matched = match_subjects(sorted(set(labels) - {""}), files, folder, notes)
    if not matched:
        raise InputError(
            f'No id in column "{subject}" (such as "{max(labels)}") is found in the name of '
            f'an image (such as "{files[0].relative_to(folder)}"). Tag the column that '
            "the files are named by, or give each row's file in a column (--image-column)."
        )
    on_disk = {session_of(path.relative_to(folder)) or "" for path in everything} - {""}
    column = None if settings.session == NO_SESSIONS else settings.session
    if on_disk and settings.session is None:
        others = {name: _texts(table, name) for name in table.cells.columns if name != subject}
        column = session_column(others)
        # An id such as sub-1_ses-2 has settled the session already.
        has_choice = len(on_disk) > 1 and not session_of(Path(max(labels)))
        if column is None and (has_choice or len(set(labels)) < len(labels)):
            ask_for_session(labels, others, on_disk)
    sessions = _texts(table, column) if column and on_disk else None
    paths = choose_images(labels, sessions, matched, folder)
    if sessions is not None:
        if not any(paths):
            raise InputError(
                f'No row has an image of its session: column "{column}" holds '
                f"{format_names(sorted(set(sessions)), most=4)}, and the images are named as "
                f'"{files[0].relative_to(folder)}" is. Spell the sessions as the files do, or give '
                "each row's file in a column (--image-column)."
            )
        notes.append(f'Rows were matched to images by subject and by session ("{column}").')
        labels = [f"{id} {at}".strip() for id, at in zip(labels, sessions, strict=True)]
    if spare := sorted(set(files).difference(paths)):
        notes.append(f"Image files that match no row, and were not used: {len(spare):,}.")
    return labels, paths, spare


def _texts(table: Table, column: str) -> list[str]:
    if column not in table.cells:
        raise InputError(
            f'There is no column "{column}". The columns are '
            f"{format_names(table.cells.columns, most=20)}."
        )
    return [_text(cell) for cell in table.cells[column].tolist()]


def _text(cell: object) -> str:
    if cell is None or cell is pd.NA or (isinstance(cell, float) and np.isnan(cell)):
        return ""
    # A whole-number id gains ".0" when pandas saves a column that has gaps.
    text = str(cell).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def _listed_paths(texts: list[str], table: Table, source: Source) -> list[Path | None]:
    """Paths start from the image folder if one is named, or else from the row's own table."""
    origins = np.zeros(len(texts), dtype=int)
    if table.file_column:
        origins = pd.factorize(table.cells[table.file_column])[0]
    paths = [
        (source.images or source.files[origin].parent) / text.replace("\\", "/")
        for text, origin in zip(texts, origins, strict=True)
    ]
    return [path if _is_there(path) else None for path in paths]


def _is_there(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # Such as free text that is too long to be a name.
        return False
