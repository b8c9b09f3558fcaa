"""Adds the columns of other files to a table, matching their rows by the subject."""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import (
    FileDigest,
    InputError,
    Ints,
    NewRows,
    Option,
    Roles,
    Source,
    Table,
    column_key,
    format_count,
    format_names,
)
from auditor.engine.data.array_files import HOW_TO_GIVE_IDS, SUFFIXES, read_arrays
from auditor.engine.data.columns import table_column
from auditor.engine.data.spellings import as_text

_STEM = "emb"
_WIDTHS = "join"
"""The key in `Table.settings` under which a saved model keeps the width of each embedding."""


class _NoSubject(InputError):
    """Nothing is wrong yet while the columns are being tagged."""


def joined(
    table: Table, source: Source, roles: Roles, read: Callable[[Path], Table], preview: bool = False
) -> Table:
    """With the columns of `source.join`. `read` loads one of them that is a table."""
    for path in source.join:
        try:
            if path.suffix.lower() in SUFFIXES:
                table = _with_arrays(table, path, source, roles.subject)
            else:
                table = _with_table(table, path, read(path), roles)
        except _NoSubject as error:
            if not preview:
                raise
            table = replace(table, notes=(error.message, *table.notes))
    return table


def _with_arrays(table: Table, path: Path, source: Source, subject: str | None) -> Table:
    widths = table.settings.get(_WIDTHS, {})
    stem = f"{_STEM}{len(widths) + 1}" if widths else _STEM
    file = read_arrays(path, subject, stem)
    widths = widths | {name: len(columns) for name, columns in file.matrices.items()}
    trained = source.settings.get(_WIDTHS, {}) if isinstance(source, NewRows) else {}
    for name in (name for name in file.matrices if trained.get(name, widths[name]) != widths[name]):
        raise InputError(
            f'The embedding in "{path.name}" has {widths[name]:,} values, and the model learned '
            f"from one of {trained[name]:,}. Join the same kinds of file, in the same order."
        )
    other, notes = Table(file.columns, (FileDigest.of(path),)), list[str]()
    if file.ids is None:
        positions = _by_position(table, other, path.name, subject, notes)
    else:
        key = _subject_of(table, subject, path.name)
        other = replace(other, cells=other.cells.assign(**{key: file.ids}))
        positions = _by_subject(table, other, path.name, key, notes)
    table = _added(table, other, positions, path.name, subject, notes, needed=True)
    embedding = (name for columns in file.matrices.values() for name in columns)
    settings = table.settings | ({_WIDTHS: widths} if widths else {})
    return replace(table, embedding=(*table.embedding, *embedding), settings=settings)


def _with_table(table: Table, path: Path, other: Table, roles: Roles) -> Table:
    subject = _subject_of(table, roles.subject, path.name)
    spelled = {column_key(name): name for name in table.cells.columns}
    names = {name: spelled.get(column_key(name), name) for name in other.cells.columns}
    names = {old: new for old, new in names.items() if new not in other.cells}
    notations = {names.get(name, name): each for name, each in other.notations.items()}
    other = replace(other, cells=other.cells.rename(columns=names), notations=notations)
    if subject not in other.cells:
        raise InputError(
            f'"{path.name}" has no column "{subject}" to match its rows by. Its columns are '
            f'{format_names(other.cells.columns)}. Name its column of ids "{subject}".'
        )
    notes = [f"{path.name}: {note}" for note in other.notes]
    positions = _by_subject(table, other, path.name, subject, notes)
    own = [name for name in other.cells.columns if name not in table.cells]
    embeds = any(name in own or fnmatch.filter(own, name) for name in roles.embedding)
    return _added(table, other, positions, path.name, subject, notes, needed=embeds)


def _subject_of(table: Table, subject: str | None, file: str) -> str:
    if subject is None or subject not in table.cells:
        lack = f'there is no column "{subject}"' if subject else "no column is tagged as that"
        raise _NoSubject(f'"{file}" is joined by the subject, and {lack}.', Option("subject"))
    return subject


def _by_position(
    table: Table, other: Table, file: str, subject: str | None, notes: list[str]
) -> Ints:
    """A file with no ids must have a row for every row of the table, even one that is left out."""
    rows = len(table.cells) + sum(table.dropped.values())
    if len(other.cells) != rows:
        raise InputError(
            f'"{file}" has {len(other.cells):,} rows and no ids, and the table has {rows:,} rows, '
            f"so they cannot be paired. {HOW_TO_GIVE_IDS}"
        )
    if subject in table.cells and other.cells.shape[1] > 1:
        first, ids = other.cells.iloc[:, 0], _ids(table, str(subject)).dropna()
        if (
            len(ids) > 1
            and first.is_unique
            and pd.to_numeric(ids, errors="coerce").isin(first).all()
        ):
            raise InputError(
                f'The first column of "{file}" seems to hold the ids, and would be taken for a '
                f"feature. {HOW_TO_GIVE_IDS}"
            )
    notes.append(
        f'"{file}" holds no ids, so its {rows:,} rows were taken to be in the order of the '
        "table's. Nothing can confirm that: an .npz file with ids is matched by the subject."
    )
    return table.cells.index.to_numpy()


