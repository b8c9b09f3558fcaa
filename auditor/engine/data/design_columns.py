"""Recognises columns that look like sampling weights, or like censored times and their events."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from auditor.api import Action, Finding, Floats, InputError, Mask, Option, Roles, Table
from auditor.engine.data.columns import table_column
from auditor.engine.data.identifiers import name_words

_SURVEY_WEIGHT = re.compile(
    r".*\b(sampl(e|ing)|survey|design|person|household|hh|final|analysis|probability|pop(ulation)?"
    r"|inverse|interview|raked|post ?strat\w*|replicate|case|ip\w?) ?(weights?|wg?h?ts?)\b.*"
    r"|(p|d|s|an|w)weight|(samp|svy|surv)(weight|wg?t)|pspwght|i?pw|ip[tcs]w|pwgtp\d*|(per|hh|fi?nl|final|asec|llcp)wg?t"
    r"|wt(int|mec|saf|dr\w|ssall|ssnr|fa|finl|supp) ?\w*"
)
# These are as likely to be a body's weight, so the values must decide.
_ANY_WEIGHT = re.compile(r"s?w|wg?h?ts?|weights?")
_FOLLOW_UP = re.compile(
    r"(t|s|fu|f|rfs?|surv|event|obs)? ?time( (days|months|years))?|td|tte|t2e|tenure"
    r"|(.* )?(follow ?up|fu|survival|surv|os|pfs|dfs|rfs|efs|dss)( (time|in|days|months|years))*"
    r"|(time|days|months|years) to (death|event|relapse|recurrence|progression|failure)"
)
# These may as well count something else, unless the events have the shorter ones.
_BARE_UNIT = re.compile(r"days|months|years")
_DURATION = re.compile(r"(.* )?(\w*time|days|weeks?|months|years|duration|t|aval)( .*)?")
_EVENT = re.compile(
    r"(.* )?(event|died|dead|death|cens|censor|censored|cnsr|relapse|recurrence|churn)( ind\w*)?"
    r"|((vital|survival|event|death|os|pfs|dfs|rfs|efs|dss|fu) ?)?stat(us)?|delta|os|pfs|dfs|rfs"
)
_MOST_EVENT_LEVELS = 4
_FEWEST_TIMES = 10
_FEWEST_EVENTS, _LEAST_FOLLOWED, _WELL_FOLLOWED = 10, 0.1, 0.33
_ROUND_HORIZONS = (
    (0, (1, 2, 3, 5, 10, 20)),
    (40, (3, 6, 12, 24, 36, 60, 120)),
    (300, (14, 30, 90, 180, 365, 730, 1095, 1826, 3652)),
)
"""In years, months and days. The longest time, if above the first number, suggests the unit."""


@dataclass(frozen=True)
class FollowUpGuess:
    time: str
    event: str
    horizons: tuple[float, ...]
    """Round ones that the rows could support, the best first."""


def suggest_weight(table: Table, roles: Roles) -> str | None:
    """The first column with no other part in the design that looks like sampling weights."""
    return next(_weight_columns(table, roles), None)


def suggest_follow_up(table: Table, roles: Roles) -> FollowUpGuess | None:
    """A column of times and one of events. If there is a target, it is one of the two."""
    names = {name: name_words(name) for name in table.cells.columns if name != roles.time}
    events = [roles.event] if roles.event in names else []
    events = events or [name for name, words in names.items() if _EVENT.fullmatch(words)]
    times = [name for name, words in names.items() if _FOLLOW_UP.fullmatch(words)]
    times += [name for name, words in names.items() if _BARE_UNIT.fullmatch(words)]
    if roles.target in names and (roles.event or _DURATION.fullmatch(names[roles.target])):
        times.insert(0, roles.target)
    pairs = [(t, e) for t in times for e in events if t != e and roles.target in (None, t, e)]
    # Names that start alike, as os_months and os_status do, belong together.
    pairs.sort(key=lambda pair: names[pair[0]][:2] != names[pair[1]][:2])
    for time, event in pairs:
        values = _numbers(table, time)
        if values is None or len(np.unique(values[values >= 0])) < _FEWEST_TIMES:
            continue
        levels = table_column(table, event, "categorical").values
        if 1 < levels.nunique() <= _MOST_EVENT_LEVELS:
            known = values >= 0
            ended = (levels.cat.codes.to_numpy() > 0)[known]
            shorter = ended @ (values[known] - values[known].mean()) < 0
            if time == roles.target or shorter or not _BARE_UNIT.fullmatch(names[time]):
                return FollowUpGuess(time, event, usual_horizons(values[known], ended))
    return None


def usual_horizons(time: Floats, event: Mask) -> tuple[float, ...]:
    """Up to three round times that have events before them. First is the latest that many reach."""
    usual = [own for least, own in _ROUND_HORIZONS if time.max() >= least][-1]
    quartiles = [float(f"{each:.1g}") for each in np.quantile(time, [0.25, 0.5, 0.75])]
    for horizons in (usual, quartiles):
        fitting = {
            float(each)
            for each in horizons
            if each > 0 and (time >= each).mean() >= _LEAST_FOLLOWED
            if event[time <= each].sum() >= min(_FEWEST_EVENTS, event.sum() / 2)
        }
        if fitting:
            break
    return tuple(sorted(fitting, key=lambda h: ((time >= h).mean() < _WELL_FOLLOWED, -h))[:3])


def untagged_design(table: Table, roles: Roles) -> list[Finding]:
    """Weights or censored times that the audit was not told of. An ignored column was seen."""
    found = []
    weights = [name for name in _weight_columns(table, roles) if name not in roles.ignore]
    if weights := [name for name in weights if name in roles.inputs or not roles.weight]:
        found.append(_untagged_weight(weights, roles))
    guess = None if roles.event else suggest_follow_up(table, roles)
    if guess and not {guess.time, guess.event} & set(roles.ignore):
        found.append(_untagged_follow_up(guess, roles))
    return found


def _weight_columns(table: Table, roles: Roles) -> Iterator[str]:
    taken = {roles.target, roles.weight, roles.event, roles.time, roles.subject}
    taken.update(roles.environment_columns, roles.predictions, roles.tiered, roles.confounders)
    for name in table.cells.columns:
        words = name_words(name)
        sure = _SURVEY_WEIGHT.fullmatch(words)
        if name in taken or not (sure or _ANY_WEIGHT.fullmatch(words)):
            continue
        if (values := _numbers(table, name)) is None or np.mean(values < 0) > 0.01:
            continue
        positive = values[values > 0]
        if len(np.unique(positive)) > 1 and (sure or _spread_like_weights(positive)):
            yield name


def _spread_like_weights(values: Floats) -> bool:
    """Scaled to a mean of 1, a few inverse chances of being kept, or skewed as no body's weight."""
    distinct = np.unique(values)
    strata = len(distinct) <= 8 and distinct[0] == 1 and (np.diff(distinct) != 1).any()
    two_strata = len(distinct) == 2 and distinct[0] == 1
    skewed = values.std() > 0.75 * values.mean() and np.median(values) > 1000
    return bool(abs(values.mean() - 1) < 0.02 or strata or two_strata or skewed)


