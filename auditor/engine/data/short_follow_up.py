"""Finds the rows for which no weights can tell the risk by the horizon, as too few got that far."""

import re

import numpy as np

from auditor.api import (
    FEWEST_SUBJECTS,
    Dataset,
    Finding,
    Floats,
    FollowUp,
    InputError,
    Ints,
    Mask,
    count_units,
    format_names,
)
from auditor.engine.data.events import horizon_option
from auditor.engine.data.grouping_columns import GroupingColumn
from auditor.engine.data.identifiers import name_words

_FEWEST_FOLLOWED = 10
_FEWEST_LATE = 20
# That a run of rows with no one followed to the horizon is chance.
_CHANCE = 1e-6
_ENTRY = re.compile(r"\b(?:entry|enrol\w*|recruit\w*|accrual|wave|period)\b")


def have_too_little_follow_up(follow_up: FollowUp, site: Ints, unit: Ints) -> Mask:
    """The rows of sites where only a few were followed to the horizon, and more were lost.

    Sites of under `FEWEST_SUBJECTS` subjects are judged together, as they are pooled.
    """
    tiny = count_units(unit, site) < FEWEST_SUBJECTS
    site = np.where(tiny[site], len(tiny), site)

    def subjects(rows: Mask) -> Ints:
        size = len(tiny) + 1
        return count_units(unit[rows], site[rows], size) if rows.any() else np.zeros(size, int)

    known = follow_up.is_known
    followed, lost = subjects(follow_up.time >= follow_up.horizon), subjects(~known)
    short = (followed < _FEWEST_FOLLOWED) & (lost > followed)
    short |= (lost > 0) & (subjects(known) < FEWEST_SUBJECTS)
    return np.asarray(short[site])


def at_short_sites(follow_up: FollowUp, site: Ints, unit: Ints) -> Mask:
    """As `have_too_little_follow_up`, but some rows must be left to audit."""
    if (short := have_too_little_follow_up(follow_up, site, unit)).all():
        raise InputError(
            f"Too few were followed as far as the horizon, {follow_up.horizon:g}, to tell the risk "
            f"by then{' in any environment' if np.ptp(site) else ''}. Give an earlier one.",
            horizon_option(follow_up),
        )
    return short


def short_site_findings(sizes: dict[str, int], horizon: float) -> list[Finding]:
    """`sizes` are the rows of each environment that was set aside."""
    findings = []
    for name, size in sizes.items():
        brief = (
            f'"{name}" has too little follow-up: under {_FEWEST_FOLLOWED} of its {size:,} rows '
            f"reach the horizon, {horizon:g}, so no model was scored there."
        )
        findings.append(
            Finding(
                code="short-follow-up",
                outcome="inconclusive",
                environment=name,
                message=f"{brief} Any score given for it is a forecast from its inputs and "
                "predictions.",
                brief=brief,
                advice="Audit at an earlier horizon (--horizon), or again after more follow-up.",
            )
        )
    return findings


def late_entries(data: Dataset, columns: list[GroupingColumn]) -> tuple[Mask, list[str]]:
    """The rows that entered too late for anyone like them to reach the horizon, and a note.

    Where a study ends on a fixed day, only the events among its last entries have a known outcome,
    so kept in they would make the risk seem to soar.
    """
    late = np.zeros(len(data), dtype=bool)
    if (follow_up := data.follow_up) is None or follow_up.is_known.all():
        return late, []
    followed, lost, names = follow_up.time >= follow_up.horizon, ~follow_up.is_known, []
    for column in filter(_tells_entry, columns):
        # The end may be one day for all, or each environment's own.
        for site in (np.zeros(len(data), dtype=int), data.environment):
            if (tail := _beyond_the_followed(column.numbers, site, followed, lost & ~late)).any():
                late |= tail
                names.append(column.name)
    staying = np.bincount(data.environment, follow_up.is_known & ~late)
    late &= (staying >= FEWEST_SUBJECTS)[data.environment]
    note = (
        f"The {late.sum():,} rows with the highest values of {format_names(dict.fromkeys(names))} "
        "were left out. None of them was followed to the horizon, so their risk by then is unknown."
    )
    return late, [note] if late.any() else []


def _tells_entry(column: GroupingColumn) -> bool:
    """Of the columns that the audit reads, one that may rise with the day of entry."""
    named = column.is_calendar or _ENTRY.search(name_words(column.name))
    read = column.is_input or column.is_date or column.is_tagged_time
    return read and bool(column.is_tagged_time or column.is_time or named)


def _beyond_the_followed(values: Floats, site: Ints, followed: Mask, lost: Mask) -> Mask:
    """At each site, the rows above all that were followed, if mostly lost and not by chance."""
    highest = np.full(site.max() + 1, np.nan)
    np.fmax.at(highest, site[followed], values[followed])
    tail = values > highest[site]
    rows, lost_there, all_lost, reached = (
        np.bincount(site, each) for each in (tail, lost & tail, lost, followed)
    )
    chance = (all_lost / (all_lost + reached).clip(1)) ** lost_there
    sure = (lost_there >= np.maximum(_FEWEST_LATE, rows / 3)) & (chance < _CHANCE)
    return np.asarray(tail & sure[site])
