"""The check `decomposition`: each method's terms beside its score, in words and exhibits."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    Interval,
    IntervalChart,
    Measure,
    Needs,
    Predictions,
    Section,
    Settings,
    SplitKind,
    TableBlock,
    count_distinct,
    format_estimate,
    format_names,
    format_number,
    hookimpl,
)
from auditor.api.decomposition import TERM_WEIGHTS, cuts_at_mean, decompose
from auditor.api.formats import capitalised, format_label
from auditor.api.scorecard import SPLIT_LABELS, score_predictions, scored_kinds, split_labels
from auditor.api.stats import SCORE_NAMES, entropy
from auditor.api.thresholds import given_thresholds
from auditor_plugins.shared.references import HIDDEN_CONFOUNDING

_PREDICTIVE = "predictive_information"
_FROM_ENVIRONMENT = "environment_information"
_WITHIN = "conditional_informativeness"
# The three parts of I(Y;Ŷ): each one's measure, its sign, and what it means to gain from it.
_SOURCES = (
    (_WITHIN, 1, "its features say more about the outcome within each environment"),
    (_FROM_ENVIRONMENT, 1, "it gains more from telling environments apart"),
    ("residual", -1, "its prediction discards less of what its features hold"),
)
_FORMULAS = {
    "conditional_informativeness": "I(φ;Y|E)",
    "variation": "I(φ;E|Y)",
    "label_shift": "I(Y;E)",
    "feature_shift": "I(φ;E)",
    "concept_shift": "I(Y;E|φ)",
    "residual": "I(φ;Y|Ŷ)",
}
_SIGNS = {1.0: "+", -1.0: "−", 0.5: "+ ½", -0.5: "− ½"}
_LOWER_BOUNDS = (
    "The terms are lower bounds in size: a pattern too intricate to learn from these rows is "
    "missed, and the true amount can then lie beyond its interval."
)


class DecompositionSettings(Settings):
    max_rows: int = Field(
        default=20_000,
        ge=100,
        description="Each method's scored rows are sampled to about this many, for each split.",
    )
    components: int = Field(
        default=8,
        ge=0,
        le=100,
        description="Principal components of a model's features to keep beside its score.",
    )


class Decomposing(Check):
    """Where each method's information about the outcome comes from, and where it is lost."""

    id = "decomposition"
    title = "Why a method wins"
    needs = Needs(WITH_SURVIVAL, weights=True)
    order = 60
    uses_predictions = True
    makes_tests = False
    uses_estimator = True
    how = (
        "What a prediction says about the target, in bits, is split into six terms: what the "
        "model's features know within an environment, four halves that concern the environment, "
        "and what the prediction discards. Terms are computed for each fit and averaged. The four "
        "halves are not assumed to cancel: their sum is the part that comes from telling "
        "environments apart."
    )
    assumes = (
        "The features are reduced to the score and a few principal components. A pattern too "
        "intricate to learn from these rows is missed, so the terms are lower bounds. A model that "
        "is reliably wrong is informative too."
    )
    references = (HIDDEN_CONFOUNDING,)
    settings: DecompositionSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        rows, components = self.settings.max_rows, self.settings.components
        results = [
            MethodTerms.of(each, kind, decompose(each, data, kind, context, rows, components), data)
            for each in context.predictions.values()
            for kind in scored_kinds(each)
        ]
        if not results:
            message = "No method was run, so there is nothing to decompose."
            return Section.only("decomposition", "not_applicable", message)
        by_split = [[r for r in results if r.split == kind and r.defined] for kind in SPLIT_LABELS]
        shown = [group for group in by_split if group]
        sentences = [_summary(group) for group in reversed(shown)]
        if shown:
            sentences.append("These are lower bounds.")
        if cut := [each.method for group in shown for each in group if each.cut_at_mean]:
            sentences.append(_about_the_cut(format_names(dict.fromkeys(cut)), data))
        given = [given_thresholds(data, each) for each in context.predictions.values()]
        if shown and (words := dict.fromkeys(each[0].words for each in given if each)):
            sentences.append(f"A row counts as positive from your threshold, {' or '.join(words)}.")
        return Section(
            summary=" ".join(sentences),
            findings=tuple(_findings(results)),
            measures=tuple(
                Measure.of(name, estimate, "bits", method=each.method, split=each.split)
                for each in results
                for name, estimate in each.terms.items()
            ),
            blocks=(*map(_chart, shown), *([_table(shown)] if shown else [])),
        )


