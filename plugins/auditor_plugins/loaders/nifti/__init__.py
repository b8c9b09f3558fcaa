"""The loader `nifti`."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import (
    Context,
    FileDigest,
    InputError,
    Ints,
    Loader,
    Mask,
    ModelState,
    Regions,
    Roles,
    RowArrays,
    ScanFile,
    Source,
    Table,
    hookimpl,
)
from auditor_plugins.loaders.nifti.cache import Entry
from auditor_plugins.loaders.nifti.cohort import (
    NO_SESSIONS,
    channel_names,
    column_texts,
    find_images,
)
from auditor_plugins.loaders.nifti.faults import Usual
from auditor_plugins.loaders.nifti.names import Kind, common_kind, sidecars
from auditor_plugins.loaders.nifti.records import Plan, Stack, Tensors
from auditor_plugins.loaders.nifti.review import Cohort, review
from auditor_plugins.loaders.nifti.settings import NiftiSettings

# These say how to find and open files, which may differ for new rows.
_ABOUT_FILES = {"pattern", "channels", "session", "mixed", "volume", "transform"}
# These change no voxel of the stack, and a saved model does not keep them.
_ABOUT_THIS_RUN = {"bad_scans", "keep", "leave_out", "cache_gb"}
_CACHE_FORMAT = "2"

Files = list[tuple[Path, ...]]


@dataclass(frozen=True)
class _Trained:
    """What a saved model keeps of its training scans. An early model has no plan."""

    kinds: list[Kind] = field(default_factory=list)
    plan: tuple[Plan, Tensors] | None = None
    usual: list[Usual] | None = None
    regions: Regions | None = None


class NiftiLoader(Loader):
    """Pairs a table's rows with NIfTI, MGH or NRRD images, checks them, and puts them on one grid.
    Raw scans are registered and normalised."""

    id = "nifti"
    title = "NIfTI cohort"
    settings: NiftiSettings

    @classmethod
    def accepts(cls, source: Source) -> bool:
        return source.has_images

    @classmethod
    def parts(cls, path: Path) -> tuple[Path, ...]:
        own = (f for f in ScanFile.stored_in(path) if f != path and f.parent == path.parent)
        return (*own, *sidecars(path))

    def preview(self, source: Source, roles: Roles, context: Context) -> Table:
        """A problem with the matching is a note here, so that the columns can still be tagged."""
        table = context.read_table(source)
        try:
            return _match(table, source, roles, self.settings, [])[0]
        except InputError as error:
            return replace(table, notes=(error.message, *table.notes))

    def load(self, source: Source, roles: Roles, context: Context) -> Table:
        settings = self.settings
        mask = source.files[0].parent / settings.mask if settings.mask else None
        table = _load(
            context.read_table(source), source, roles, context, settings, mask, _Trained()
        )
        if mask and settings.grid:
            context.note("The mask is the file beside this table. It must be that of training.")
        images = [Path(each) for each in (mask, settings.template_file, source.atlas) if each]
        others = [part for image in images for part in ScanFile.stored_in(image)]
        others += sidecars(source.atlas) if source.atlas else []
        return replace(table, files=(*table.files, *map(FileDigest.of, others)))

    def load_prepared(
        self, source: Source, roles: Roles, context: Context, preparation: ModelState
    ) -> Table:
        kept = preparation.description
        table, saved = context.read_table(source), dict(kept["settings"])
        if saved["session"] not in (NO_SESSIONS, *table.cells):
            saved["session"] = None
        asked = self.settings.model_dump(exclude_unset=True)
        free = {name: asked.pop(name) for name in _ABOUT_FILES | _ABOUT_THIS_RUN if name in asked}
        settings = NiftiSettings(**saved | free)
        if unused := [f"nifti.{name}" for name in asked if asked[name] != getattr(settings, name)]:
            context.note(
                f"Images are prepared as they were for training, whatever {', '.join(unused)} says."
            )
        trained = _Trained([kept["kind"], *kept.get("other_kinds", ())], usual=kept.get("usual"))
        if "plan" in kept:
            trained = replace(trained, plan=(Plan(**kept["plan"]), preparation.tensors))
        if "atlas" in kept.get("parts", ()):
            from auditor_plugins.loaders.nifti.atlas import restore_regions

            trained = replace(trained, regions=restore_regions(preparation.part("atlas")))
        mask = preparation.tensors.get("mask")
        inside = None if mask is None else mask.astype(bool)
        source = source.model_copy(update={"atlas": None})
        return _load(table, source, roles, context, settings, inside, trained)


def _match(
    table: Table, source: Source, roles: Roles, settings: NiftiSettings, trained_on: list[Kind]
) -> tuple[Table, Files, list[Kind]]:
    """The rows that have an image, their files, and what kind of image each channel is."""
    notes = list(table.notes)
    found, matching = find_images(table, source, roles.subject, settings, notes)
    if not (files := [paths for paths in found if paths]):
        raise InputError("No row has an image for every one of nifti.channels.")
    kinds = []
    for at, paths in enumerate(zip(*files, strict=True)):
        try:
            kinds.append(common_kind(paths, trained_on[at] if at < len(trained_on) else {}))
        except InputError:
            if not settings.mixed:
                raise
            kinds.append({})
            notes.append("The images' names give different modalities or spaces (nifti.mixed).")
    lost = len(matching.rows_without_file)
    matched = replace(
        table,
        cells=table.cells[np.array([paths is not None for paths in found])],
        notes=tuple(dict.fromkeys(notes)),
        dropped=table.dropped | ({"no image": lost} if lost else {}),
        matching=matching,
    )
    return matched, files, kinds


def _load(
    table: Table,
    source: Source,
    roles: Roles,
    context: Context,
    settings: NiftiSettings,
    mask: Path | Mask | None,
    trained: _Trained,
) -> Table:
    """`mask` is a file, or a saved model's mask on its working grid."""
    table, files, kinds = _match(table, source, roles, settings, trained.kinds)
    position = {paths: at for at, paths in enumerate(sorted(set(files)))}
    volumes, stack, tensors = _stacked(list(position), settings, mask, trained, context)
    plan, names = stack.plan, channel_names(source, settings)
    if len(names) != len(plan.channels):
        names = tuple(f"channel {at + 1}" for at in range(len(plan.channels)))
    arrays = RowArrays(
        volumes,
        np.array([position[paths] for paths in files]),
        stack.shape[1:],
        np.array(plan.affine),
        channels=names if len(names) > 1 else (),
        registered=plan.registration != "none",
    )
    table = replace(
        table, files=(*table.files, stack.digest), notes=table.notes + stack.notes, arrays=arrays
    )
    usual = None
    if plan.reviewed:
        firsts = [paths[0] for paths in position]
        table, usual = _reviewed(table, stack, firsts, roles, settings, trained.usual)
    elif not settings.grid:
        note = "The scans are too few to be checked against one another, or to be registered."
        table = replace(table, notes=(*table.notes, note))

    settled = settings.model_dump(mode="json", include=_ABOUT_FILES | {"space"}) | {
        "grid": [*plan.shape, *(number for row in plan.affine[:3] for number in row)],
        "registration": plan.registration,
        "normalise": plan.channels[0].normalise,
        "values": "labels" if plan.channels[0].labels else "intensities",
    }
    description = {"settings": settled, "kind": kinds[0], "other_kinds": kinds[1:]}
    state = ModelState(
        description | {"plan": plan.model_dump(mode="json"), "usual": usual}, tensors
    )
    if source.atlas or trained.regions:
        table, atlas = _with_regions(table, source, trained.regions, plan, settings, context)
        joined = ModelState.joined(state.description, {"atlas": atlas})
        state = ModelState(joined.description, tensors | joined.tensors)
    return replace(table, preparation=state)


