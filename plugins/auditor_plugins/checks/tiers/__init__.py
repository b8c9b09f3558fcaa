"""The check `tiers`: scores by covariate set, and the sign consistency of their information."""

import math
from collections import Counter
from itertools import combinations

import numpy as np
from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Block,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Estimate,
    FitRequest,
    Interval,
    IntervalChart,
    Measure,
    Needs,
    Predictions,
    Section,
    Settings,
    SplitKind,
    TableBlock,
    format_estimate,
    format_names,
    hookimpl,
    paired_gain,
)
from auditor.api.covariate_sets import SET_LABELS
from auditor.api.decomposition import TERM_WEIGHTS, decompose
from auditor.api.formats import capitalised, format_label
from auditor.api.scorecard import (
    SPLIT_LABELS,
    SPLIT_PLACES,
    score_label,
    undefined_score_findings,
)
from auditor.api.stats import SCORE_NAMES
from auditor_plugins.checks.tiers.trials import (
    Trial,
    deciding_score,
    has_stable_set,
    nothing_to_compare,
    requests_for,
    run_trials,
    verdicts,
)
from auditor_plugins.shared.references import CAUSAL_FEATURES, HIDDEN_CONFOUNDING

_ROWS_FOR_TERMS = 5000
_MOST_PLACES = 6
# Label shift does not depend on the covariates, so it has no direction to be consistent with.
SIGNED_TERMS = [name for name in TERM_WEIGHTS if name != "label_shift"]


class TiersSettings(Settings):
    minimum: float = Field(
        default=0.01,
        gt=0,
        le=1,
        description=(
            "The smallest gain from dropping covariates that is a concern: in AUC, R² or rank "
            "correlation."
        ),
    )
    terms: bool = Field(
        default=True,
        description="Also decompose each tier's information, for sign consistency.",
    )


class Tiers(Check):
    """Whether a model does better in new environments with only the causal, arguably causal or
    stable covariates than with all of them."""

    id = "tiers"
    title = "Covariate sets"
    needs = Needs(WITH_SURVIVAL, covariates=1, weights=True)
    order = 45
    uses_estimator = True
    uses = ("features",)
    concerns = (
        Concern(
            code="smaller-set-wins",
            headline="Fewer inputs carry over better",
            gravity=36,
            question="remedy",
            decides=False,
            remedy="Prefer the smaller covariate set for environments like these new ones.",
        ),
    )
    how = (
        "Each method is trained again on the causal, the arguably causal and the stable "
        "covariates, and compared on the same rows with its fit on all of them. Each fit chooses "
        "its stable set from its own training rows, by the test of the check features. A smaller "
        "set wins if it gains in new environments, and by more than it does in the training ones: "
        "in the AUC or R² within an environment, or the rank correlation for a skewed target."
    )
    assumes = (
        "Causal tiers are the user's claims. A set that wins in these environments need not win in "
        "one that differs in another way."
    )
    references = (CAUSAL_FEATURES, HIDDEN_CONFOUNDING)
    settings: TiersSettings

    def plan(
        self, data: Dataset, methods: tuple[str, ...], context: CheckContext
    ) -> list[FitRequest]:
        trainable = [method for method in methods if method not in data.supplied]
        stable = bool(trainable) and has_stable_set(data, context)
        requests = [r for id in trainable for r in requests_for(id, data, stable).values()]
        return [] if all(r.is_plain for r in requests) else list(dict.fromkeys(requests))

    def run(self, data: Dataset, context: CheckContext) -> Section:
        trials = run_trials(data, context)
        if not trials:
            return nothing_to_compare(data)
        measures = []
        for trial in trials:
            measures += trial.card.measures(data, covariates=trial.key)
            measures += _gain_measures(trial, context.predictions[FitRequest(trial.method)], data)
        blocks: list[Block] = [_chart(trials, data), _gain_table(trials, data)]
        blocks.append(_set_table(trials, data))
        consistency = {}
        for method in dict.fromkeys(trial.method for trial in trials):
            nested = [t for t in trials if t.method == method and t.key != "stable"]
            if self.settings.terms and any(trial.gains for trial in nested):
                consistency[method], found = _signs(nested, data, context)
                measures += found
        if any(consistency.values()):
            blocks.append(_sign_table(consistency))
        return Section(
            summary=_summary(trials, data),
            findings=(
                *verdicts(trials, data, self.settings.minimum, context.alpha),
                *undefined_score_findings([trials[0].card], data),
            ),
            measures=tuple(measures),
            blocks=tuple(blocks),
        )


def _gain_measures(trial: Trial, whole: Predictions, data: Dataset) -> list[Measure]:
    """The gain that is judged, and that in accuracy or R² over all environments together."""
    found, pooled = [], data.task.headline
    for kind, gain in trial.gains.items():
        about = {"method": trial.method, "split": kind, "covariates": trial.key}
        plain = paired_gain(trial.card.predictions, whole, data, kind, pooled).tested("above")
        found.append(Measure.of(f"{deciding_score(data)}_within_gain", gain, None, **about))
        found.append(Measure.of(f"{pooled}_gain", plain, None, **about))
    return found


