"""Judges each scan against the others, or against those that a saved model was trained on."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from auditor.api import FEWEST_SUBJECTS, SCAN_FAULTS, Floats, Ints, Mask, ScanFault, ScanVerdict
from auditor_plugins.loaders.nifti.records import FEWEST_TO_COMPARE, Channel, Measures, Stack

Usual = dict[str, tuple[float, float]]
"""The median of each number in a channel's scans, and how far from it one may lie."""

_DEVIATIONS = 5.5
_MIRROR_ALARMS = 0.02
_FEWEST_FOR_MIRRORS = 40
_FILLED_BY_NO_MASK = 0.2


@dataclass(frozen=True)
class _Rule:
    fault: ScanFault
    detail: str
    least: float
    """The least distance from the median that is a fault, however alike the other scans are."""
    sides: tuple[int, ...] = (1, -1)
    spoils: float = math.inf
    """At this many times the limit, the scan cannot be used."""


_RULES = {
    "saturation": _Rule("saturated", "", 0.04, (1,), spoils=2),
    "misfit": _Rule("modality", "", 0.2, (1,), spoils=1.5),
    "turn": _Rule("misaligned", "its angle", 12),
    "position": _Rule("misaligned", "its position", 0.1),
    "framing": _Rule("misaligned", "its place in the image", 0.07),
    "size": _Rule("misaligned", "its size", math.log(1.25)),
    # Two scanners of one study may well differ threefold.
    "gain": _Rule("intensity", "its gain", math.log(3.5)),
    "background": _Rule("intensity", "its background", 0.25),
    "peak": _Rule("intensity", "its brightest voxel", math.log(10), (1,), spoils=2),
    "grain": _Rule("intensity", "its noise or blur", math.log(2)),
    "handedness": _Rule("flipped", "left and right, it seems", 0, (-1,)),
}


def _rule(name: str, channel: Channel) -> _Rule | None:
    rule = _RULES.get(name.split()[0])
    if rule and name == "gain" and channel.normalise == "none":
        rule = replace(rule, spoils=1)
    if channel.anatomy or name == "saturation":
        return rule
    # Without a shared anatomy, an image that is faint or flat may simply show little.
    return replace(rule, least=math.log(10), sides=(1,)) if rule and name == "gain" else None


def is_crowd(count: int, among: int) -> bool:
    """Whether so many scans are a part of the cohort, such as a site, and not strays in it."""
    return count >= min(max(0.15 * among, FEWEST_TO_COMPARE), 25)


def judge(
    stack: Stack, site: Ints, trained: list[Usual] | None
) -> tuple[list[ScanVerdict], list[Usual]]:
    """A verdict on each entry by itself, and what is usual in each channel.

    `site` is a code for each entry. With `trained`, scans are compared with a model's own.
    """
    unseen = np.array([not entry.in_template for entry in stack.entries])
    verdicts, usuals = [], []
    for at, channel in enumerate(stack.plan.channels):
        measures = [entry.channels[at] for entry in stack.entries]
        evident = _evident(measures, channel, new=trained is not None)
        sound = np.array([each is None for each in evident])
        numbers = pd.DataFrame([each.numbers for each in measures])[sound]
        usual = trained[at] if trained else _usual(numbers, site[sound], channel)
        if not trained and at == 0:
            usual |= _usual_handedness(numbers, site[sound], unseen[sound])
        compared = iter(_compared(numbers, site[sound], usual, channel, new=trained is not None))
        verdicts.append([each or next(compared) for each in evident])
        usuals.append(usual)
    return [_worst(list(each)) for each in zip(*verdicts, strict=True)], usuals


def _worst(verdicts: list[ScanVerdict]) -> ScanVerdict:
    order = [*SCAN_FAULTS, None]
    first = min(verdicts, key=lambda each: (order.index(each.fault), -each.oddness))
    return replace(
        first,
        unusable=any(each.unusable for each in verdicts),
        oddness=max(each.oddness for each in verdicts),
        shifted=not first.fault and any(each.shifted for each in verdicts),
    )


def _evident(measures: list[Measures], channel: Channel, new: bool) -> list[ScanVerdict | None]:
    """The faults that need no comparison of numbers."""
    are_masks = channel.labels or channel.content != "intensities"
    common = is_crowd(sum(each.evident == "blank" for each in measures), len(measures))

    def verdict(each: Measures) -> ScanVerdict | None:
        fault: ScanFault | None = None
        if each.evident == "blank":
            # A mask is empty where there is no lesion, so it is only pointed out, and only if rare.
            if channel.anatomy is None and (are_masks or common):
                return None if common or (new and are_masks) else ScanVerdict("empty", oddness=1)
            fault = "empty"
        elif each.evident == "empty":
            fault = "empty"
        elif channel.anatomy and each.content != "intensities":
            # Few values make a mask, unless it fits as well as the real scans do.
            fits = (
                each.content == "labels" and each.numbers.get("misfit", 1) < channel.anatomy.misfit
            )
            fault = None if fits else "modality"
        elif are_masks and each.content == "intensities":
            fault = "modality" if each.numbers.get("filled", 0) > _FILLED_BY_NO_MASK else None
        else:
            fault = each.evident
        return ScanVerdict(fault, unusable=True, oddness=math.inf) if fault else None

    return list(map(verdict, measures))


