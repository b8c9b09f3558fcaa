"""Lays out the section."""

import math

from auditor.api import (
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    Interval,
    IntervalChart,
    Measure,
    Section,
    TableBlock,
    format_estimate,
    format_number,
)
from auditor.api.decomposition import TERM_WEIGHTS, decompose
from auditor.api.scorecard import SPLIT_LABELS, scored_kinds
from auditor_plugins.checks.decomposition.account import (
    FROM_ENVIRONMENT,
    PREDICTIVE,
    Account,
    findings,
    summary,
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


def decomposition_section(
    data: Dataset, max_rows: int, components: int, context: CheckContext
) -> Section:
    accounts = [
        Account.of(each, kind, decompose(each, data, kind, context, max_rows, components), data)
        for each in context.predictions.values()
        for kind in scored_kinds(each)
    ]
    if not accounts:
        message = "No method was run, so there is nothing to decompose."
        nothing = Finding(code="decomposition", outcome="not_applicable", message=message)
        return Section(findings=(nothing,))
    by_split = [[a for a in accounts if a.split == kind and a.defined] for kind in SPLIT_LABELS]
    shown = [group for group in by_split if group]
    return Section(
        summary=" ".join(summary(group) for group in reversed(shown)),
        findings=tuple(findings(accounts)),
        measures=tuple(
            Measure.of(name, estimate, "bits", method=each.method, split=each.split)
            for each in accounts
            for name, estimate in each.terms.items()
        ),
        blocks=(*map(_chart, shown), *([_table(shown)] if shown else [])),
    )


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _chart(accounts: list[Account]) -> IntervalChart:
    intervals = []
    for name, weight in (TERM_WEIGHTS | {PREDICTIVE: 1.0}).items():
        label = f"{'=' if name == PREDICTIVE else _SIGNS[weight]} {_label(name)}"
        for each in accounts:
            if not math.isnan(each.terms[name].value):
                series = f"{each.method} ({each.score_name} {format_number(each.score.value)})"
                intervals.append(Interval.of(label, series, each.terms[name] * weight))
    place = SPLIT_LABELS[accounts[0].split].lower()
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


def _table(groups: list[list[Account]]) -> TableBlock:
    def cells(each: Account) -> dict[str, Estimate]:
        return {
            **{f"{_label(name)}, {text}": each.terms[name] for name, text in _FORMULAS.items()},
            "Sum of the four halves": each.terms[FROM_ENVIRONMENT],
            "Sum of all six": Estimate(sum(w * each.bits(t) for t, w in TERM_WEIGHTS.items())),
            f"{_label(PREDICTIVE)}, I(Y;Ŷ)": each.terms[PREDICTIVE],
            each.score_name[0].upper() + each.score_name[1:]: each.score,
        }

    rows: dict[tuple[str, str], list[str]] = {}
    for column, group in enumerate(groups):
        for each in group:
            for label, estimate in cells(each).items():
                row = rows.setdefault((each.method, label), ["not applicable"] * len(groups))
                if not math.isnan(estimate.value):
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
        columns=("Method", "Term", *(SPLIT_LABELS[group[0].split] for group in groups)),
        rows=tuple((*key, *values) for key, values in rows.items()),
    )