def _signs(
    nested: list[Trial], data: Dataset, context: CheckContext
) -> tuple[dict[str, Estimate], list[Measure]]:
    """One method's sign consistency by term, and the measures behind it."""
    method, kinds = nested[0].method, nested[0].card.overall
    distinct = {trial.card.predictions.request: trial.card.predictions for trial in nested}
    terms = {
        request: {kind: decompose(each, data, kind, context, _ROWS_FOR_TERMS) for kind in kinds}
        for request, each in distinct.items()
    }
    measures = [
        Measure.of(name, estimate, "bits", method=method, split=kind, covariates=trial.key)
        for trial in nested
        for kind, each in terms[trial.card.predictions.request].items()
        for name, estimate in each.items()
        if not math.isnan(estimate.value)
    ]
    shares = sign_consistency(list(terms.values()))
    measures += [Measure.of(f"sign_consistency_{k}", e, method=method) for k, e in shares.items()]
    if shares:
        steps = [share.n for share in shares.values()]
        overall = float(np.average([share.value for share in shares.values()], weights=steps))
        measures.append(
            Measure(name="sign_consistency", value=overall, n=sum(steps), method=method)
        )
    return shares, measures


def sign_consistency(nested: list[dict[SplitKind, dict[str, Estimate]]]) -> dict[str, Estimate]:
    """For each term, the share of steps to a larger set in which it moves so as to raise I(Y;Ŷ).

    `nested` holds the terms of distinct sets, smallest first. A step is a pair of sets in one kind
    of split, and counts only where the term is defined. `n` is the number of steps. See
    Appendix B of "When Shift Happens - Confounding Is to Blame".
    """
    shares = {}
    for name in SIGNED_TERMS:
        steps = [
            TERM_WEIGHTS[name] * (larger[kind][name].value - smaller[kind][name].value)
            for smaller, larger in combinations(nested, 2)
            for kind in smaller
        ]
        if defined := [step > 0 for step in steps if not math.isnan(step)]:
            shares[name] = Estimate(float(np.mean(defined)), n=len(defined))
    return shares


def _summary(trials: list[Trial], data: Dataset) -> str:
    """For the method that does best with any set."""
    score, kind = deciding_score(data), list(trials[0].scores)[-1]
    best = max(trials, key=lambda trial: trial.scores[kind].value)
    values = ", ".join(
        f"{format_estimate(trial.scores[kind])} with "
        f"{f'the {trial.name} ones' if trial.key else 'all covariates'}"
        for trial in reversed(trials)
        if trial.method == best.method
    )
    where = capitalised(SPLIT_PLACES[kind])
    return f'{where} the {SCORE_NAMES[score]} of "{best.method}" is {values}.'


def _chart(trials: list[Trial], data: Dataset) -> IntervalChart:
    score, intervals = deciding_score(data), []
    new = [code for kind, code in trials[0].card.by_environment if kind == "ood"]
    for trial in trials:
        places = {SPLIT_LABELS[kind].lower(): own for kind, own in trial.scores.items()}
        for code in new if 1 < len(new) <= _MOST_PLACES else ():
            places[f'in "{data.environments[code]}"'] = trial.card.by_environment["ood", code][
                score
            ]
        intervals += [
            Interval.of(f"{trial.method}, {place}", SET_LABELS[trial.key], estimate)
            for place, estimate in places.items()
        ]
    return IntervalChart(
        title="Each covariate set, in and out of distribution",
        caption=(
            "Every method was trained again on each set. A named environment was left out of "
            "training. Scores are within environments, and higher is better. Bars are 95% "
            "intervals."
        ),
        axis=score_label(score),
        intervals=tuple(intervals),
    )


def _gain_table(trials: list[Trial], data: Dataset) -> TableBlock:
    return TableBlock(
        title="Difference from using all covariates",
        caption=(
            f"The change in {SCORE_NAMES[deciding_score(data)]} on the same rows, with its 95% "
            "interval. Positive favours the smaller set. The intervals take the fitted models as "
            "given."
        ),
        columns=("Method", "Set", *(SPLIT_LABELS[kind] for kind in trials[0].card.overall)),
        rows=tuple(
            (trial.method, SET_LABELS[trial.key], *map(format_estimate, trial.gains.values()))
            for trial in trials
            if trial.gains
        ),
    )


def _set_table(trials: list[Trial], data: Dataset) -> TableBlock:
    rows, caption = [], ""
    for key, trial in {trial.key: trial for trial in trials if trial.key}.items():
        fits = trial.card.predictions.fits
        text = format_names(fits[0].covariates, 12)
        if key == "stable":
            dropped = Counter(c for fit in fits for c in data.x.columns if c not in fit.covariates)
            counts = [
                f'"{c}" ({times} of {len(fits)} fits)' for c, times in dropped.most_common(12)
            ]
            more = f" and {len(dropped) - len(counts)} more" if len(dropped) > len(counts) else ""
            text = f"All but {', '.join(counts)}{more}" if dropped else "All: no fit dropped any"
            caption = (
                "Each fit chooses its stable set from its own training rows, and keeps the "
                "steadiest covariate if every effect changes."
            )
        rows.append((SET_LABELS[key], text))
    return TableBlock(
        title="What each set holds",
        caption=caption,
        columns=("Set", "Covariates"),
        rows=tuple(rows),
    )


def _sign_table(consistency: dict[str, dict[str, Estimate]]) -> TableBlock:
    def counts(name: str) -> list[str]:
        shares = (each.get(name) for each in consistency.values())
        return [f"{round(s.value * s.n)} of {s.n}" if s else "" for s in shares]

    return TableBlock(
        title="Sign consistency",
        caption=(
            "Going from a smaller tier to a larger one, in and out of distribution: the share of "
            "steps in which a term moves the way that adds predictive information. It is a count "
            "of a few signs, with no interval, so a term near zero gives an arbitrary share. A "
            "term about environments is left out where each fit scored only one."
        ),
        columns=("Term", *consistency),
        rows=tuple(
            (format_label(name), *counts(name)) for name in SIGNED_TERMS if any(counts(name))
        ),
    )


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Tiers]