def _site_medians(values: Floats, site: Ints) -> Floats:
    """For each scan, or NaN where its site is too small to have one."""
    groups = pd.Series(values).groupby(site)
    medians = groups.transform("median").where(groups.transform("count") >= FEWEST_SUBJECTS)
    return medians.where(site >= 0).to_numpy()


def _deviations(values: Floats, site: Ints) -> tuple[float, Floats]:
    """The cohort's median, and how far each known value lies from that of its site."""
    median = float(np.nanmedian(values))
    apart = values - np.nan_to_num(_site_medians(values, site), nan=median)
    return median, np.abs(apart[np.isfinite(apart)])


def _usual(numbers: pd.DataFrame, site: Ints, channel: Channel) -> Usual:
    usual: Usual = {}
    if channel.labels or channel.content != "intensities":
        return usual
    for name in numbers.columns.difference(["handedness"]):
        rule = _rule(name, channel)
        if rule is None or numbers[name].count() < FEWEST_SUBJECTS:
            continue
        median, deviations = _deviations(numbers[name].to_numpy(), site)
        if name == "saturation" and median > rule.least:
            continue  # These images have a plateau by their nature.
        limit = max(rule.least, _DEVIATIONS * 1.48 * float(np.median(deviations)))
        usual[name] = round(median, 3), round(limit, 3)
    return usual


def _usual_handedness(numbers: pd.DataFrame, site: Ints, unseen: Mask) -> Usual:
    """Mirroring changes its sign. Nothing, unless 95% of mirrored scans would pass the limit."""
    if "handedness" not in numbers or unseen.sum() < _FEWEST_FOR_MIRRORS:
        return {}
    from scipy.special import stdtrit

    # A scan that is part of the template leans to its own side.
    median, deviations = _deviations(np.where(unseen, numbers["handedness"], np.nan), site)
    ordinary = deviations[deviations <= 5 * np.median(deviations)]
    spread = math.sqrt(np.square(ordinary).mean())
    limit = max(1.25 * median, -stdtrit(len(ordinary), _MIRROR_ALARMS / len(numbers)) * spread)
    if median <= 0.05 or 2 * median - limit < 1.64 * spread:
        return {}
    return {"handedness": (round(median, 3), round(float(limit), 3))}


def _compared(
    numbers: pd.DataFrame, site: Ints, usual: Usual, channel: Channel, new: bool
) -> list[ScanVerdict]:
    """A scan is odd if it is unlike both the cohort and its site, and no crowd is like it."""
    found = [[ScanVerdict()] for _ in range(len(numbers))]
    for measure, rule in ((measure, _rule(measure, channel)) for measure in _RULES):
        # An angle or a position has a number for each axis, and those count together.
        names = [name for name in usual if name.split()[0] == measure and name in numbers]
        if rule is None or not names:
            continue
        median, limit = np.array([usual[name] for name in names]).T
        values = numbers[names].to_numpy() / limit
        site_medians = np.column_stack([_site_medians(each, site) for each in values.T])
        from_cohort, from_site = (
            np.linalg.norm(np.max([side * away for side in rule.sides], axis=0).clip(0), axis=1)
            for away in (values - median / limit, values - site_medians)
        )
        oddness = np.nan_to_num(np.fmin(from_cohort, from_site))
        apart = from_cohort > 1
        for at in np.flatnonzero(oddness > 1):
            peers = (np.linalg.norm(values - values[at], axis=1) < 1) & (from_cohort > 0.5)
            if is_crowd(int(peers.sum()), len(values)):
                oddness[at], apart = 0, apart | peers
        for at in np.flatnonzero(np.fmax(oddness, from_cohort) > 0):
            odd = float(oddness[at])
            # Whether a new scan gets a prediction must not depend on the scans beside it.
            spoilt = odd > rule.spoils and not new
            shifted = bool(apart[at] and rule.fault != "misaligned")
            fault, detail = (rule.fault, rule.detail) if odd > 1 else (None, "")
            found[at].append(ScanVerdict(fault, spoilt, odd, shifted, detail=detail))
    return list(map(_worst, found))