@dataclass(frozen=True)
class MethodTerms:
    """One method's terms on one kind of split, in bits, and its score there."""

    method: str
    split: SplitKind
    terms: dict[str, Estimate]
    score_name: str
    score: Estimate
    backwards: bool
    """Whether it ranks clearly worse than chance."""
    cut_at_mean: bool
    place: str
    """The split's name, for a heading."""

    @classmethod
    def of(
        cls, predictions: Predictions, split: SplitKind, terms: dict[str, Estimate], data: Dataset
    ) -> Self:
        name, ranking, chance = data.task.skill, data.task.ranking, 0.5 if data.classes else 0.0
        if predictions.scale == "label":
            name = ranking = "balanced_accuracy"
            chance = 1 / count_distinct(data.y[predictions.rows(split)])
        scores = score_predictions(predictions, data, split, [name, ranking])
        return cls(
            predictions.request.method,
            split,
            terms,
            SCORE_NAMES[name],
            scores[name].unpaired(),
            scores[ranking].high < chance,
            cuts_at_mean(predictions, data, split),
            split_labels(data)[split],
        )

    @property
    def defined(self) -> bool:
        return not math.isnan(self.terms[_PREDICTIVE].value)

    def bits(self, name: str) -> float:
        """0 for a term that does not apply."""
        value = self.terms[name].value
        return 0.0 if math.isnan(value) else value


def _findings(results: list[MethodTerms]) -> list[Finding]:
    """The reason for every value or interval that is missing. The check makes no test."""
    # Keyed by their message, since methods share the reason why the halves do not apply.
    found: dict[str, Finding] = {}
    for each in results:
        place, method = each.place.lower(), each.method
        finding = partial(Finding, code="decomposition", outcome="not_applicable", split=each.split)
        if not each.defined:
            reason = each.terms[_PREDICTIVE].undefined_because
            message = f"There is no decomposition for {method} {place}: {reason}."
            found[message] = finding(message=message, method=method)
            continue
        if reason := each.terms["variation"].undefined_because:
            message = (
                f"Variation, label shift, feature shift and concept shift do not apply {place}: "
                f"{reason}."
            )
            found[message] = finding(code="one-environment", message=message)
        if math.isnan(each.terms[_WITHIN].high):
            message = (
                f"The terms for {method} {place} may be far off: the estimator could not put an "
                "interval on them."
            )
            advice = "Use the estimator crossfit, or lower decomposition.components."
            found[message] = finding(
                outcome="inconclusive", message=message, advice=advice, method=method
            )
    return list(found.values())


def _summary(results: list[MethodTerms]) -> str:
    """Of the defined results of one split."""
    best, *others = sorted(results, key=lambda each: -each.score.value)
    told = best.terms[_PREDICTIVE]
    score = f"{best.score_name} {format_number(best.score.value)}"
    sentences = [
        f'{best.place}, "{best.method}" '
        + (f"scores highest ({score})" if others else f"has {score}")
        + f", and its predictions carry {format_estimate(told)} bits about the outcome."
    ]
    if others:
        sentences.append(_against(best, others[0]))
    if best.terms[_FROM_ENVIRONMENT].low > 0:
        bits = format_number(best.bits(_FROM_ENVIRONMENT))
        sentences.append(
            f"Of what its features say about the outcome, up to {bits} bits come from telling "
            "environments apart, which may not carry over to a new one."
        )
    sentences += [
        f'Here "{each.method}" does worse than chance, so its information points the wrong way.'
        for each in results
        if each.backwards
    ]
    return " ".join(sentences)


