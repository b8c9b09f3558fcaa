"""Which remedy to name: of those that tie with the best, the one that needs and changes least."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

from auditor.api import Dataset, Estimate, Remedy, SiteNeed
from auditor.api.stats import critical_value
from auditor_plugins.checks.remedies.folds import WHOLE_ENVIRONMENT
from auditor_plugins.checks.remedies.trial import Gain, Result

# A lead is no reason to ask more of a site unless it is this clear, and this share of the gain.
_LEAD_IN_ERRORS, _LEAD_AS_SHARE = 1.645, 0.05
_LEAST_SHARE_OF_CEILING = 0.2
_SEVERAL = 5


@dataclass(frozen=True)
class Tried:
    """A remedy's result, with intervals that hold for all the gains that are compared at once."""

    remedy: Remedy
    result: Result
    among: int

    @property
    def is_balanced(self) -> bool:
        """Whether it is judged where the confounders are unrelated to the target. On confounded
        rows a model that leans on them is the better one, so those cannot rule against it."""
        balanced, sampled = self.result.balanced, jointly(self.result.sampled.saved, self.among)
        return balanced is not None and not sampled.low > 0 and balanced.saved.value > sampled.value

    @property
    def judged(self) -> Gain:
        return (
            self.result.balanced
            if self.is_balanced and self.result.balanced
            else self.result.sampled
        )

    @property
    def is_ceiling(self) -> bool:
        return self.remedy.site_needs == "retraining"

    @cached_property
    def gain(self) -> Estimate:
        return jointly(self.judged.saved, self.among)

    @cached_property
    def worst(self) -> tuple[str, Estimate] | None:
        """The environment in which it gains least. Its interval allows for that choice too.

        Beside several large ones, a small one would be the worst by chance, and is passed over.
        """
        gains = self.judged.by_environment
        if self.passes_over_small:
            gains = {name: each for name, each in gains.items() if each.n >= WHOLE_ENVIRONMENT}
        name = min(gains, key=lambda each: gains[each].value, default=None)
        return None if name is None else (name, jointly(gains[name], self.among * len(gains)))

    @property
    def passes_over_small(self) -> bool:
        """Whether `worst` is the worst of the large environments only."""
        gains = self.judged.by_environment.values()
        return _SEVERAL <= sum(each.n >= WHOLE_ENVIRONMENT for each in gains) < len(gains)

    @property
    def harmed(self) -> str | None:
        """An environment in which it clearly does harm."""
        gains = self.judged.by_environment
        highs = {name: jointly(each, self.among * len(gains)).high for name, each in gains.items()}
        return min((name for name in highs if highs[name] < 0), key=highs.__getitem__, default=None)

    @property
    def burden(self) -> tuple[bool, int, bool, int]:
        need = get_args(SiteNeed).index(self.remedy.site_needs)
        return not self.judged.beats_twin, need, self.result.replaces_model, self.remedy.order


def jointly(estimate: Estimate, among: int) -> Estimate:
    """With an interval that holds together with those of `among` estimates in all (Bonferroni)."""
    half = critical_value(estimate.units, among) * estimate.standard_error
    return replace(estimate, low=estimate.value - half, high=estimate.value + half)


@dataclass(frozen=True)
class Choice:
    """For one model."""

    data: Dataset
    tried: tuple[Tried, ...]
    minimum: float
    """As a share of the model's loss."""
    has_fault: bool
    """Whether another check raised a concern that some remedy treats."""

    @classmethod
    def of(
        cls, data: Dataset, results: dict[Remedy, Result], minimum: float, has_fault: bool
    ) -> "Choice":
        among = sum(1 + (result.balanced is not None) for result in results.values())
        tried = tuple(Tried(remedy, result, among) for remedy, result in results.items())
        return cls(data, tried, minimum, has_fault)

    def gains(self, each: Tried) -> bool:
        """Whether its gain is clear, and large enough to matter."""
        return each.gain.low > 0 and each.gain.value > self.minimum * each.judged.before

    def is_ruled_out(self, each: Tried) -> bool:
        return each.gain.high <= self.minimum * each.judged.before

    def objection(self, each: Tried) -> str | None:
        """Why a gain is no reason to use it, as a clause."""
        ranking, chance = each.judged.ranking, 0.5 if self.data.classes else 0.0
        if ranking and not math.isnan(ranking[1].low) and ranking[1].low <= chance:
            return "it leaves no skill at telling cases apart"
        if not each.judged.beats_twin and (each.remedy.removes_confounding or not self.has_fault):
            return "the same learner does about as well without it"
        return None

    @cached_property
    def helping(self) -> list[Tried]:
        """The largest gain first."""
        found = [each for each in self.tried if self.gains(each) and not self.objection(each)]
        return sorted(found, key=lambda each: -each.gain.value)

    @cached_property
    def ceiling(self) -> Tried | None:
        return next((each for each in self.helping if each.is_ceiling), None)

    @cached_property
    def best(self) -> Tried | None:
        """Retraining is named only if the others fall far short. More rows help a sound model too,
        so with no other sign of a fault it is not."""
        others = [each for each in self.helping if not each.is_ceiling]
        if not others:
            return self.ceiling if self.has_fault else None
        ties = [each for each in others if not leads(others[0], each)]
        named, ceiling = min(ties, key=lambda each: each.burden), self.ceiling
        far_short = ceiling and others[0].gain.value < _LEAST_SHARE_OF_CEILING * ceiling.gain.value
        return ceiling if ceiling and far_short and leads(ceiling, others[0]) else named


def leads(one: Tried, other: Tried) -> bool:
    lead = one.judged.saved - other.judged.saved
    return lead.value > max(_LEAD_IN_ERRORS * lead.standard_error, _LEAD_AS_SHARE * one.gain.value)
