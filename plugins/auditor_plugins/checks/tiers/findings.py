"""What the comparison of covariate sets means, in words."""

import math

from auditor.api import Dataset, Finding, Outcome, format_estimate, format_number, holm, judge
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.checks.performance.findings import beats_guessing
from auditor_plugins.checks.performance.scorecard import SCORE_NAMES
from auditor_plugins.checks.tiers.sets import SET_NAMES, tagged_sets, trains_on_several
from auditor_plugins.checks.tiers.trials import Trial

CODE = "smaller-set-wins"


def headline(data: Dataset) -> str:
    return "accuracy" if data.classes else "r2"


def nothing_to_compare(data: Dataset) -> Finding:
    if any(len(names) < data.x.shape[1] for names in tagged_sets(data).values()):
        message = "Comparing covariate sets needs a method that can be trained on each of them."
    elif data.supplied:
        message = (
            "Comparing covariate sets needs a method to train, and tiers or unstable features."
        )
    else:
        why = (
            "the training environments give no stable set to try"
            if trains_on_several(data)
            else "a stable set takes two training environments to choose"
        )
        message = f"There are no covariate sets to compare: no tier leaves any out, and {why}."
    return Finding(code=CODE, outcome="not_applicable", message=message)


def verdicts(trials: list[Trial], data: Dataset, minimum: float, alpha: float) -> list[Finding]:
    """One for each method."""
    if not any("ood" in trial.gains for trial in trials):
        message = "The covariate sets were compared in distribution only, with no new environment."
        return [Finding(code=CODE, outcome="not_applicable", message=message)]
    smaller = [trial for trial in trials if trial.gains]
    rejected = holm([trial.evidence.p_value for trial in smaller], alpha)
    findings = []
    for whole in (trial for trial in trials if trial.key is None):
        own = [
            (trial, judge(trial.evidence, reject, minimum))
            for trial, reject in zip(smaller, rejected, strict=True)
            if trial.method == whole.method
        ]
        findings.append(_verdict(whole, own, data, minimum))
    return findings


def _verdict(
    whole: Trial, own: list[tuple[Trial, Outcome]], data: Dataset, minimum: float
) -> Finding:
    method, score = whole.method, SCORE_NAMES[headline(data)]
    if winners := [trial for trial, outcome in own if outcome == "concern"]:
        best = max(winners, key=lambda trial: trial.evidence.value)
        return Finding(
            code=CODE,
            outcome="concern",
            method=method,
            covariates=best.key,
            message=(
                f"In new environments {method} does better with only the {_name(best)} covariates "
                f"than with all: its {score} is higher by {format_estimate(best.evidence)}, while "
                f"where it was trained the difference is {format_estimate(best.gains['id'])}."
            ),
            advice=(
                "Prefer the smaller covariate set for new environments. Cross-validation alone "
                "would not have shown its advantage."
            ),
        )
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
            f"{_name(widest)} ones its {score} in new environments changes by "
            f"{format_estimate(widest.evidence)}, against {format_estimate(widest.gains['id'])} "
            "where it was trained."
        )
    elif not beats_guessing(whole.card, data):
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
    return Finding(code=CODE, outcome=outcome, method=method, message=message)


def summary(trials: list[Trial], data: Dataset) -> str:
    """For the method that does best with any set."""
    score = headline(data)
    kind = list(trials[0].card.overall)[-1]
    best = max(trials, key=lambda trial: trial.card.overall[kind][score].value)
    values = ", ".join(
        f"{format_estimate(trial.card.overall[kind][score])} with "
        f"{f'the {_name(trial)} ones' if trial.key else 'all covariates'}"
        for trial in reversed(trials)
        if trial.method == best.method
    )
    where = "In new environments" if kind == "ood" else "On unseen rows"
    return f"{where} the {SCORE_NAMES[score]} of {best.method} is {values}."


def _name(trial: Trial) -> str:
    return SET_NAMES[trial.key].lower()
