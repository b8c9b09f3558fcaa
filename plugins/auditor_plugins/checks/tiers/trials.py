"""Each method with each covariate set: the fits to ask for, their gains, and what they mean."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from auditor.api import (
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    FitRequest,
    Outcome,
    Section,
    SplitKind,
    format_estimate,
    format_number,
    judge_all,
)
from auditor.api.covariate_sets import SET_LABELS, CovariateSet, tagged_sets
from auditor.api.scorecard import Scorecard, paired_gain
from auditor.api.stats import FEWEST_UNITS, SCORE_NAMES

_CODE = "smaller-set-wins"


def requests_for(method: str, data: Dataset, stable: bool) -> dict[CovariateSet, FitRequest]:
    """A set that holds every covariate shares the fits of the other checks."""
    requests = {
        key: FitRequest(method, None if len(names) == data.x.shape[1] else names)
        for key, names in tagged_sets(data).items()
    }
    if stable:
        requests["stable"] = FitRequest(method, transforms=("stable-features",))
    return requests | {None: FitRequest(method)}


def _trains_on_several(data: Dataset) -> bool:
    """Whether a fit can see two environments, as it must to choose a stable set."""
    return len(data.environments) - (len(data.held_out) or 1) > 1


def has_stable_set(data: Dataset, context: CheckContext) -> bool:
    """Whether it is worth fitting: some covariates, but not all, are unstable in training."""
    if not _trains_on_several(data) or data.x.shape[1] < 2:
        return False
    found = context.analysis("features")
    if found and data.held_out:
        found = context.analyse("features", data.take(~data.is_held_out))
    return bool(found) and 0 < len(found.unstable_covariates) < data.x.shape[1]


@dataclass(frozen=True)
class Trial:
    """One method with one covariate set."""

    key: CovariateSet
    card: Scorecard
    gains: dict[SplitKind, Estimate]
    """Over all covariates on the same rows, in the task's headline score. Empty for all of them."""

    @property
    def method(self) -> str:
        return self.card.method

    @property
    def name(self) -> str:
        """Of its set, for a sentence."""
        return SET_LABELS[self.key].lower()

    @property
    def evidence(self) -> Estimate:
        """The gain in new environments, with a p-value for its exceeding both 0 and the gain at
        home. Dropping useless columns helps everywhere, and says nothing about environments."""
        if set(self.gains) != {"id", "ood"}:
            return Estimate(math.nan)
        away = self.gains["ood"]
        beyond = (away - self.gains["id"]).tested("above")
        return replace(away, p_value=float(np.max([away.p_value, beyond.p_value])))


def run_trials(data: Dataset, context: CheckContext) -> list[Trial]:
    """Only for methods that have both all covariates and a smaller set to compare."""
    trials = []
    for method in dict.fromkeys(request.method for request in context.predictions):
        requests = requests_for(method, data, stable=True)
        found = {k: context.predictions[r] for k, r in requests.items() if r in context.predictions}
        whole = found.get(None)
        if whole is None or all(predictions is whole for predictions in found.values()):
            continue
        for key, predictions in found.items():
            card = Scorecard.of(predictions, data)
            gains = {
                kind: paired_gain(predictions, whole, data, kind, data.task.headline).tested(
                    "above"
                )
                for kind in card.overall
                if predictions is not whole
            }
            trials.append(Trial(key, card, gains))
    return trials


def nothing_to_compare(data: Dataset) -> Section:
    if any(len(names) < data.x.shape[1] for names in tagged_sets(data).values()):
        message = "Comparing covariate sets needs a method that can be trained on each of them."
    elif data.supplied:
        message = (
            "Comparing covariate sets needs a method to train, and tiers or unstable features."
        )
    else:
        why = (
            "the training environments give no stable set to try"
            if _trains_on_several(data)
            else "a stable set takes two training environments to choose"
        )
        message = f"There are no covariate sets to compare: no tier leaves any out, and {why}."
    return Section.only(_CODE, "not_applicable", message)


def verdicts(trials: list[Trial], data: Dataset, minimum: float, alpha: float) -> list[Finding]:
    """One for each method."""
    if not any("ood" in trial.gains for trial in trials):
        message = "The covariate sets were compared in distribution only, with no new environment."
        return [Finding(code=_CODE, outcome="not_applicable", message=message)]
    evidence = {at: trial.evidence for at, trial in enumerate(trials) if trial.gains}
    judged = [(trials[at], outcome) for at, outcome in judge_all(evidence, minimum, alpha).items()]
    return [_verdict(whole, judged, data, minimum) for whole in trials if whole.key is None]


def _verdict(
    whole: Trial, judged: list[tuple[Trial, Outcome]], data: Dataset, minimum: float
) -> Finding:
    method, score = whole.method, SCORE_NAMES[data.task.headline]
    own = [(trial, outcome) for trial, outcome in judged if trial.method == method]
    finding = partial(Finding, code=_CODE, method=method)
    if winners := [trial for trial, outcome in own if outcome == "concern"]:
        best = max(winners, key=lambda trial: trial.evidence.value)
        message = (
            f"In new environments {method} does better with only the {best.name} covariates than "
            f"with all: its {score} is higher by {format_estimate(best.evidence)}, while where it "
            f"was trained the difference is {format_estimate(best.gains['id'])}."
        )
        return finding(outcome="concern", message=message, covariates=best.key)
    widest = max((trial for trial, _ in own), key=lambda trial: trial.evidence.high)
    outcome: Outcome = "inconclusive"
    if math.isnan(widest.evidence.high):
        message = (
            f"The covariate sets could not be compared for {method}: that takes at least "
            f"{FEWEST_UNITS} independent rows in new environments, and a target that varies."
        )
    elif not all(each == "clear" for _, each in own):
        message = (
            f"Whether {method} travels better with fewer covariates is not settled. With the "
            f"{widest.name} ones its {score} in new environments changes by "
            f"{format_estimate(widest.evidence)}, against {format_estimate(widest.gains['id'])} "
            "where it was trained."
        )
    elif not whole.card.beats_guessing(data):
        message = (
            f"Fewer covariates do not help {method}, but it is not clearly better than guessing "
            "with all of them either."
        )
    else:
        outcome = "clear"
        message = (
            f"In these new environments no smaller covariate set raises the {score} of {method} "
            f"by as much as {format_number(minimum)}."
        )
    return finding(outcome=outcome, message=message)
