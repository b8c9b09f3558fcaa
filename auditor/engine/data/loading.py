"""Chooses a loader for each input, and makes one table of several files."""

import hashlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd

from auditor.api import (
    Context,
    FileDigest,
    InputError,
    Loader,
    ModelState,
    Notation,
    Source,
    Table,
    column_key,
    format_names,
)
from auditor.engine.data.joining import joined
from auditor.engine.data.spellings import as_text
from auditor.engine.plugins.registry import Registry, configure
from auditor.engine.study import Study

_CELLS_AT_ONCE = 2**22


def load(
    study: Study,
    registry: Registry,
    context: Context,
    *,
    preview: bool = False,
    preparation: ModelState | None = None,
) -> Table:
    """`preparation` is that of the training rows, where the rows are new to a saved model."""
    source = study.data.model_copy(update={"join": ()})
    if not source.files:
        raise InputError("The study names no data file.")
    _check_files(study.data)
    if source.atlas and not source.has_images:
        raise InputError("An atlas summarises scans. Name them with --images or --image-column.")

    def read(part: Source) -> Table:
        loader = configure(loader_for(part, registry), study.settings)
        if preparation is not None:
            return loader.load_prepared(part, study.roles, context, preparation)
        return (loader.preview if preview else loader.load)(part, study.roles, context)

    if source.has_images or len(source.files) == 1:
        table = read(source)
    else:
        parts = [source.model_copy(update={"files": (path,)}) for path in source.files]
        table = _stacked(source.files, [read(part) for part in parts], context)
    return with_joins(table, study, registry, context, preview=preview)


def with_joins(
    table: Table, study: Study, registry: Registry, context: Context, *, preview: bool = False
) -> Table:
    """With the columns of the files that the study joins to its rows."""

    def read(path: Path) -> Table:
        part = one_table(study.data, path)
        return configure(loader_for(part, registry), study.settings).load(
            part, study.roles, context
        )

    _check_files(study.data)
    return joined(table, study.data, study.roles, read, preview)


def one_table(source: Source, path: Path) -> Source:
    """One of the source's files, with nothing joined to it."""
    plain = {"files": (path,), "join": (), "images": None, "image_column": None, "atlas": None}
    return source.model_copy(update=plain)


def _check_files(source: Source) -> None:
    for path in (*source.files, *source.join):
        if not path.is_file():
            problem = "is a folder: name a table" if path.is_dir() else "does not exist"
            raise InputError(f'"{path}" {problem}.')


def from_frame(frame: pd.DataFrame) -> Table:
    """A table that a Python program holds in memory. The named levels of its index are columns."""
    index = [name for name in frame.index.names if name is not None and name not in frame.columns]
    cells = frame.reset_index(drop=True).set_axis([str(name) for name in frame.columns], axis=1)
    for name in index:
        cells[str(name)] = frame.index.get_level_values(frame.index.names.index(name))
    if repeated := list(cells.columns[cells.columns.duplicated()].unique()):
        raise InputError(f"More than one column is named {format_names(repeated)}. Rename them.")
    if cells.empty:
        raise InputError("The data frame is empty.")
    digest = hashlib.sha256(repr(list(cells.columns)).encode())
    for _, column in cells.items():
        hashable = column.map(str) if column.dtype == object else column
        digest.update(pd.util.hash_pandas_object(hashable, index=False).to_numpy().tobytes())
    size = int(cells.memory_usage().sum())
    files = (FileDigest(name="data frame", sha256=digest.hexdigest(), size=size),)
    return Table(cells, files, index_columns=tuple(map(str, index)))


def with_spellings(table: Table, names: list[str]) -> Table:
    """With each column renamed that is beyond doubt one of `names`, as "Age" is "age"."""
    columns = list(table.cells.columns)
    lacking, spare = set(names) - set(columns), set(columns) - set(names)
    counts = Counter(map(column_key, (*columns, *lacking)))
    wanted = {column_key(name): name for name in lacking}
    keys = {column: column_key(column) for column in columns if column in spare}
    new = {old: wanted[key] for old, key in keys.items() if key in wanted and counts[key] == 2}
    notations = {new.get(name, name): each for name, each in table.notations.items()}
    notes = (*table.notes, *(f'Column "{old}" was taken to be "{new[old]}".' for old in new))
    return replace(table, cells=table.cells.rename(columns=new), notations=notations, notes=notes)


