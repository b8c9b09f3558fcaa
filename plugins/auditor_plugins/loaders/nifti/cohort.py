"""Finds each row's image, by subject id and session, or from a column of paths."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import InputError, Matching, Option, Source, Table, format_names
from auditor_plugins.loaders.nifti.matching import fitting, list_images, match_subjects
from auditor_plugins.loaders.nifti.names import SESSION, session_label, session_of
from auditor_plugins.loaders.nifti.settings import NiftiSettings

NO_SESSIONS = "none"
_SESSION_COLUMN = re.compile(r"(ses|session)[ _.-]?(id|label|name|no|nr|number)?", re.IGNORECASE)
_ABOUT_VISITS = re.compile("ses|vis|time|wave|event|follow|month|year|week", re.IGNORECASE)
_NIFTI = re.compile(r"\.(nii|hdr|img)(\.gz)?$", re.IGNORECASE)


def channel_names(source: Source, settings: NiftiSettings) -> tuple[str, ...]:
    """The columns of paths, or else the patterns, that give each row its files."""
    return tuple(dict.fromkeys(filter(None, (source.image_column, *settings.channels))))


def find_images(
    table: Table, source: Source, subject: str | None, settings: NiftiSettings, notes: list[str]
) -> tuple[list[tuple[Path, ...] | None], Matching]:
    """Each row's file for each channel, or None, and the same pairing as the window shows it."""
    names = channel_names(source, settings) or (None,)
    found = [_find_channel(table, source, subject, name, settings, notes) for name in names]
    by_row = list(zip(*(paths for _, paths, _ in found), strict=True))
    files = [tuple(filter(None, paths)) if all(paths) else None for paths in by_row]
    if twice := next((paths for paths in files if paths and len(set(paths)) < len(paths)), None):
        raise InputError(
            f"The channels {format_names(map(str, names))} give a row the same file more than once "
            f"({format_names(path.name for path in twice)}). Each must pick one modality.",
            Option("nifti.channels"),
        )
    if partial := sum(any(paths) and not all(paths) for paths in by_row):
        notes.append(f"Rows that lack one of the channels, and so have no image: {partial:,}.")
    if spare := sorted(path for _, _, unused in found for path in unused):
        rows = "row that the filters keep" if table.filters else "row"
        notes.append(f"Image files that match no {rows}, and were not used: {len(spare):,}.")
    if shared := int((pd.Series(files).dropna().duplicated(keep=False)).sum()):
        advice = "" if subject else " Tag the subject, so that no split parts them."
        notes.append(f"Rows that share an image with another row: {shared:,}.{advice}")
    pairs = list(zip(found[0][0], files, table.cells.index, strict=True))
    return files, Matching(
        matched=tuple((label, path) for label, paths, _ in pairs for path in paths or ()),
        rows_without_file=tuple(
            label or f"row {row + 1}" for label, paths, row in pairs if not paths
        ),
        files_without_row=tuple(spare),
    )


def _find_channel(
    table: Table,
    source: Source,
    subject: str | None,
    channel: str | None,
    settings: NiftiSettings,
    notes: list[str],
) -> tuple[list[str], list[Path | None], list[Path]]:
    """Each row's label and file, and the files that are no row's."""
    if source.image_column is not None:
        labels = column_texts(table, str(channel))
        paths = _listed_paths(labels, table, source)
        if not any(paths):
            raise InputError(
                f'No path in column "{channel}" leads to a file. They are read from '
                f'"{source.images or source.files[0].parent}", and one is "{max(labels)}".'
            )
        return column_texts(table, str(subject)) if subject in table.cells else labels, paths, []
    if subject is None or source.images is None:
        raise InputError(
            "Images are matched to rows by subject id. Name a column of paths (--image-column), "
            "or else the column of ids.",
            Option("subject"),
        )
    return _from_folder(table, source.images, subject, channel, settings, notes)


def _from_folder(
    table: Table,
    folder: Path,
    subject: str,
    channel: str | None,
    settings: NiftiSettings,
    notes: list[str],
) -> tuple[list[str], list[Path | None], list[Path]]:
    patterns = list(filter(None, (settings.pattern, channel)))
    labels = column_texts(table, subject)
    files = everything = list_images(folder, " ".join(patterns))
    for pattern in patterns:
        files = fitting(pattern, files, folder)
    matched = match_subjects(sorted(set(labels) - {""}), files, folder, notes)
    if not matched:
        raise InputError(
            f'No id in column "{subject}" (such as "{max(labels)}") is found in the name of '
            f'an image (such as "{files[0].relative_to(folder)}"). Give each row\'s file in a '
            "column (--image-column), or tag the column that the files are named by.",
            Option("subject"),
        )
    on_disk = {session_of(path.relative_to(folder)) or "" for path in everything} - {""}
    column = None if settings.session == NO_SESSIONS else settings.session
    if on_disk and settings.session is None:
        others = {
            name: column_texts(table, name) for name in table.cells.columns if name != subject
        }
        column = _session_column(others)
        # An id such as sub-1_ses-2 has settled the session already.
        has_choice = len(on_disk) > 1 and not session_of(Path(max(labels)))
        if column is None and (has_choice or len(set(labels)) < len(labels)):
            _ask_for_session(labels, others, on_disk)
    sessions = column_texts(table, column) if column and on_disk else None
    paths = _choose_images(labels, sessions, matched, folder)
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
    return labels, paths, list(set(files).difference(paths))


