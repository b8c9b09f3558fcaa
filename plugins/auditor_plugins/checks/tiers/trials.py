"""Each method with each covariate set: the fits to ask for, their gains, and what they mean."""

import math
from dataclasses import dataclass, replace
from typing import Any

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
    format_in_full,
    format_names,
    format_number,
    judge_all,
    within_score,
)
from auditor.api.covariate_sets import SET_LABELS, CovariateSet, tagged_sets
from auditor.api.formats import uncapitalised
from auditor.api.scorecard import Scorecard, scored_kinds
from auditor.api.stats import FEWEST_UNITS, SCORE_NAMES
from auditor_plugins.shared.drops.sides import has_skewed_target

_CODE = "smaller-set-wins"
# A p-value that allows for the number of covariates. A concern needs one under a tenth of this.
_HINT_OF_CHANGE = 0.5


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
        # An effect that changes between training environments changes between all of them too.
        if not any(e.change.p_value * len(found.effects) < _HINT_OF_CHANGE for e in found.effects):
            return False
        found = context.analyse("features", data.take(~data.is_held_out))
    return bool(found) and 0 < len(found.unstable_covariates) < data.x.shape[1]


def deciding_score(data: Dataset) -> str:
    """The one by which sets are compared, within environments."""
    return data.task.ranking if has_skewed_target(data) else data.task.skill


@dataclass(frozen=True)
class Trial:
    """One method with one covariate set."""

    key: CovariateSet
    card: Scorecard
    scores: dict[SplitKind, Estimate]
    """In the `deciding_score`."""
    gains: dict[SplitKind, Estimate]
    """In that score, over all covariates on the same rows. Empty for all of them."""
    evidence: Estimate
    """The gain in new environments, with a p-value for its exceeding both 0 and the gain at home.
    Dropping useless columns helps everywhere, and says nothing about environments."""

    @property
    def method(self) -> str:
        return self.card.method

    @property
    def name(self) -> str:
        """Of its set, for a sentence."""
        return SET_LABELS[self.key].lower()


def run_trials(data: Dataset, context: CheckContext) -> list[Trial]:
    """Only for methods that have both all covariates and a smaller set to compare."""
    trials, score = [], deciding_score(data)
    for method in dict.fromkeys(request.method for request in context.predictions):
        requests = requests_for(method, data, stable=True)
        found = {k: context.predictions[r] for k, r in requests.items() if r in context.predictions}
        whole = found.get(None)
        if whole is None or all(predictions is whole for predictions in found.values()):
            continue
        with_all = {kind: within_score(whole, data, kind, score) for kind in scored_kinds(whole)}
        for key, predictions in found.items():
            scores, gains, evidence = with_all, {}, Estimate(math.nan)
            if predictions is not whole:
                scores = {kind: within_score(predictions, data, kind, score) for kind in with_all}
                paired = {kind: scores[kind] - with_all[kind] for kind in with_all}
                gains = {kind: _tested(gain) for kind, gain in paired.items()}
            if set(gains) == {"id", "ood"}:
                # With nothing held out, each row is in both gains.
                p_values = gains["ood"].p_value, _tested(paired["ood"] - paired["id"]).p_value
                evidence = replace(gains["ood"], p_value=float(np.max(p_values)))
            scores = {kind: estimate.unpaired() for kind, estimate in scores.items()}
            trials.append(Trial(key, Scorecard.of(predictions, data), scores, gains, evidence))
    return trials


def _tested(gain: Estimate) -> Estimate:
    return gain.unpaired().unless_few_units().tested("above")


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
    score = SCORE_NAMES[deciding_score(data)]
    own = [(trial, outcome) for trial, outcome in judged if trial.method == whole.method]

    def finding(outcome: Outcome, brief: str, more: str = "", **about: Any) -> Finding:
        message = f'For the model "{whole.method}": {uncapitalised(brief)} {more}'.strip()
        return Finding(
            code=_CODE, outcome=outcome, method=whole.method, message=message, brief=brief, **about
        )

    if winners := [trial for trial, outcome in own if outcome == "concern"]:
        best = max(winners, key=lambda trial: trial.evidence.value)
        before, after = (format_number(trial.scores["ood"].value) for trial in (whole, best))
        brief = (
            f"Trained on only the {best.name} covariates, its {score} in left-out environments "
            f"rises from {before} to {after}{_drawback(best, whole, data, minimum)}."
        )
        more = (
            f"That is a gain of {format_in_full(best.evidence)}. Where it was trained, the "
            f"difference is {format_estimate(best.gains['id'])}."
        )
        remedy = "stable-features" if best.key == "stable" else None
        return finding("concern", brief, more, covariates=best.key, remedy=remedy)
    widest = max((trial for trial, _ in own), key=lambda trial: trial.evidence.high)
    if math.isnan(widest.evidence.high):
        return finding(
            "inconclusive",
            f"Fewer covariates could not be judged: that takes at least {FEWEST_UNITS} independent "
            "rows in left-out environments, and a target that varies.",
        )
    if all(outcome == "clear" for _, outcome in own):
        sets = " or the ".join(trial.name for trial, _ in own)
        return finding(
            "clear",
            f"Training on only the {sets} covariates was tried, and does not raise its mean "
            f"{score} in left-out environments by as much as {minimum:g}.",
        )
    return finding(
        "inconclusive",
        f"Training on only the {widest.name} covariates was tried: its {score} in left-out "
        f"environments changes by {format_estimate(widest.evidence)}, against "
        f"{format_number(widest.gains['id'].value)} where it was trained.",
        "That neither shows nor rules out that fewer covariates carry over better.",
    )


def _drawback(best: Trial, whole: Trial, data: Dataset, minimum: float) -> str:
    """A clause on what the mean gain hides, if anything."""
    score = deciding_score(data)
    if not best.scores["ood"].low > (0.5 if score == "auc" else 0):
        return ", which is still not clearly better than guessing"
    pair = best.card.predictions, whole.card.predictions
    losses = {}
    for code in (code for kind, code in whole.card.by_environment if kind == "ood"):
        own, other = (within_score(p, data, "ood", score, data.environment == code) for p in pair)
        loss = (other - own).unless_few_units()
        if loss.low > 0 and loss.value > minimum:
            losses[data.environments[code]] = loss.value
    if not losses:
        return ""
    name = max(losses, key=losses.__getitem__)
    return f", though in {format_names([name])} it falls by {format_number(losses[name])}"