def _stacked(
    files: Files,
    settings: NiftiSettings,
    mask: Path | Mask | None,
    trained: _Trained,
    context: Context,
) -> tuple[Path, Stack, Tensors]:
    """The file of the prepared volumes, from the cache if it is there."""
    unused = _ABOUT_THIS_RUN | {"pattern", "channels", "session", "mixed"}
    key = f"{_CACHE_FORMAT} {context.supplied_model} {settings.model_dump_json(exclude=unused)}"
    arrays = [mask] if isinstance(mask, np.ndarray) else []
    if trained.plan:
        key += trained.plan[0].model_dump_json()
        arrays += [tensor for _, tensor in sorted(trained.plan[1].items())]
    key += "".join(hashlib.sha256(array.tobytes()).hexdigest() for array in arrays)
    read = [path for paths in files for path in paths]
    read += [Path(each) for each in (mask, settings.template_file) if isinstance(each, Path | str)]
    entry = Entry(context.cache_folder("images"), read, f"{len(files)} {key}")
    if (cached := entry.read()) is None:
        from auditor_plugins.loaders.nifti.stacking import build_stack

        cached = build_stack(files, mask, trained.plan, entry, settings, context)
    return entry.volumes, *cached


def _reviewed(
    table: Table,
    stack: Stack,
    paths: list[Path],
    roles: Roles,
    settings: NiftiSettings,
    trained: list[Usual] | None,
) -> tuple[Table, list[Usual]]:
    """Without the rows whose scan cannot be used. New rows all stay, to be marked."""
    assert table.arrays is not None and table.matching is not None

    def codes(column: str | None) -> Ints:
        if column is None or column not in table.cells:
            return np.full(len(table.cells), -1)
        return pd.factorize(pd.Series(column_texts(table, column)).replace("", None))[0]

    labels = {path: label for label, path in table.matching.matched}
    # Of two columns, the first is taken for the site.
    site = codes(next(iter(roles.environment_columns), table.file_column))
    names = [labels[path] for path in paths]
    cohort = Cohort(table.arrays.index, codes(roles.subject), site, names, paths)
    found, scans, usual = review(stack, cohort, settings, trained)
    notes, dropped = list(table.notes), dict(table.dropped)
    if stale := len({*settings.keep, *settings.leave_out} - {scan.code for scan in scans}):
        notes.append(f"Codes in nifti.keep or nifti.leave_out that are no scan's: {stale:,}.")
    used = np.ones(len(table.cells), bool)
    for row, verdict in enumerate(found.verdicts[at] for at in cohort.index):
        if verdict.unusable and trained is None:
            reason = "scan left out by choice" if verdict.overruled else "bad scan"
            used[row], dropped[reason] = False, dropped.get(reason, 0) + 1
    overrule_with = (f"{NiftiLoader.id}.keep", f"{NiftiLoader.id}.leave_out")
    reviewed = replace(
        table,
        cells=table.cells[used],
        notes=tuple(notes),
        dropped=dropped,
        arrays=replace(table.arrays, review=found).take(used),
        matching=replace(table.matching, reviewed=scans, overrule_with=overrule_with),
    )
    return reviewed, usual


def _with_regions(
    table: Table,
    source: Source,
    regions: Regions | None,
    plan: Plan,
    settings: NiftiSettings,
    context: Context,
) -> tuple[Table, ModelState]:
    """With a column for each region of the source's atlas, or of a saved model's `regions`."""
    from auditor_plugins.loaders.nifti import atlas

    assert table.arrays is not None
    notes = list(table.notes)
    if regions is None:
        regions = atlas.read_regions(source, plan, settings, context, notes)
        regions = atlas.with_columns(regions, table.arrays.channels, table.cells.columns)
    columns, index = list(regions.columns), table.cells.index
    means = pd.DataFrame(atlas.region_means(table.arrays, regions), index, columns, dtype=float)
    cells = pd.concat([table.cells.drop(columns=columns, errors="ignore"), means], axis=1)
    arrays = replace(table.arrays, regions=regions)
    return replace(table, cells=cells, arrays=arrays, notes=tuple(notes)), atlas.regions_state(
        regions
    )


@hookimpl
def auditor_loaders() -> list[type[Loader]]:
    return [NiftiLoader]
