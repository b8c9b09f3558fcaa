"""Settles which scans are used: by their faults, their copies and the user's own choices."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import (
    SCAN_FAULTS,
    InputError,
    Ints,
    ReviewedScan,
    ScanFault,
    ScanReview,
    ScanVerdict,
    format_names,
)
from auditor_plugins.loaders.nifti.faults import Usual, judge
from auditor_plugins.loaders.nifti.records import Stack
from auditor_plugins.loaders.nifti.settings import NiftiSettings

_BIDS_SUBJECT = re.compile(r"(?<![a-z])sub-([a-z0-9]+)[_/].*ses-", re.IGNORECASE)
_SIDES = ("left and right", "front and back", "top and bottom")


@dataclass(frozen=True)
class Cohort:
    """The rows that have an image. A code is -1 where the column is blank or not tagged."""

    index: Ints
    """Each row's entry in the stack."""
    subject: Ints
    site: Ints
    names: list[str]
    paths: list[Path]
    """Of each entry, as `names` are."""


def review(
    stack: Stack, cohort: Cohort, settings: NiftiSettings, trained: list[Usual] | None
) -> tuple[ScanReview, tuple[ReviewedScan, ...], list[Usual]]:
    """The review, its scans with the worst first, and what a saved model needs to repeat it."""
    if both := sorted(set(settings.keep) & set(settings.leave_out)):
        raise InputError(
            f"The scan {format_names(both)} is in both nifti.keep and nifti.leave_out."
        )
    site = np.full(len(stack.entries), -1)
    site[cohort.index] = cohort.site
    verdicts, usual = judge(stack, site, trained)
    twins, person = _twins(stack, cohort, verdicts, new=trained is not None)
    has_anatomy = stack.plan.channels[0].anatomy is not None
    for at, (_, fault) in twins.items():
        if verdicts[at].fault in (None, "misaligned", "intensity"):
            # Two masks can be the same by chance, so those stay, as one unit.
            spare = fault == "duplicate" and has_anatomy and trained is None
            verdicts[at] = ScanVerdict(fault, spare or verdicts[at].unusable, 1 + spare)
    verdicts = [
        _overruled(verdict, entry.code, settings)
        for verdict, entry in zip(verdicts, stack.entries, strict=True)
    ]
    scans = [
        ReviewedScan(name, path, entry.code, verdict)
        for name, path, entry, verdict in zip(
            cohort.names, cohort.paths, stack.entries, verdicts, strict=True
        )
    ]
    for at, (other, fault) in twins.items():
        if verdicts[at].fault == fault and other != at:
            scans[at] = replace(scans[at], twin=cohort.paths[other])
    scans.sort(key=lambda scan: (not scan.verdict.fault, -scan.verdict.oddness))
    sought, limits = _coverage(stack, usual[0])
    return ScanReview(tuple(verdicts), sought, limits, person), tuple(scans), usual


def _overruled(verdict: ScanVerdict, code: str, settings: NiftiSettings) -> ScanVerdict:
    if code in settings.leave_out:
        return replace(verdict, unusable=True, overruled=True)
    if code in settings.keep and verdict.fault:
        return replace(verdict, unusable=False, overruled=True)
    return replace(verdict, unusable=False) if settings.bad_scans == "keep" else verdict


def _twins(
    stack: Stack, cohort: Cohort, verdicts: list[ScanVerdict], new: bool
) -> tuple[dict[int, tuple[int, ScanFault]], Ints | None]:
    """Each entry that repeats an earlier one, and codes for the people that the tags keep apart."""
    count, tagged = len(stack.entries), bool((cohort.subject >= 0).any())
    hashes = [each.voxels or str(at) for at, each in enumerate(stack.entries)]
    if (3 * len(set(hashes)) < len(cohort.index) and not tagged) or 3 * len(set(hashes)) < count:
        return {}, None  # So few different images are kinds of case, and not people.
    links: list[tuple[int, int, ScanFault]] = [
        (later, earlier, "duplicate" if same else "repeat") for later, earlier, same in stack.alike
    ]
    if not tagged:
        found = [_BIDS_SUBJECT.search("/".join(path.parts[-4:])) for path in cohort.paths]
        people = [label[1] if label else f"/{at}" for at, label in enumerate(found)]
        links += [(at, first, "repeat") for at, first in _repeated(people)]
    links += [(at, first, "duplicate") for at, first in _repeated(hashes)]
    spoilt = {at for at, each in enumerate(verdicts) if each.unusable and each.fault != "intensity"}
    links = [link for link in links if spoilt.isdisjoint(link[:2])]

    subject = np.where(cohort.subject >= 0, cohort.subject, -1 - np.arange(len(cohort.index)))
    owners = pd.Series(subject).groupby(cohort.index).agg(frozenset)
    twins: dict[int, tuple[int, ScanFault]] = {
        at: (at, "repeat") for at in range(count) if len(owners[at]) > 1
    }
    for later, earlier, fault in links:
        if fault == "duplicate" or owners[later].isdisjoint(owners[earlier]):
            twins[later] = (earlier, fault)
    if new:  # Each is predicted by itself, so several visits of one person do no harm.
        return {at: twin for at, twin in twins.items() if twin[1] == "duplicate"}, None
    if not twins:
        return {}, None

    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = [link[:2] for link in links]
    pairs += [(cohort.index[row], cohort.index[first]) for row, first in _repeated(list(subject))]
    ends = np.reshape(pairs, (-1, 2)).astype(int).T
    graph = coo_array((np.ones(len(pairs)), tuple(ends)), (count, count))
    return twins, connected_components(graph, directed=False)[1]


def _repeated(keys: list[str] | list[int]) -> list[tuple[int, int]]:
    """The position of each key that came before, and where it first did."""
    first: dict[object, int] = {}
    return [(at, first[key]) for at, key in enumerate(keys) if first.setdefault(key, at) != at]


def _coverage(stack: Stack, usual: Usual) -> tuple[tuple[ScanFault, ...], tuple[str, ...]]:
    """The faults that were looked for, and what could not be told."""
    channel = stack.plan.channels[0]
    if channel.anatomy:
        blind = [*([] if "handedness" in usual else [0]), *channel.anatomy.symmetric_axes]
        sides = ", or of ".join(_SIDES[axis] for axis in blind)
        limits = (f"A swap of {sides} cannot be told in these scans.",) if blind else ()
        return tuple(f for f in SCAN_FAULTS if f != "flipped" or len(blind) < 3), limits
    if channel.labels or channel.content != "intensities":
        kind = "label maps" if channel.labels else "masks"
        limit = f"Whether {kind} are flipped, misaligned or of one person cannot be told from them."
        return ("empty", "modality", "duplicate"), (limit,)
    limit = (
        "The images are too small, too few or too unlike to share an anatomy, so one that is "
        "flipped, misaligned, of another modality or of the same person would pass."
    )
    return ("empty", "saturated", "intensity", "duplicate"), (limit,)
