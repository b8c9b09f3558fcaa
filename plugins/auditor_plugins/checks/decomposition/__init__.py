"""The check `decomposition`: each method's terms beside its score, in words and exhibits."""

import math
from functools import partial

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Dataset,
    Finding,
    Measure,
    Needs,
    Section,
    Settings,
    format_estimate,
    format_names,
    format_number,
    hookimpl,
)
from auditor.api.decomposition import decompose
from auditor.api.scorecard import SPLIT_LABELS, scored_kinds
from auditor.api.stats import entropy
from auditor.api.thresholds import given_thresholds
from auditor_plugins.checks.decomposition.exhibits import FEWEST_TO_LINE_UP, section_blocks
from auditor_plugins.checks.decomposition.terms import (
    DIFFERENCE,
    FROM_ENVIRONMENT,
    PREDICTIVE,
    WITHIN,
    MethodTerms,
    ranked_alike,
)
from auditor_plugins.shared.references import HIDDEN_CONFOUNDING

_GAINS = {
    WITHIN: "its features say more about the outcome within each environment",
    FROM_ENVIRONMENT: "it gains more from telling environments apart",
    "residual": "its prediction discards less of what its features hold",
}
_FEWEST_TO_CORRELATE = 5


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
            sentences += _across_methods(ranked_alike(shown[-1]))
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
            blocks=tuple(section_blocks(shown)),
        )


def _findings(results: list[MethodTerms]) -> list[Finding]:
    """The reason for every value or interval that is missing. The check makes no test."""
    # Keyed by their message, since methods share the reason why the halves do not apply.
    found: dict[str, Finding] = {}
    for each in results:
        place, method = each.place.lower(), each.method
        finding = partial(Finding, code="decomposition", outcome="not_applicable", split=each.split)
        if not each.defined:
            reason = each.terms[PREDICTIVE].undefined_because
            message = f"There is no decomposition for {method} {place}: {reason}."
            found[message] = finding(message=message, method=method)
            continue
        if reason := each.terms["variation"].undefined_because:
            message = (
                f"Variation, label shift, feature shift and concept shift do not apply {place}: "
                f"{reason}."
            )
            found[message] = finding(code="one-environment", message=message)
        if math.isnan(each.terms[WITHIN].high):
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
    best, *others = ranked_alike(results)
    told = best.terms[PREDICTIVE]
    score = f"{best.score_name} {format_number(best.score.value)}"
    sentences = [
        f'{best.place}, "{best.method}" '
        + (f"scores highest ({score})" if others else f"has {score}")
        + f", and its predictions carry {format_estimate(told)} bits about the outcome."
    ]
    if others:
        sentences.append(_against(best, others[0]))
    if best.terms[FROM_ENVIRONMENT].low > 0:
        bits = format_number(best.bits(FROM_ENVIRONMENT))
        sentences.append(
            f"Of what its features say about the outcome, up to {bits} bits come from telling "
            "environments apart, which may not carry over to a new one."
        )
    if backwards := [each.method for each in results if each.backwards]:
        verb, whose = ("do", "their") if len(backwards) > 1 else ("does", "its")
        sentences.append(
            f"Here {format_names(backwards)} {verb} worse than chance, so {whose} information "
            "points the wrong way."
        )
    return " ".join(sentences)


def _across_methods(ranked: list[MethodTerms]) -> list[str]:
    """No test and no interval for the correlation: the methods are no sample of anything."""
    from scipy import stats

    ranked = [each for each in ranked if not math.isnan(each.score.value)]
    if len(ranked) < FEWEST_TO_LINE_UP:
        return []
    kept, scores = [each.terms[DIFFERENCE] for each in ranked], [e.score.value for e in ranked]
    among, score = f"{ranked[0].place}, among {len(ranked)} methods", ranked[0].score_name
    least = min(each.high for each in kept)
    if not any(each.low > least for each in kept):
        return [f"{among}, none is shown to have more informativeness less residual than another."]
    most = max(ranked, key=lambda each: each.bits(DIFFERENCE))
    said = (
        f'{among}, "{most.method}" has the highest estimate of informativeness less residual, '
        f"{format_estimate(most.terms[DIFFERENCE])} bits"
    )
    if len(ranked) < _FEWEST_TO_CORRELATE or len(set(scores)) == 1:
        return [f"{said}."]
    agreement = stats.spearmanr([each.value for each in kept], scores).statistic
    return [
        f"{said}, and that amount has a rank correlation of {agreement:z.2f} with {score}.",
        "This describes these fits alone and is no test: the methods share their rows, and both "
        "figures come from the same predictions, so some agreement is built in.",
    ]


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
    behind = second.terms[PREDICTIVE]
    if not best.clearly_tells_more_than(second):
        return f'That is no clear lead over "{second.method}" ({format_number(behind.value)}).'
    part, gain = best.main_gain_over(second)
    return (
        f'That is more than the {format_number(behind.value)} of "{second.method}", mainly because '
        f"{_GAINS[part]} (by {format_number(gain)} bits)."
    )


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Decomposing]
