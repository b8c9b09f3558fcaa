"""Chooses each row's image among its subject's, by session."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from auditor.api import InputError, Option, format_names
from auditor_plugins.loaders.nifti.names import SESSION, session_label, session_of

NO_SESSIONS = "none"
_SESSION_COLUMN = re.compile(r"(ses|session)[ _.-]?(id|label|name|no|nr|number)?", re.IGNORECASE)
_ABOUT_VISITS = re.compile("ses|vis|time|wave|event|follow|month|year|week", re.IGNORECASE)
_NIFTI = re.compile(r"\.(nii|hdr|img)(\.gz)?$", re.IGNORECASE)


def session_column(columns: Mapping[str, list[str]]) -> str | None:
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


def ask_for_session(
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


def choose_images(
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
    """The pattern that it offers names no subject and no session, so it suits every row."""
    names = [path.relative_to(folder).as_posix() for path in paths]
    problem = f'Subject "{subject}" has {len(paths)} images: {format_names(names, most=4)}.'
    if rows_repeat:
        return InputError(
            f"{problem} Subjects have several rows too, so give each row's file in a column "
            "(--image-column). A name in nifti.pattern would give all those rows the same image."
        )
    shared = os.path.commonprefix(names)  # noqa: RUF071
    example = names[0][max(shared.rfind(sign) for sign in "_/") + 1 :]
    example = re.sub(rf"sub-[^_/.]+|(?<![^\W_]){re.escape(subject)}(?![^\W_])", "*", example)
    example = SESSION.sub("*", example)
    return InputError(
        f"{problem} Choose one by name, such as --set 'nifti.pattern=*{example.lstrip('*')}', or "
        "give each row's file in a column (--image-column)."
    )