def column_texts(table: Table, column: str) -> list[str]:
    if column not in table.cells:
        raise InputError(
            f'There is no column "{column}". The columns are '
            f"{format_names(table.cells.columns, most=20)}."
        )
    texts = table.cells[column].astype("string").fillna("").str.strip()
    # A whole-number id gains ".0" when pandas saves a column that has gaps.
    return list(texts.str.replace(r"^(\d+)\.0$", r"\1", regex=True))


def _listed_paths(texts: list[str], table: Table, source: Source) -> list[Path | None]:
    """Paths start from the image folder if one is named, or else from the row's own table."""
    origins = np.zeros(len(texts), dtype=int)
    if table.file_column:
        origins = pd.factorize(table.cells[table.file_column])[0]
    paths = [
        (source.images or source.files[origin].parent) / text.replace("\\", "/")
        for text, origin in zip(texts, origins, strict=True)
    ]
    # Unlike Path.is_file, this takes free text that is too long to be a name.
    return [path if os.path.isfile(path) else None for path in paths]  # noqa: PTH113


def _session_column(columns: Mapping[str, list[str]]) -> str | None:
    """The column that plainly holds sessions: by its name, or as its cells are like "ses-1"."""
    labelled = [
        name
        for name, cells in columns.items()
        if 2 * sum(bool(SESSION.fullmatch(cell)) for cell in cells) > len(cells)
    ]
    named = [name for name in columns if _SESSION_COLUMN.fullmatch(name)]
    found = [name for name in named if name in labelled] or labelled or named
    if len({tuple(map(session_label, columns[name])) for name in found}) > 1:
        raise InputError(
            "More than one column could give each row's session.",
            Option("nifti.session", tuple(found)),
        )
    return found[0] if found else None


def _ask_for_session(
    subjects: list[str], columns: Mapping[str, list[str]], sessions: set[str]
) -> None:
    """Raises if a column may hold the images' sessions. Visit 1 need not be session 1."""
    known = {label.lstrip("0") for label in sessions}
    candidates = []
    for name, cells in columns.items():
        fitting = sum(bool(cell) and session_label(cell).lstrip("0") in known for cell in cells)
        tells_apart = len(set(zip(subjects, cells, strict=True))) == len(cells) > len(set(subjects))
        if fitting and (_ABOUT_VISITS.search(name) or (tells_apart and 2 * fitting >= len(cells))):
            candidates.append(name)
    if candidates:
        raise InputError(
            f"The images belong to sessions ({format_names(sorted(sessions), most=4)}), and the "
            f"column {format_names(candidates)} may say which is each row's. Choose that column, "
            f'or "{NO_SESSIONS}" if all of a subject\'s rows are to have the same image.',
            Option("nifti.session", (*candidates, NO_SESSIONS)),
        )


def _choose_images(
    subjects: list[str], sessions: list[str] | None, files: dict[str, list[Path]], folder: Path
) -> list[Path | None]:
    """For each row, the one file of its subject and, given `sessions`, of its session."""
    visits = [each for each in zip(subjects, sessions or subjects, strict=True) if each[0] in files]
    rows_repeat = len(set(visits)) < len(visits)
    chosen: list[Path | None] = []
    for row, subject in enumerate(subjects):
        own = {path: session_of(path.relative_to(folder)) for path in files.get(subject, ())}
        paths = list(own)
        if sessions is not None and any(own.values()):
            paths = _of_session(session_label(sessions[row]), own)
        # Other formats beside a NIfTI file are usually copies of it, or drawn on it.
        paths = [path for path in paths if _NIFTI.search(path.name)] or paths
        if len(found := {own[path] or "" for path in paths} - {""}) > 1:
            raise _several_sessions(subject, found, rows_repeat)
        if len(paths) > 1:
            raise _several_images(subject, paths, folder, rows_repeat)
        chosen.append(paths[0] if paths else None)
    return chosen


def _of_session(label: str, files: dict[Path, str | None]) -> list[Path]:
    exact = [path for path, session in files.items() if session == label]
    if exact or not label.isdigit():
        return exact
    return [path for path, s in files.items() if s and s.lstrip("0") == label.lstrip("0")]


def _several_sessions(subject: str, sessions: set[str], rows_repeat: bool) -> InputError:
    message = (
        f'Subject "{subject}" has images of the sessions {format_names(sorted(sessions), most=4)}, '
        'and no column says which is a row\'s. Give that in a column "session_id", or give each '
        "row's file in a column (--image-column)."
    )
    if not rows_repeat:
        message += " If every row describes the same session, name it in nifti.pattern."
    return InputError(message)


def _several_images(subject: str, paths: list[Path], folder: Path, rows_repeat: bool) -> InputError:
    """The patterns that it offers name no subject and no session, so they suit every row."""
    names = [path.relative_to(folder).as_posix() for path in paths]
    problem = f'Subject "{subject}" has {len(paths)} images: {format_names(names, most=4)}.'
    if rows_repeat:
        return InputError(
            f"{problem} Subjects have several rows too, so give each row's file in a column "
            "(--image-column). A name in nifti.pattern would give all those rows the same image."
        )
    shared = os.path.commonprefix(names)  # noqa: RUF071
    start = max(shared.rfind(sign) for sign in "_/") + 1
    own_id = rf"sub-[^_/.]+|(?<![^\W_]){re.escape(subject)}(?![^\W_])"
    endings = (SESSION.sub("*", re.sub(own_id, "*", name[start:])) for name in names[:4])
    return InputError(
        f"{problem} Give each row's file in a column (--image-column), or choose one by name.",
        Option("nifti.pattern", tuple(dict.fromkeys(f"*{each.lstrip('*')}" for each in endings))),
    )