def _by_subject(table: Table, other: Table, file: str, subject: str, notes: list[str]) -> Ints:
    """For each row of `table`, the position of its row in `other`, or -1."""
    ours, typed = _ids(table, subject), _ids(other, subject)
    theirs = _respelled(typed, ours)
    if not theirs.dropna().isin(ours).any():
        examples = [format_names(each.dropna().unique()[:3]) or "none" for each in (typed, ours)]
        raise InputError(
            f'No id in "{file}" (such as {examples[0]}) is among those of the column "{subject}" '
            f"(such as {examples[1]}). Spell them alike."
        )
    how = f'"{file}" was joined by "{subject}"'
    usable = theirs.notna()
    repeated = usable & theirs.duplicated(keep=False)
    if repeated.any() and theirs.equals(ours):
        notes.append(f"{how}. Ids repeat, in the same order in both, so rows were paired in turn.")
        return np.arange(len(ours))
    if repeated.any():
        cells = other.cells.reset_index(drop=True).assign(**{subject: theirs})
        copies = usable & cells.duplicated()
        if copies.any():
            notes.append(f'Rows of "{file}" that repeat another exactly: {copies.sum():,}.')
        usable &= ~copies
    # Where an id does not settle the row, a column that both have may do so, such as the visit.
    shared = [name for name in other.cells.columns if name in table.cells and name != subject]
    for more in ([], *([name] for name in shared), shared):
        keys = pd.MultiIndex.from_arrays([theirs, *(_plain(other.cells[n]) for n in more)])
        if keys[usable].is_unique:
            break
    else:
        twice = theirs[usable][keys[usable].duplicated()].unique()
        raise InputError(
            f'"{file}" has several different rows for {format_count(len(twice), "id")}, such as '
            f'"{twice[0]}". Keep one row for each, or give both files a column of the same name '
            "that tells those rows apart, such as the visit."
        )
    wanted = pd.MultiIndex.from_arrays([ours, *(_plain(table.cells[n]) for n in more)])
    positions = np.append(np.flatnonzero(usable), -1)[keys[usable].get_indexer(wanted)]
    if (positions < 0).all():
        raise InputError(f'No row of "{file}" has the {format_names([subject, *more])} of a row.')

    found = positions[positions >= 0]
    counts = {
        "Ids matched in spite of leading zeros, case or a prefix": (theirs != typed)[found].sum(),
        "Rows that share its row with another": pd.Series(found).duplicated(keep=False).sum(),
        "Its rows that match none here": (usable | theirs.isna()).sum() - len(np.unique(found)),
    }
    also = f" and {format_names(more)}" if more else ""
    notes.append(" ".join([f"{how}{also}.", *(f"{k}: {n:,}." for k, n in counts.items() if n)]))
    return np.asarray(positions)


def _added(
    table: Table,
    other: Table,
    positions: Ints,
    file: str,
    subject: str | None,
    notes: list[str],
    *,
    needed: bool,
) -> Table:
    """A row with no match is left out if the file's values are `needed`, and is otherwise blank."""
    cells = other.cells.reset_index(drop=True).reindex(positions).set_axis(table.cells.index)
    shared = [name for name in cells.columns if name in table.cells and name != subject]
    for name in shared:
        ours, theirs = _plain(table.cells[name]), _plain(cells[name])
        if differing := int(((ours != theirs) & (theirs != "")).sum()):
            raise InputError(
                f'Both the table and "{file}" have a column "{name}", and they differ in '
                f"{format_count(differing, 'row')}. Rename or remove one of the two."
            )
    if shared:
        notes.append(f'"{file}" repeats the table\'s {format_names(shared)}, with the same values.')
    own = [name for name in cells.columns if name not in table.cells]
    table = replace(
        table,
        cells=pd.concat([table.cells, cells[own]], axis=1),
        files=(*table.files, *other.files),
        notations=table.notations | {n: other.notations[n] for n in own if n in other.notations},
        unranked=(*table.unranked, *(name for name in other.unranked if name in own)),
    )
    found = positions >= 0
    if lost := int((~found).sum()):
        fate = "are left out" if needed else "are blank in its columns"
        notes.append(f'Rows with no match in "{file}" {fate}: {lost:,} of {len(found):,}.')
    if lost and needed:
        arrays = table.arrays and table.arrays.take(found)
        dropped = table.dropped | {f"no row in {file}": lost}
        table = replace(table, cells=table.cells[found], arrays=arrays, dropped=dropped)
    return replace(table, notes=(*table.notes, *notes))


def _ids(table: Table, subject: str) -> pd.Series:
    ids = table_column(table, subject, ids=True).values
    return ids.astype("string").reset_index(drop=True)


def _respelled(theirs: pd.Series, ours: pd.Series) -> pd.Series:
    """Each id as `ours` spell it: "7" as "sub-007", unless either side has two that are alike."""

    def by_key(ids: pd.Series) -> dict[str, str]:
        keys = {id: _loosely(id) for id in ids.dropna().unique()}
        counts = Counter(keys.values())
        return {key: id for id, key in keys.items() if counts[key] == 1}

    known = by_key(ours)
    spelling = {id: known[key] for key, id in by_key(theirs).items() if key in known}
    return theirs.map(spelling).astype("string").fillna(theirs)


def _loosely(id: str) -> str:
    bare = re.sub(r"^sub[-_]|(?<=\d)\.0$", "", id.casefold())
    return re.sub(r"(?<![\d.])0+(?=\d)", "", bare)


def _plain(cells: pd.Series) -> pd.Series:
    """Text that is the same for "1", "01" and "1.0", and for "F" and "f". A blank is empty."""
    texts = pd.Series(as_text(cells).to_pandas(), dtype="string").fillna("").str.casefold()
    numbers = pd.to_numeric(texts, errors="coerce").astype(float)
    rounded = numbers.map(lambda n: f"{n:.6g}" if n % 1 else f"{n:.0f}").astype("string")
    return texts.where(numbers.isna(), rounded)