def _about_the_cut(methods: str, data: Dataset) -> str:
    cut = "a row counts as the class that is most probable relative to its mean"
    if data.task.is_binary:
        cut = "a row counts as positive above the mean prediction, not above 0.5"
    total = format_number(entropy(data.y, data.weight))
    return (
        f"For {methods}, {cut}, since one class is seldom the most probable. The outcome holds "
        f"{total} bits in all."
    )


def _against(best: MethodTerms, second: MethodTerms) -> str:
    ahead, behind = best.terms[_PREDICTIVE], second.terms[_PREDICTIVE]
    if not ahead.low > behind.high:
        return f'That is no clear lead over "{second.method}" ({format_number(behind.value)}).'
    gains = {why: sign * (best.bits(name) - second.bits(name)) for name, sign, why in _SOURCES}
    why = max(gains, key=gains.__getitem__)
    return (
        f'That is more than the {format_number(behind.value)} of "{second.method}", mainly because '
        f"{why} (by {format_number(gains[why])} bits)."
    )


def _chart(results: list[MethodTerms]) -> IntervalChart:
    intervals = []
    for name, weight in (TERM_WEIGHTS | {_PREDICTIVE: 1.0}).items():
        label = f"{'=' if name == _PREDICTIVE else _SIGNS[weight]} {format_label(name)}"
        for each in results:
            if not math.isnan(each.terms[name].value):
                series = f"{each.method} ({each.score_name} {format_number(each.score.value)})"
                intervals.append(Interval.of(label, series, each.terms[name] * weight))
    place = results[0].place.lower()
    return IntervalChart(
        title=f"What adds up to each method's information, {place}",
        caption=(
            "The rows add up to the last, so a method wins where it lies further right. "
            "Conditional informativeness is what its features say about the outcome within an "
            "environment, and the residual is the part that its prediction discards. A model that "
            "is reliably wrong is informative too, so read the score in the legend. Bars are 95% "
            f"intervals. {_LOWER_BOUNDS}"
        ),
        axis="Bits added",
        intervals=tuple(intervals),
        reference=0.0,
    )


def _table(groups: list[list[MethodTerms]]) -> TableBlock:
    def cells(each: MethodTerms) -> dict[str, Estimate]:
        return {
            **{
                f"{format_label(term)}, {text}": each.terms[term]
                for term, text in _FORMULAS.items()
            },
            "Sum of the four halves": each.terms[_FROM_ENVIRONMENT],
            "Sum of all six": Estimate(sum(w * each.bits(t) for t, w in TERM_WEIGHTS.items())),
            f"{format_label(_PREDICTIVE)}, I(Y;Ŷ)": each.terms[_PREDICTIVE],
            capitalised(each.score_name): each.score,
        }

    rows: dict[tuple[str, str], list[str]] = {}
    for column, group in enumerate(groups):
        for each in group:
            for label, estimate in cells(each).items():
                if not math.isnan(estimate.value):
                    row = rows.setdefault((each.method, label), ["not applicable"] * len(groups))
                    row[column] = format_estimate(estimate)
    return TableBlock(
        title="The terms",
        caption=(
            "In bits, with 95% intervals. Y is the outcome, Ŷ the prediction, E the environment, "
            "and φ the model's score with the main directions of its features. The four halves "
            "need not cancel: their sum is what the features say about the outcome by telling "
            "environments apart, and is negative if pooling environments hides information. "
            f"{_LOWER_BOUNDS} The sum of the halves is then too high."
        ),
        columns=("Method", "Term", *(group[0].place for group in groups)),
        rows=tuple((*key, *values) for key, values in rows.items()),
    )


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Decomposing]
