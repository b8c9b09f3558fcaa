"""Reads an atlas and its regions' names, and makes each region's mean a column of the table."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import (
    Context,
    Floats,
    InputError,
    Ints,
    ModelState,
    Option,
    Regions,
    RowArrays,
    Source,
    column_key,
)
from auditor_plugins.loaders.nifti.grid import Grid, enlarging
from auditor_plugins.loaders.nifti.headers import check_scale, open_volume
from auditor_plugins.loaders.nifti.names import sidecars
from auditor_plugins.loaders.nifti.records import Plan
from auditor_plugins.loaders.nifti.resampling import resample_labels
from auditor_plugins.loaders.nifti.settings import NiftiSettings

_MOST_REGIONS = 5000
_MOST_POINTS = 16_000_000
_NUMBERS = ("index", "id", "label", "value", "number", "roi")
_NAMES = ("name", "label_name", "region", "structure", "label")
# As FreeSurfer, ITK-SNAP and MRIcron write them: the label, perhaps colours, and then a name.
_LOOKUP_LINE = re.compile(r'^[ \t]*(\d+)(?:[ \t]+[\d.]+)*[ \t]+(?:"(.+)"|(?![\d.]+\s)(\S.*))', re.M)


def read_regions(
    source: Source, plan: Plan, settings: NiftiSettings, context: Context, notes: list[str]
) -> Regions:
    path = source.atlas
    assert path is not None
    if any(channel.labels for channel in plan.channels):
        raise InputError("The scans are label maps, which have no mean in a region of an atlas.")
    scan, grid = open_volume(path, settings), Grid(plan.shape, np.array(plan.affine))
    check_scale(scan, grid)
    stored = np.nan_to_num(scan.file.read(), posinf=0, neginf=0)
    voxels, values = np.rint(stored), np.unique(stored)
    if values.min() < 0 or np.abs(values - values.round()).max() > 0.01 or not values.any():
        raise InputError(
            f'The atlas "{path}" is not a label image, which holds a whole number from 1 upwards '
            "in each region and 0 elsewhere. Give each voxel its most probable region."
        )
    if (count := int(np.count_nonzero(values))) > _MOST_REGIONS:
        raise InputError(
            f'The atlas "{path}" has {count:,} different values, and the limit is '
            f"{_MOST_REGIONS:,} regions. It may be a scan, and not a label image."
        )
    # Labels have no mean, so they are read at several points within each working voxel.
    most = max(1, int((_MOST_POINTS / np.prod(grid.shape)) ** (1 / 3)))
    points = np.ceil(grid.voxel / scan.grid.voxel.min() - 0.01).astype(int).clip(1, most)
    points[np.array(grid.shape) == 1] = 1
    fine = Grid(tuple(points * grid.shape), grid.affine @ enlarging(1 / points))
    sampled = resample_labels(voxels, scan.grid, fine)[0]
    if not len((inside := np.nonzero(sampled))[0]):
        raise InputError(
            f'No region of the atlas "{path}" lies within the scans. The two must be in one space.'
        )
    region, labels = pd.factorize(sampled[inside].astype(int), sort=True)
    voxel = np.ravel_multi_index(tuple(np.array(inside) // points[:, None]), grid.shape)
    pairs, hits = np.unique(voxel * len(labels) + region, return_counts=True)
    notes.append(f"The mean in each of the atlas's {len(labels):,} regions is a covariate.")
    if lost := count - len(labels):
        notes.append(f"Regions of the atlas that lie outside the working grid: {lost:,}.")
    anatomy = plan.channels[0].anatomy
    if (
        anatomy
        and not anatomy.in_place
        and not (settings.template_file and plan.registration != "none")
    ):
        notes.append(
            "The scans are not in a standard space, and the atlas was placed by its own header. "
            "Unless it was drawn on these scans, its names will not fit the anatomy. Give a scan "
            "in the atlas's space as nifti.template_file."
        )
    return Regions(
        names=_names(path, source.encoding, labels, context, notes),
        shape=grid.shape,
        region=(pairs % len(labels)).astype(np.int32),
        voxel=(pairs // len(labels)).astype(np.int32),
        share=(hits / points.prod()).astype(np.float32),
    )


def with_columns(regions: Regions, channels: tuple[str, ...], taken: pd.Index) -> Regions:
    """With a column's name for each region and channel, none of which the table has already."""
    wanted = [f"{name} ({channel})" for name in regions.names for channel in channels]
    columns, keys = [], set(map(column_key, taken))
    for name in wanted or regions.names:
        while column_key(name) in keys:
            name += " (atlas)"
        keys.add(column_key(name))
        columns.append(name)
    return replace(regions, columns=tuple(columns))


