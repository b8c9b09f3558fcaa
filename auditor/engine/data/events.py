"""Reads a time to an event: the target as the time, and the column that says how it ended."""

import re

import numpy as np

from auditor.api import (
    FollowUp,
    InputError,
    Ints,
    Option,
    Roles,
    Table,
    format_count,
    format_names,
    missing_codes,
)
from auditor.api.follow_up import CENSORED, COMPETING, EVENT
from auditor.engine.data.columns import table_column
from auditor.engine.data.design_columns import usual_horizons
from auditor.engine.data.identifiers import name_words
from auditor.engine.data.levels import require_levels
from auditor.engine.data.quantity_columns import read_quantity
from auditor.engine.data.target import Target, read_target

_MOST_LEVELS = 12
_CENSORED_LEVEL = re.compile(
    r"0|0 .*|false|no|n|(right )?censor(ed)?|(still )?(alive|living)|surviv(ed|or)|none"
    r"|no event|event free|lost( to follow ?up)?|withdr[ae]wn?|end of study"
)
_UNKNOWN_LEVEL = re.compile(r"-\d+|9+|9+[78]|(66|77|88)\d*|(?i:unknown|missing|refused|n\.?a\.?)")
# In these columns 1 may well stand for a censored time, as it does in CDISC's CNSR.
_NAMED_FOR_CENSORING = re.compile(r"cnsr|(is |was )?censored")


def read_outcome(table: Table, roles: Roles) -> Target:
    """The target as it is or, with an event column, whether the event came by the horizon."""
    if roles.event is None and roles.horizon is None and roles.task != "survival":
        return read_target(table, roles)
    if roles.event is None:
        raise InputError(
            "A time to an event needs a column that says whether each time ended in the event or "
            "was censored.",
            Option("event"),
        )
    if roles.target is None:
        raise InputError("No target is chosen. Name the column of times.", Option("target"))
    if roles.task not in (None, "survival"):
        raise InputError(
            f"An event column makes the target a time to an event, but the task is {roles.task}.",
            Option("task", ("survival",)),
        )
    times = read_quantity(table, roles.target, "time")
    status, coding = _read_status(table, roles.event, roles.positive)
    time, notes = times.values, [*times.notes, *coding]
    # A code such as 9999 beside a censored row says only that the event had not yet come.
    if (coded := np.isin(time, missing_codes(time)) & (status > CENSORED)).any():
        time = np.where(coded, np.nan, time)
        notes.append(
            f'"{roles.target}" has a code for a missing value in place of the time of '
            f"{format_count(int(coded.sum()), 'event')}."
        )
    blank = {"missing time": np.isnan(time), "missing event": status < 0}
    excluded = {"negative time": times.negative, **blank}
    usable = ~np.any(list(excluded.values()), axis=0)
    follow_up = FollowUp(time, status, roles.horizon or 0.0)
    _check_horizon(follow_up.take(usable), roles)
    by = f"by {follow_up.horizon:g}"
    return Target(
        roles.target,
        "survival",
        np.where(usable, follow_up.had_event, np.nan),
        (f"no event {by}", f"event {by}"),
        tuple(notes),
        times.findings,
        follow_up=follow_up,
        excluded=excluded,
    )


def _read_status(table: Table, name: str, positive: tuple[str, ...]) -> tuple[Ints, list[str]]:
    """How each row's follow-up ended, with -1 for a blank, and notes that say how it was read."""
    column = table_column(table, name, "categorical")
    values = column.values.cat.remove_unused_categories()
    levels = list(values.cat.categories)
    if not 0 < len(levels) <= _MOST_LEVELS:
        raise InputError(
            f'The event column "{name}" has {len(levels):,} different values. It should have 0 for '
            "a censored time, 1 for the event, and a further value for each competing event.",
            Option("event"),
        )
    events = require_levels(levels, positive, f'The event column "{name}" has no level')
    rest = [level for level in levels if level not in events]
    censored = [level for level in rest if _CENSORED_LEVEL.fullmatch(_words(level))]
    events = events or _event_level(name, levels, censored)
    rest = [level for level in levels if level not in events]
    if not censored and (len(rest) == 1 or _NAMED_FOR_CENSORING.fullmatch(name_words(name))):
        censored = rest
    if rest and not censored:
        raise InputError(
            f'It is not clear which of {format_names(rest, _MOST_LEVELS)} in "{name}" means a '
            'censored time, and which a competing event. Write 0 or "censored" for the first.'
        )
    competing = [level for level in rest if level not in censored]
    kept = table.notation(name).keep
    if unknown := [
        each for each in competing if _UNKNOWN_LEVEL.fullmatch(each) and each not in kept
    ]:
        raise InputError(
            f'"{unknown[0]}" in the event column "{name}" may stand for a missing value. If it is '
            "a competing event, list it in table.keep. Otherwise blank it.",
            Option("table.missing", (f"{name}={unknown[0]}",)),
        )
    meanings = {"the event": events, "a censored time": censored, "a competing event": competing}
    said = "; ".join(f"{format_names(own)} as {what}" for what, own in meanings.items() if own)
    codes = [EVENT if e in events else CENSORED if e in censored else COMPETING for e in levels]
    status = np.array([*codes, -1])[values.cat.codes.to_numpy()]
    return status, [*column.notes, f'In "{name}", these were read: {said}.']


def _words(level: str) -> str:
    """As `name_words`, but a number stays as it is, so that 0.5 is not taken for 0."""
    return level if re.fullmatch(r"[-+.\d]+", level) else name_words(level)


def _event_level(name: str, levels: list[str], censored: list[str]) -> list[str]:
    """The level that means the event, where the column leaves no doubt."""
    others = [level for level in levels if level not in censored]
    if not others:
        raise InputError(f'No row of "{name}" has an event, so there is nothing to predict.')
    if not _NAMED_FOR_CENSORING.fullmatch(name_words(name)):
        if len(others) == 1:
            return others
        if "1" in others and censored:
            return ["1"]
    raise InputError(
        f'It is not clear which level of "{name}" means the event: it has '
        f"{format_names(levels, _MOST_LEVELS)}.",
        Option("positive", tuple(levels)),
    )


def _check_horizon(follow_up: FollowUp, roles: Roles) -> None:
    if not len(follow_up.time):
        return  # The count of rows that were left out says why.
    where = f'in the units of "{roles.target}"'
    if roles.horizon is None:
        problem = f"Models predict the event by a horizon. Give one, {where}."
    elif follow_up.time.max() < roles.horizon:
        problem = (
            f"No one was followed as far as the horizon, {roles.horizon:g}, so the risk by then "
            f"cannot be known. Give an earlier one, {where}."
        )
    elif not follow_up.had_event.any():
        problem = f"No event came by the horizon, {roles.horizon:g}. Give a later one, {where}."
    else:
        return
    raise InputError(problem, horizon_option(follow_up))


def horizon_option(follow_up: FollowUp) -> Option:
    """Offers horizons that these rows could support."""
    horizons = usual_horizons(follow_up.time, follow_up.status == EVENT)
    return Option("horizon", tuple(f"{each:g}" for each in horizons))
