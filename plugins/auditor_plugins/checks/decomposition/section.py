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
from auditor_plugins.checks.decomposition.account import PLACES, Account, findings, summary
from auditor_plugins.checks.decomposition.identity import FROM_ENVIRONMENT, PREDICTIVE, TERMS
from auditor_plugins.checks.decomposition.terms import terms_by_split

_SIGNS = {1.0: "+", -1.0: "−", 0.5: "+ ½", -0.5: "− ½"}
_LOWER_BOUNDS = (
    "The terms are lower bounds in size: a pattern too intricate to learn from these rows is "
    "missed, and the true amount can then lie beyond its interval."
)


def decomposition_section(
    data: Dataset, max_rows: int, components: int, context: CheckContext
) -> Section:
    accounts = [
        Account.of(predictions, split, terms, data, context)
        for predictions in context.predictions.values()
        for split, terms in terms_by_split(predictions, data, context, max_rows, components).items()
    ]
    if not accounts:
        message = "No method was run, so there is nothing to decompose."
        nothing = Finding(code="decomposition", outcome="not_applicable", message=message)
        return Section(findings=(nothing,))
    by_split = [[each for each in accounts if each.split == s and each.defined] for s in PLACES]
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


def _spoken(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _chart(accounts: list[Account]) -> IntervalChart:
    rows = [(f"{_SIGNS[t.weight]} {_spoken(t.name)}", t.name, t.weight) for t in TERMS]
    rows.append((f"= {_spoken(PREDICTIVE)}", PREDICTIVE, 1.0))
    intervals = []
    for label, name, weight in rows:
        for each in accounts:
            term = each.terms[name]
            if math.isnan(term.value):
                continue
            low, high = sorted((weight * term.low, weight * term.high))
            series = f"{each.method} ({each.score_name} {format_number(each.score.value)})"
            intervals.append(
                Interval(label=label, series=series, value=weight * term.value, low=low, high=high)
            )
    return IntervalChart(
        title=f"What adds up to each method's information, {PLACES[accounts[0].split]}",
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
            **{f"{_spoken(t.name)}, {t.formula}": each.terms[t.name] for t in TERMS},
            "Sum of the four halves": each.terms[FROM_ENVIRONMENT],
            "Sum of all six": Estimate(each.total),
            f"{_spoken(PREDICTIVE)}, I(Y;Ŷ)": each.terms[PREDICTIVE],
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
        columns=("Method", "Term", *(PLACES[group[0].split].capitalize() for group in groups)),
        rows=tuple((*key, *values) for key, values in rows.items()),
    )
