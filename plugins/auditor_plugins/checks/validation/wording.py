"""Criteria, sites and ranges, as a reader would say them."""

import math
from collections.abc import Sequence

from auditor.api import Estimate
from auditor.api.formats import capitalised
from auditor.api.requirements import Requirement
from auditor_plugins.checks.validation.correlates import Correlate
from auditor_plugins.checks.validation.criteria import USUAL_EVENTS, Criteria, Verdict
from auditor_plugins.checks.validation.kinds import Key
from auditor_plugins.checks.validation.next_site import Range
from auditor_plugins.checks.validation.sites import Site
from auditor_plugins.checks.validation.trials import Trial


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def place(site: Site) -> str:
    return "on these rows" if site.name is None else f'in "{site.name}"'


def limits(key: Key, requirement: Requirement) -> str:
    """Such as "at least 0.7"."""
    least, most = (
        f"{100 * end:g}%" if key.kind.is_percent else f"{end:g}"
        for end in (requirement.least, requirement.most)
    )
    if math.isinf(requirement.most):
        return f"at least {least}"
    return f"at most {most}" if math.isinf(requirement.least) else f"{least} to {most}"


def criteria(given: Criteria) -> str:
    """A criterion on each of several classes is said once."""
    said = []
    for key, each in given.limits.items():
        where = " for each common class" if key.of_class else key.qualifier
        said.append(f"{key.kind.words} {limits(key, each)}{where}")
    return ", ".join(dict.fromkeys(said)) or "none can be measured"


def against(trial: Trial) -> str:
    key, found = trial.key, trial.estimate
    if math.isnan(trial.p_value):
        return f"there are too few outcomes to judge its {key.words}"
    wanted = limits(key, trial.requirement)
    value = f"{found.value:.1%}" if key.kind.is_percent else key.kind.format(found.value)
    return f"its {key.words} is {value}, and you require {wanted}"


def ends(key: Key, found: Estimate) -> str:
    return " to ".join(key.kind.format(end, found.value) for end in (found.low, found.high))


def interval(trial: Trial) -> str:
    if math.isnan(trial.p_value):
        return ""
    return f"The 95% interval is {ends(trial.key, trial.estimate)}."


def events_needed(verdict: Verdict) -> float:
    """How many more would tell: events, or rows unless there are two classes. NaN if unknown."""
    sample = verdict.site.sample
    if not math.isfinite(verdict.growth):
        return math.nan
    have = (sample.y == 1).sum() if sample.task.is_binary else len(sample.y)
    return max(10.0, float(f"{round(have * (verdict.growth - 1), -1):.2g}"))


def needs(verdict: Verdict) -> str:
    """What an unsettled site lacks, after "it"."""
    task = verdict.site.sample.task
    if not verdict.is_complete and all(each.is_met for each in verdict.trials):
        return "has a criterion that cannot be measured"
    if math.isinf(verdict.growth):
        return "is too close to a limit to tell"
    if math.isfinite(verdict.growth):
        noun = "events" if task.is_binary else "rows"
        return f"needs about {events_needed(verdict):,.0f} more {noun} to tell"
    if verdict.site.sample.scarce >= USUAL_EVENTS:
        return "has a criterion that is undefined there"
    sample = verdict.site.sample
    noun = "independent subjects or groups" if sample.unit.max() + 1 < len(sample.y) / 2 else "rows"
    if task == "survival":
        return f"needs about {USUAL_EVENTS} {noun} with the event, and as many without, to tell"
    return f"needs about {USUAL_EVENTS} {noun}{' of each class' if task.classes else ''} to tell"


def status(verdict: Verdict) -> str:
    """For a table."""
    failed = listed(list(dict.fromkeys(each.key.kind.words for each in verdict.failed)))
    if verdict.status == "unsettled":
        is_suspect = any(each.is_suspect for each in verdict.trials)
        return capitalised(
            f"{'doubtful: ' if is_suspect else ''}{needs(verdict).removeprefix('is ')}"
        )
    return {
        "fit": "Fit for use",
        "recalibrate": "Needs recalibration",
        "unfit": f"Unfit: {failed}",
    }[verdict.status]


def expect(ranges: Sequence[Range], when: str) -> str:
    """A clause with the expected value and the range of one or two measures, by any horizon."""
    parts: list[str] = []
    for each in ranges:
        name, value = "95% range " if not parts else "", each.key.kind.format(each.next.value)
        key = each.key
        parts.append(f"{key.kind.words} {value} ({name}{ends(key, each.next)}){key.qualifier}")
    return f"at a new site like these, expect {listed(parts)}{when}"


def could_be(found: Range) -> str:
    return f"there its {found.key.words} could be {ends(found.key, found.next)} (95% range)"


def chance(value: float) -> str:
    """A few sites support no finer figure."""
    if not 0.01 <= value <= 0.99:
        return "under 1%" if value < 0.01 else "over 99%"
    return f"about {value:.0%}"


def correlate(found: Correlate) -> str:
    side = "higher" if found.correlation < 0 else "lower"
    return (
        f"Its {found.key.words} is lower at sites where {found.words} is {side} (correlation "
        f"{found.correlation:.2f} over {found.sites} sites), which need not be the cause."
    )
