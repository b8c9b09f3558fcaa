"""The section's charts and tables."""

import math

from auditor.api import (
    Block,
    Estimate,
    Interval,
    IntervalChart,
    TableBlock,
    format_estimate,
    format_number,
)
from auditor.api.decomposition import TERM_WEIGHTS
from auditor.api.formats import capitalised, format_label
from auditor_plugins.checks.decomposition.terms import (
    DIFFERENCE,
    FROM_ENVIRONMENT,
    PREDICTIVE,
    WITHIN,
    MethodTerms,
    ranked_alike,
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
_LOSSES = {
    WITHIN: "Its features know less",
    FROM_ENVIRONMENT: "Gains less from environments",
    "residual": "Discards more",
}
FEWEST_TO_LINE_UP = 3
_MOST_IN_FULL = 5


def section_blocks(groups: list[list[MethodTerms]]) -> list[Block]:
    """From the defined results of each split, the one where methods are judged last."""
    if not groups:
        return []
    ranked = ranked_alike(groups[-1])
    across: list[Block] = []
    if len(ranked) >= FEWEST_TO_LINE_UP:
        across = [_difference_chart(ranked), _reasons_table(ranked)]
    note = ""
    if len({each.method for group in groups for each in group}) > _MOST_IN_FULL:
        kept = {each.method for each in ranked[:_MOST_IN_FULL]}
        groups = [own for group in groups if (own := [e for e in group if e.method in kept])]
        note = (
            f" Shown are the methods that score highest {ranked[0].place.lower()}. The report's "
            "measures have every method."
        )
    return [*across, *(_terms_chart(group, note) for group in groups), _terms_table(groups, note)]


def _with_score(each: MethodTerms) -> str:
    return f"{each.method}: {each.score_name} {format_number(each.score.value)}"


def _difference_chart(ranked: list[MethodTerms]) -> IntervalChart:
    """The paper's Figure 4. Rows keep every name readable, where points would overlap."""
    score, place = ranked[0].score_name, ranked[0].place.lower()
    return IntervalChart(
        title=f"Informativeness less residual against {score}, {place}",
        caption=(
            f"Methods are in order of {score} with the environments pooled, the highest first. "
            "Informativeness less residual is what a method's features say about the outcome "
            "within an environment, less what its prediction discards. If it explains the order, "
            "the marks move left down the chart. Bars are 95% intervals for each method alone. "
            "Where a pattern is too intricate to learn from these rows, the truth can lie above."
        ),
        axis="Informativeness less residual, in bits",
        intervals=tuple(Interval.of(_with_score(e), "", e.terms[DIFFERENCE]) for e in ranked),
        reference=0.0,
    )


def _reasons_table(ranked: list[MethodTerms]) -> TableBlock:
    best = ranked[0]
    names = {
        WITHIN: "Features know",
        "residual": "Discarded",
        FROM_ENVIRONMENT: "From environments",
        PREDICTIVE: "In all",
    }
    names = {n: label for n, label in names.items() if not math.isnan(best.terms[n].value)}
    return TableBlock(
        title=f"Where each method loses, {best.place.lower()}",
        caption=(
            "In bits: conditional informativeness, the residual, any sum of the four halves, and "
            "what the prediction says about the outcome in all. A gap to the first method is clear "
            "if their 95% intervals for that total are apart. The part with the largest estimated "
            "loss is then named, which is less sure. Some methods show more of their features than "
            "others, which raises the first two alike."
        ),
        columns=("Method", capitalised(best.score_name), *names.values(), "Against the first"),
        rows=tuple(
            (
                each.method,
                format_number(each.score.value),
                *(f"{each.bits(name):z.3f}" for name in names),
                _reason(each, best),
            )
            for each in ranked
        ),
    )


def _reason(each: MethodTerms, best: MethodTerms) -> str:
    if each.backwards:
        return "Worse than chance"
    if each is best:
        return ""
    if best.clearly_tells_more_than(each):
        return _LOSSES[best.main_gain_over(each)[0]]
    if each.clearly_tells_more_than(best):
        return "Tells more, yet scores lower"
    return "No clear gap in bits"


def _terms_chart(results: list[MethodTerms], note: str) -> IntervalChart:
    intervals = []
    for name, weight in (TERM_WEIGHTS | {PREDICTIVE: 1.0}).items():
        label = f"{'=' if name == PREDICTIVE else _SIGNS[weight]} {format_label(name)}"
        for each in results:
            if not math.isnan(each.terms[name].value):
                intervals.append(Interval.of(label, _with_score(each), each.terms[name] * weight))
    place = results[0].place.lower()
    return IntervalChart(
        title=f"What adds up to each method's information, {place}",
        caption=(
            "The rows add up to the last, so a method wins where it lies further right. "
            "Conditional informativeness is what its features say about the outcome within an "
            "environment, and the residual is the part that its prediction discards. A model that "
            "is reliably wrong is informative too, so read the score in the legend. Bars are 95% "
            f"intervals. {_LOWER_BOUNDS}{note}"
        ),
        axis="Bits added",
        intervals=tuple(intervals),
        reference=0.0,
    )


def _terms_table(groups: list[list[MethodTerms]], note: str) -> TableBlock:
    def cells(each: MethodTerms) -> dict[str, Estimate]:
        return {
            **{
                f"{format_label(term)}, {text}": each.terms[term]
                for term, text in _FORMULAS.items()
            },
            "Sum of the four halves": each.terms[FROM_ENVIRONMENT],
            "Sum of all six": Estimate(sum(w * each.bits(t) for t, w in TERM_WEIGHTS.items())),
            f"{format_label(PREDICTIVE)}, I(Y;Ŷ)": each.terms[PREDICTIVE],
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
            f"{_LOWER_BOUNDS} The sum of the halves is then too high.{note}"
        ),
        columns=("Method", "Term", *(group[0].place for group in groups)),
        rows=tuple((*key, *values) for key, values in rows.items()),
    )
