"""Streams a cohort's files onto one grid and into the cache."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from auditor.api import Context, FileDigest, InputError, Mask, Option
from auditor_plugins.loaders.nifti.cache import Entry
from auditor_plugins.loaders.nifti.faults import is_crowd
from auditor_plugins.loaders.nifti.grid import Grid
from auditor_plugins.loaders.nifti.headers import (
    Case,
    check_overlap,
    check_scale,
    header_notes,
    open_cases,
    read_mask,
)
from auditor_plugins.loaders.nifti.interpolation import Voxels
from auditor_plugins.loaders.nifti.planning import make_plan, sample_of
from auditor_plugins.loaders.nifti.preparing import Prepared, Preparer
from auditor_plugins.loaders.nifti.records import Channel, Examined, Measures, Plan, Stack, Tensors
from auditor_plugins.loaders.nifti.repeats import alike_pairs
from auditor_plugins.loaders.nifti.settings import CODE_LENGTH, NiftiSettings

_VOXELS_AT_ONCE = 64_000_000
_FEWEST_TELLING_VOXELS = 30


def build_stack(
    files: list[tuple[Path, ...]],
    mask: Path | Mask | None,
    saved: tuple[Plan, Tensors] | None,
    entry: Entry,
    settings: NiftiSettings,
    context: Context,
) -> tuple[Stack, Tensors]:
    """Every header is checked before any voxel is read. An array as `mask` is on the fixed grid.

    `saved` is the plan of a model's training scans.
    """
    cases = open_cases(files, settings)
    notes: list[str] = []
    plan, tensors = saved or make_plan(cases, settings, context.supplied_model, notes)
    grid = Grid(plan.shape, np.array(plan.affine))
    _check_cases(cases, plan, grid)
    inside = read_mask(mask, grid, settings) if isinstance(mask, Path) else mask
    if inside is not None:
        notes.append(f"A mask keeps {inside.sum():,} of its voxels; the others are 0.")
        tensors = tensors | {"mask": np.ascontiguousarray(inside, dtype=np.uint8)}
    shape = (len(cases), *grid.shape, *([len(plan.channels)] if len(plan.channels) > 1 else []))
    in_template = set() if saved else set(sample_of(len(cases)))

    def write(plan: Plan) -> tuple[list[Examined], list[Voxels | None], FileDigest]:
        entries, details, digest, size = list[Examined](), [], hashlib.sha256(), 0
        with entry.writing(shape, settings.cache_gb * 1e9) as file:
            for at, prepared in enumerate(_prepare_all(cases, Preparer(plan, tensors), context)):
                file.write(prepared.volume.tobytes())
                entries.append(_examined(cases[at], prepared, at in in_template))
                details.append(prepared.details)
                digest.update(prepared.sha256)
                size += prepared.size
        name = f"{sum(map(len, files)):,} images"
        return entries, details, FileDigest(name=name, sha256=digest.hexdigest(), size=size)

    entries, details, digest = write(plan)
    by_channel = list(zip(*(each.channels for each in entries), strict=True))
    # One map alone may hold a single label, so only the whole cohort shows what it is. A fixed
    # grid is that of a fitted model, whose images were averaged unless its settings say otherwise.
    if settings.values == "auto" and not settings.grid:
        channels = tuple(
            channel.model_copy(update={"labels": _are_label_maps(cases, at, measures, plan)})
            for at, (channel, measures) in enumerate(zip(plan.channels, by_channel, strict=True))
        )
        if channels != plan.channels:
            plan = plan.model_copy(update={"channels": channels})
            entries, details, digest = write(plan)

    if saved and plan.registration != "none":
        notes.append("Each scan was registered by itself to the template of the model's training.")
    notes += header_notes([scan for case in cases for scan in case], settings)
    for at, (channel, measures) in enumerate(zip(plan.channels, by_channel, strict=True)):
        start = f"Channel {at + 1}: " if len(plan.channels) > 1 else ""
        notes += [start + note for note in _value_notes(channel, measures, context.supplied_model)]
    stack = Stack(
        shape=shape,
        plan=plan,
        digest=digest,
        notes=tuple(notes),
        entries=tuple(entries),
        alike=alike_pairs(details),
    )
    entry.finish(stack, tensors)
    return stack, tensors


def _check_cases(cases: list[Case], plan: Plan, grid: Grid) -> None:
    if len(cases[0]) != len(plan.channels):
        raise InputError(
            f"The model was trained on {len(plan.channels)} images a row, and these rows have "
            f"{len(cases[0])}.",
            Option("nifti.channels"),
        )
    anatomy = plan.channels[0].anatomy
    # A scan that lies far off is then either brought back, or found to be misaligned.
    position_is_checked = plan.registration != "none" or (anatomy and anatomy.in_place)
    for scan in {scan.grid: scan for case in cases for scan in case}.values():
        check_scale(scan, grid)
        if not position_is_checked:
            check_overlap(scan, grid)


def _prepare_all(cases: list[Case], prepare: Preparer, context: Context) -> Iterator[Prepared]:
    largest = max(math.prod(scan.grid.shape) for case in cases for scan in case)
    threads = max(1, min(context.threads, _VOXELS_AT_ONCE // largest))
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        # Batches bound the memory when the disk is slower than the threads.
        for start in range(0, len(cases), 8 * threads):
            context.progress(start / len(cases))
            yield from pool.map(prepare, cases[start : start + 8 * threads])


def _examined(case: Case, prepared: Prepared, in_template: bool) -> Examined:
    # The name tells copies of one file apart, and the content keeps it from being guessed.
    code = hashlib.sha256(prepared.sha256 + os.fsencode(case[0].path.name)).hexdigest()
    filled = np.flatnonzero(prepared.volume != 0)
    content = prepared.volume.ravel()[filled].tobytes() + filled.sum().tobytes()
    telling = len(filled) >= _FEWEST_TELLING_VOXELS
    return Examined(
        code=code[:CODE_LENGTH],
        voxels=hashlib.sha256(content).hexdigest()[:24] if telling else "",
        channels=prepared.measures,
        in_template=in_template,
    )


def _are_label_maps(
    cases: list[Case], channel: int, measures: tuple[Measures, ...], plan: Plan
) -> bool:
    example = {m.content: case[channel].path for case, m in zip(cases, measures, strict=True)}
    counts = Counter(each.content for each in measures)
    fewer = min(counts["labels"], counts["intensities"])
    if fewer and (not plan.reviewed or is_crowd(fewer, len(cases))):
        raise InputError(
            f'"{example["labels"]}" looks like a label map, whose numbers name regions, and '
            f'"{example["intensities"]}" holds intensities. Use images of one kind. If they are of '
            "one kind, their values can be declared.",
            Option("nifti.values", ("intensities", "labels")),
        )
    return counts["labels"] > counts["intensities"]


def _value_notes(
    channel: Channel, measures: tuple[Measures, ...], supplied_model: bool
) -> list[str]:
    counts = Counter(each.content for each in measures if each.evident not in ("blank", "empty"))
    labels = channel.labels
    if labels:
        notes = [
            "The images were taken as label maps (nifti.values). A working voxel has the label at "
            "its centre, and none is averaged or rescaled. Models see the labels as numbers."
        ]
    elif channel.normalise != "none":
        spared = f", apart from binary masks ({counts['binary']:,})" if counts["binary"] else ""
        how = f"nifti.normalise: {channel.normalise}"
        notes = [f"Each image was normalised by its own foreground ({how}){spared}."]
    elif counts["intensities"] and not supplied_model:
        notes = ["Intensities are as stored. If their units are arbitrary, set nifti.normalise."]
    else:
        notes = ["Intensities are as stored."]
    taken, other = ("label maps", "intensities") if labels else ("intensities", "label maps")
    if unlike := counts["intensities" if labels else "labels"]:
        notes.append(f"Images that look like {other} ({unlike:,}) were read as {taken}.")
    if counts["binary"] and counts["intensities"]:
        notes.append(
            f"Some images are blank or binary masks ({counts['binary']:,}), and others hold "
            f"intensities ({counts['intensities']:,})."
        )
    if unknown := [each.unknown for each in measures if each.unknown]:
        notes.append(
            f"{sum(unknown):,} NaN or infinite voxels in {len(unknown):,} of the images were left "
            "out of the averages. A working voxel with no other value is 0."
        )
    return notes