def region_means(arrays: RowArrays, regions: Regions) -> Floats:
    """(rows, columns)."""
    averaging = regions.averaging
    scans = (scan for batch in arrays.batches() for scan in batch)
    return np.array([(averaging @ scan.reshape(averaging.shape[1], -1)).ravel() for scan in scans])


def regions_state(regions: Regions) -> ModelState:
    description = {"names": regions.names, "shape": regions.shape, "columns": regions.columns}
    tensors = {"region": regions.region, "voxel": regions.voxel, "share": regions.share}
    return ModelState({key: list(value) for key, value in description.items()}, tensors)


def restore_regions(state: ModelState) -> Regions:
    names, shape, columns = (tuple(state.description[key]) for key in ("names", "shape", "columns"))
    region, voxel, share = (state.tensors[key] for key in ("region", "voxel", "share"))
    return Regions(names, shape, region, voxel, share, columns)


def _names(
    atlas: Path, encoding: str | None, labels: Ints, context: Context, notes: list[str]
) -> tuple[str, ...]:
    known: dict[int, str] = {}
    if found := sidecars(atlas):
        path = found[0]
        if path.suffix.lower() in (".txt", ".lut"):
            known = _lookup_table(path, encoding)
        else:
            known = _table(path, encoding, context)
        if not (named := sum(label in known for label in labels)):
            raise InputError(
                f'"{path}" lies beside the atlas, and names none of its labels, which run from '
                f'{labels.min()} to {labels.max()}. Give it the columns "index" and "name", or '
                "move it."
            )
        if 0 in known and 0 < len(labels) - named == 1 and labels.max() - 1 == max(known):
            raise InputError(
                f'"{path}" counts the regions from 0 to {max(known)}, and the atlas from 1 to '
                f"{labels.max()}, so each might get its neighbour's name. Number them alike."
            )
        notes.append(f'"{path.name}" names {named:,} of the regions.')
    names = [known.get(label, f"region {label}") for label in labels]
    counts = Counter(names)
    pairs = zip(names, labels, strict=True)
    return tuple(f"{name} {label}" if counts[name] > 1 else name for name, label in pairs)


def _lookup_table(path: Path, encoding: str | None) -> dict[int, str]:
    try:
        text = path.read_text(encoding or "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f'Cannot read "{path}" as text: {error}.', Option("encoding")) from None
    lines = _LOOKUP_LINE.findall(text + "\n")
    # Colours or another code may follow a name. A single small number is a part of it.
    numbers_after = r"(?:\s+[\d.]+){2,}\s*$|\s+\d{3,}\s*$"
    return {
        int(label): quoted or re.sub(numbers_after, "", bare).strip()
        for label, quoted, bare in lines
    }


def _table(path: Path, encoding: str | None, context: Context) -> dict[int, str]:
    cells = context.read_table(Source(files=(path,), encoding=encoding)).cells.astype("string")
    cells = cells.rename(columns=column_key)
    numbers = cells.apply(pd.to_numeric, errors="coerce")
    numeric = [name for name in cells if 2 * numbers[name].count() > cells[name].count()]
    colours = [name for name in cells if cells[name].str.startswith("#").all()]
    worded = [name for name in cells if name not in (*numeric, *colours)]
    if not (numeric and worded):
        return {}
    number = next((name for name in _NUMBERS if name in numeric), numeric[0])
    name = next((name for name in _NAMES if name in worded), worded[0])
    rows = pd.concat([numbers[number], cells[name].str.strip().replace("", None)], axis=1).dropna()
    distinct = rows.drop_duplicates()[number]
    if len(twice := distinct[distinct.duplicated()]):
        raise InputError(f'"{path}" gives the label {twice.iloc[0]:g} more than one name.')
    return {int(label): text for label, text in rows.itertuples(index=False)}
