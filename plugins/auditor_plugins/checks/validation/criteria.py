"""Holds each site against the criteria: fit for use, to be recalibrated, unfit, or not yet told."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from auditor.api import Dataset, holm
from auditor.api.requirements import Requirement, parse_requirements
from auditor.api.stats import Z_95
from auditor_plugins.checks.validation.kinds import Key
from auditor_plugins.checks.validation.readings import read
from auditor_plugins.checks.validation.sites import ModelAtSites, Site
from auditor_plugins.checks.validation.trials import Trial

Status = Literal["unfit", "recalibrate", "unsettled", "fit"]
STATUSES: tuple[Status, ...] = "unfit", "recalibrate", "unsettled", "fit"
_OF_CALIBRATION = "observed_expected", "calibration_intercept", "calibration_slope"
# By default a model ranks a fifth of the way from guessing to perfect, and is off by a quarter.
_LEAST_SKILL, _RATIOS = 0.2, (0.8, 1.25)
_JOINT_SHARE = 1 / 3
"""Of the chance of a false alarm, for the tests of all the sites together."""
USUAL_EVENTS = 100
"""The usual least number for a validation, asked of a site with too few to judge by."""
_MOST_GROWTH = 100


@dataclass(frozen=True)
class Criteria:
    limits: dict[Key, Requirement]
    are_stated: bool
    """Whether they are the user's."""
    unmeasured: tuple[str, ...] = ()
    """The measures that the user requires and this model's output does not allow."""


def criteria_for(model: ModelAtSites, data: Dataset) -> Criteria:
    stated = parse_requirements(data.roles.require)
    limits: dict[Key, Requirement] = {}
    unmeasured = []
    for each in stated or _defaults(model, data):
        keys = [
            key
            for key in model.named(each.measure)
            if each.threshold in (None, key.threshold and key.threshold.value)
        ]
        for key in keys:
            other = limits.get(key, each)
            limits[key] = replace(
                each, least=max(each.least, other.least), most=min(each.most, other.most)
            )
        if stated and not keys:
            unmeasured.append(each.measure)
    return Criteria(limits, bool(stated), tuple(unmeasured))


def _defaults(model: ModelAtSites, data: Dataset) -> list[Requirement]:
    slope = Requirement("calibration_slope", *_RATIOS)
    if not data.classes:
        return [Requirement("rank_correlation", _LEAST_SKILL), slope, Requirement("r2", 0.0)]
    name = model.keys[0].name
    guessing = guessing_level(name, data)
    ranking = Requirement(name, round(guessing + _LEAST_SKILL * (1 - guessing), 2))
    return [ranking, Requirement("observed_expected", *_RATIOS), slope]


def guessing_level(name: str, data: Dataset) -> float:
    """The score of a model with no skill, for a score that is quoted first."""
    if name == "balanced_accuracy":
        return 1 / len(data.classes)
    return 0.5 if name == "auc" else 0.0


@dataclass(frozen=True)
class Verdict:
    site: Site
    trials: tuple[Trial, ...]
    is_complete: bool
    """Whether every criterion could be measured."""
    critical: float = Z_95

    @property
    def failed(self) -> list[Trial]:
        """The surest failure first."""
        return sorted((each for each in self.trials if each.is_failed), key=lambda t: t.p_value)

    @cached_property
    def status(self) -> Status:
        if self.failed:
            return "recalibrate" if self._recalibrating_would_do() else "unfit"
        return "fit" if self.is_complete and all(t.is_met for t in self.trials) else "unsettled"

    @cached_property
    def growth(self) -> float:
        """The factor by which an unsettled site's rows must grow to tell.

        It is NaN if they are too few to say, and infinite if an estimate lies almost on its limit.
        """
        open_ = [each for each in self.trials if not each.is_met]
        if not open_ or not self.site.sample.is_near_normal:
            return math.nan
        if any(math.isnan(each.p_value) for each in open_):
            return math.nan
        failing = [each for each in open_ if not each.holds_for(each.estimate.value)]
        # One failure settles it, and a pass takes every criterion.
        growth = (min if failing else max)(each.growth(self.critical) for each in failing or open_)
        return max(growth, 1.1) if growth <= _MOST_GROWTH else math.inf

    def _recalibrating_would_do(self) -> bool:
        """Whether all that fails would pass if the site had an intercept and a slope of its own."""
        sample = self.site.sample
        failing = (each for each in self.trials if each.is_failed or each.is_suspect)
        others = [each for each in failing if each.key.name not in _OF_CALIBRATION]
        if sample.scale != "mean" or sample.prediction.ndim > 1:
            return sample.scale == "mean" and not others
        if sample.line.slope.value <= 0:
            return False
        if not others or sample.line.fitted is None:
            return not others
        mended = read(replace(sample, prediction=sample.line.fitted), [t.key for t in others])
        return all(each.holds_for(mended[each.key].estimate.value) for each in others)


def judge_sites(
    criteria: Mapping[ModelAtSites, Criteria], alpha: float
) -> dict[ModelAtSites, dict[Site, Verdict]]:
    """For each model's `sites`, `together` and `home`, with Holm's correction over them all."""
    alone = [(model, site) for model in criteria for site in model.sites]
    joint = [
        (model, site)
        for model in criteria
        for site in dict.fromkeys([model.together, model.home])
        if site not in model.sites
    ]
    share = _JOINT_SHARE if joint else 0.0
    found: dict[ModelAtSites, dict[Site, Verdict]] = {model: {} for model in criteria}
    for family, own_alpha in ((alone, alpha * (1 - share)), (joint, alpha * share)):
        verdicts = _judged([(site, criteria[model]) for model, site in family], own_alpha)
        for (model, site), verdict in zip(family, verdicts, strict=True):
            found[model][site] = verdict
    return found


def _judged(sites: Sequence[tuple[Site, Criteria]], alpha: float) -> list[Verdict]:
    from scipy import special

    trials = [
        [Trial.of(key, limits, site) for key, limits in criteria.limits.items()]
        for site, criteria in sites
    ]
    tested = [each.p_value for own in trials for each in own if not math.isnan(each.p_value)]
    failures = iter(holm(tested, alpha))
    critical = -float(special.ndtri(max(alpha, 1e-9) / max(1, len(tested))))

    def judged(trial: Trial) -> Trial:
        is_real = not math.isnan(trial.p_value) and next(failures)
        return replace(trial, is_failed=is_real and trial.is_suspect)

    return [
        Verdict(
            site,
            tuple(map(judged, own)),
            not criteria.unmeasured,
            critical,
        )
        for (site, criteria), own in zip(sites, trials, strict=True)
    ]
