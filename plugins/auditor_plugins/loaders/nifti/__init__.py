"""The loader `nifti`."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from auditor.api import (
    Context,
    FileDigest,
    InputError,
    Loader,
    Mask,
    ModelState,
    Roles,
    RowArrays,
    ScanFile,
    Source,
    Table,
    hookimpl,
)
from auditor_plugins.loaders.nifti.cache import Entry
from auditor_plugins.loaders.nifti.cohort import NO_SESSIONS, find_images
from auditor_plugins.loaders.nifti.names import Kind, common_kind
from auditor_plugins.loaders.nifti.settings import NiftiSettings

# These say how to find and open files, which may differ for new rows. The others make the arrays.
_ABOUT_FILES = {"pattern", "session", "mixed", "volume", "transform"}


class NiftiLoader(Loader):
    """Pairs a table's rows with NIfTI, MGH or NRRD images, and puts the images on one grid."""

    id = "nifti"
    title = "NIfTI cohort"
    settings: NiftiSettings

    @classmethod
    def accepts(cls, source: Source) -> bool:
        return source.has_images

    @classmethod
    def parts(cls, path: Path) -> tuple[Path, ...]:
        return tuple(f for f in ScanFile.stored_in(path) if f != path and f.parent == path.parent)

    def preview(self, source: Source, roles: Roles, context: Context) -> Table:
        """A problem with the matching is a note here, so that the columns can still be tagged."""
        table = context.read_table(source)
        try:
            return _match(table, source, roles, self.settings, {})[0]
        except InputError as error:
            return replace(table, notes=(error.message, *table.notes))

    def load(self, source: Source, roles: Roles, context: Context) -> Table:
        mask = source.files[0].parent / self.settings.mask if self.settings.mask else None
        table = _load(context.read_table(source), source, roles, context, self.settings, mask, {})
        if mask is None:
            return table
        if self.settings.grid:
            context.note("The mask is the file beside this table. It must be that of training.")
        return replace(table, files=(*table.files, *map(FileDigest.of, ScanFile.stored_in(mask))))

    def load_prepared(
        self, source: Source, roles: Roles, context: Context, preparation: ModelState
    ) -> Table:
        table, saved = context.read_table(source), dict(preparation.description["settings"])
        if saved["session"] not in (NO_SESSIONS, *table.cells):
            saved["session"] = None
        asked = self.settings.model_dump(exclude_unset=True)
        free = {name: asked.pop(name) for name in (*_ABOUT_FILES, "cache_gb") if name in asked}
        settings = NiftiSettings(**saved | free)
        if unused := [f"nifti.{name}" for name in asked if asked[name] != getattr(settings, name)]:
            context.note(
                f"Images are prepared as they were for training, whatever {', '.join(unused)} says."
            )
        mask = preparation.tensors.get("mask")
        inside = None if mask is None else mask.astype(bool)
        kind = preparation.description["kind"]
        return _load(table, source, roles, context, settings, inside, kind)


def _match(
    table: Table, source: Source, roles: Roles, settings: NiftiSettings, trained_on: Kind
) -> tuple[Table, list[Path], Kind]:
    """The rows that have an image, their files, and what kind of image those are."""
    notes = list(table.notes)
    paths, matching = find_images(table, source, roles.subject, settings, notes)
    files = [path for path in paths if path is not None]
    try:
        kind = common_kind(files, trained_on)
    except InputError:
        if not settings.mixed:
            raise
        kind = {}
        notes.append("The images' names give different modalities or spaces (nifti.mixed).")
    lost = len(matching.rows_without_file)
    matched = replace(
        table,
        cells=table.cells[np.array([path is not None for path in paths])],
        notes=tuple(notes),
        dropped=table.dropped | ({"no image": lost} if lost else {}),
        matching=matching,
    )
    return matched, files, kind


def _load(
    table: Table,
    source: Source,
    roles: Roles,
    context: Context,
    settings: NiftiSettings,
    mask: Path | Mask | None,
    trained_on: Kind,
) -> Table:
    """`mask` is a file, or a saved model's mask on its working grid."""
    table, paths, kind = _match(table, source, roles, settings, trained_on)
    position = {path: at for at, path in enumerate(sorted(set(paths)))}
    key = settings.model_dump_json(exclude={"pattern", "session", "mixed", "cache_gb"})
    if isinstance(mask, np.ndarray):
        key += hashlib.sha256(mask.tobytes()).hexdigest()
    files = [*position, mask] if isinstance(mask, Path) else position
    entry = Entry(context.cache_folder("images"), files, NiftiLoader.version + key)
    if (stack := entry.read()) is None:
        from auditor_plugins.loaders.nifti.stacking import build_stack

        stack = build_stack(list(position), mask, entry, settings, context)
    index = np.array([position[path] for path in paths])
    arrays = RowArrays(entry.volumes, index, stack.shape[1:], np.array(stack.affine))

    if isinstance(mask, Path):
        from auditor_plugins.loaders.nifti.grid import Grid
        from auditor_plugins.loaders.nifti.stacking import read_mask

        mask = read_mask(mask, Grid(arrays.shape, np.array(stack.affine)), settings)
    settled = settings.model_dump(include=_ABOUT_FILES | {"normalise"}) | {
        "grid": [*arrays.shape, *(number for row in stack.affine[:3] for number in row)],
        "values": "labels" if stack.labels else "intensities",
    }
    tensors = {} if mask is None else {"mask": np.ascontiguousarray(mask, dtype=np.uint8)}
    return replace(
        table,
        files=(*table.files, stack.digest),
        notes=table.notes + stack.notes,
        arrays=arrays,
        preparation=ModelState({"settings": settled, "kind": kind}, tensors),
    )


@hookimpl
def auditor_loaders() -> list[type[Loader]]:
    return [NiftiLoader]