def loader_for(source: Source, registry: Registry) -> type[Loader]:
    loaders = registry.all(Loader)
    for loader in loaders:
        if loader.accepts(source):
            return loader
    suffixes = ", ".join(suffix for loader in loaders for suffix in loader.suffixes)
    raise InputError(f'No loader reads "{source.files[0].name}". Known endings: {suffixes}.')


def _stacked(paths: tuple[Path, ...], tables: list[Table], context: Context) -> Table:
    names = environment_names(paths)
    columns: list[str] = []
    for at, table in enumerate(tables):
        tables[at] = with_spellings(table, columns)
        columns = list(dict.fromkeys([*columns, *tables[at].cells.columns]))
    shared = [name for name in columns if all(name in table.cells for table in tables)]
    if not shared:
        raise InputError(
            f"The files {format_names(names)} have no column name in common. "
            "Each needs a header row, with the same names."
        )
    file_column = "file"
    while file_column in columns:
        file_column += "_"
    notes, frames, start = [], [], 0
    dropped: Counter[str] = Counter()
    for name, table in zip(names, tables, strict=True):
        notes += [f"{name}: {note}" for note in table.notes]
        if absent := [column for column in columns if column not in table.cells]:
            notes.append(f'"{name}" has no column {format_names(absent)}: missing in its rows.')
        frames.append(table.cells.assign(**{file_column: name}).set_axis(table.cells.index + start))
        start += len(table.cells) + sum(table.dropped.values())
        dropped.update(table.dropped)
    files = tuple(file for table in tables for file in table.files)
    columns.append(file_column)
    # A few columns at a time, since pandas copies them.
    step = max(1, _CELLS_AT_ONCE // start)
    groups = (columns[at : at + step] for at in range(0, len(columns), step))
    stacks = (pd.concat([frame.filter(group) for frame in frames])[group] for group in groups)
    cells = pd.concat(map(context.spill, stacks), axis=1)
    for column in {name for frame in frames for name in frame.select_dtypes("category")}:
        cells[column] = _joined_category(cells[column], frames)
    notations = {
        column: _shared_notation([t.notations[column] for t in tables if column in t.notations])
        for column in columns[:-1]
    }
    return Table(
        cells,
        files,
        tuple(notes),
        dict(dropped),
        file_column,
        preparation=tables[0].preparation,
        notations=notations,
        settings=tables[0].settings,
        unranked=tuple(name for table in tables for name in table.unranked),
    )


def _joined_category(cells: pd.Series, frames: list[pd.DataFrame]) -> pd.Categorical:
    """What one file declares to be a category is one, though pandas forgets that on joining."""
    kinds = [frame.dtypes.get(cells.name) for frame in frames]
    declared = [kind for kind in kinds if isinstance(kind, pd.CategoricalDtype)]
    texts = as_text(cells).to_pandas()
    levels = [as_text(pd.Series(kind.categories)).to_pandas() for kind in declared]
    in_order = pd.concat([*levels, texts]).dropna().unique()
    return pd.Categorical(texts, in_order, ordered=all(kind.ordered for kind in declared))


def _shared_notation(notations: list[Notation]) -> Notation:
    """Of one column in several files. A sign that they use in two ways has no one meaning."""
    decimals = {each.decimal for each in notations} - {None}
    thousands = {each.thousands for each in notations} - {None}
    signs = {
        "decimal": min(decimals - thousands, default=None, key=str),
        "thousands": min(thousands - decimals, default=None, key=str),
    }
    return notations[0].model_copy(update=signs) if notations else Notation()


def environment_names(paths: tuple[Path, ...]) -> list[str]:
    """Each file's stem, with its folder in front if the stems alone repeat."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    in_folders = [f"{p.absolute().parent.name}/{s}" for p, s in zip(paths, stems, strict=True)]
    for names in (stems, in_folders):
        if len(set(names)) == len(names):
            return names
    raise InputError(
        f"Two of the files {format_names(path.name for path in paths)} have the same name. "
        "Give each file once, under a name of its own."
    )