def _numbers(table: Table, name: str) -> Floats | None:
    with suppress(InputError):
        column = table_column(table, name)
        if column.kind == "numeric" and column.reading.dates is None:
            return column.values.to_numpy(dtype=float)
    return None


def _untagged_weight(names: list[str], roles: Roles) -> Finding:
    name, inputs = names[0], [each for each in names if each in roles.inputs]
    actions = [Action.ignore(each, "Ignore these weights") for each in names]
    if roles.weight:
        brief = f'The input "{name}" looks like another sampling weight, which measures nothing.'
        meaning, advice = "It can carry the outcome into a model.", f'Ignore "{name}".'
    else:
        use = "was used as an input" if name in inputs else "was not used"
        brief = f'"{name}" looks like a sampling weight, and {use}, so every row counted the same.'
        meaning = "If it is one, the rates and scores describe this sample and not its population."
        advice = f'If "{name}" is a sampling weight, tag it so (--weight). If not, ignore it.'
        tag = Action(label=f'Tag "{name}" as the weight', option=Option("weight", (name,)))
        actions.insert(0, tag)
    return Finding(
        code="untagged-weight",
        outcome="concern",
        feature=name,
        message=f"{brief} {meaning}",
        brief=brief,
        advice=advice,
        actions=tuple(actions),
    )


def _untagged_follow_up(guess: FollowUpGuess, roles: Roles) -> Finding:
    time, event = f'"{guess.time}"', f'"{guess.event}"'
    if roles.target == guess.time:
        brief = f"The target {time} looks like a time that {event} censors, but was read as exact."
        meaning = "If so, whoever left early counts as having had the event then."
        label = f"Tag {event} as the event"
        action = Action(label=label, option=Option("event", (guess.event,)))
    else:
        brief = f"The target {event} looks like an event seen over unequal follow-up, in {time}."
        meaning = "If so, whoever left early counts as never having the event."
        action = Action.ignore(guess.time)
    return Finding(
        code="untagged-follow-up",
        outcome="concern",
        feature=guess.event if roles.target == guess.time else guess.time,
        message=f"{brief} {meaning} Sites with other lengths of follow-up then seem to differ.",
        brief=brief,
        advice=f"If so, take {time} as the target and {event} as the event (--event), and give a "
        "horizon (--horizon).",
        actions=(action,),
    )
