"""The charts and tables: each environment's sizes, and the measures in bits."""

import numpy as np

from auditor.api import (
    OUTCOME_LABELS,
    Block,
    Dataset,
    Estimate,
    Interval,
    IntervalChart,
    TableBlock,
    format_estimate,
    format_number,
    format_p,
)
from auditor.api.coded_columns import outcome_words
from auditor.api.formats import format_label
from auditor.api.stats import weights_at
from auditor_plugins.checks.shift.differences import Difference
from auditor_plugins.checks.shift.groups import Groups
from auditor_plugins.checks.shift.phrases import format_share, format_size, input_name
from auditor_plugins.checks.shift.sizes import Sizes
from auditor_plugins.checks.shift.verdicts import ShiftKind, ShiftVerdict

_MOST_ENVIRONMENTS_LISTED = 60
_MOST_ENVIRONMENTS_DRAWN = 10
# Beside a larger odds ratio, all the others would be drawn as one line.
_LARGEST_DRAWN = 15.0
_SERIES = {"label": "As observed", "concept": "At the same inputs"}
_HEADINGS = _SERIES | {"covariate": "Clearest input"}


def bits_exhibits(
    verdicts: dict[ShiftKind, ShiftVerdict],
    total: Estimate,
    between: str,
    minimum: float,
    notes: tuple[str, ...],
) -> list[Block]:
    rows = [
        (k.measure, k.formula, v.estimate, OUTCOME_LABELS[v.outcome]) for k, v in verdicts.items()
    ]
    rows.append(("dataset_shift", "I(X,Y;E)", total, "Total"))
    chart = IntervalChart(
        title=f"Shift between {between}",
        caption=(
            "How much each part of the data reveals about where a row is from. Zero is no shift; "
            "1 bit would tell two equally large environments apart with certainty. Bars are 95% "
            "intervals. A shift above the line matters. So can one below it, if it is large in one "
            "environment or in a rare outcome. Estimates are lower bounds: a pattern too intricate "
            "to learn from these rows is missed, even by the bars."
        ),
        axis="Bits",
        intervals=tuple(Interval.of(format_label(name), "", bits) for name, _, bits, _ in rows),
        reference=minimum,
    )
    table = TableBlock(
        title="Shift measures",
        caption=" ".join(
            [
                "X is the inputs, Y the outcome and E the environment. Dataset shift = label + "
                "conditional covariate = covariate + concept. Each is a lower bound. The p-values "
                "are for each kind on its own. The outcomes allow for all the tests in this audit, "
                "and for the sizes in each environment.",
                *notes,
            ]
        ),
        columns=("Measure", "Formula", "Bits (95% interval)", "p-value", "Outcome"),
        rows=tuple(
            (format_label(name), formula, format_estimate(bits), format_p(bits.p_value), outcome)
            for name, formula, bits, outcome in rows
        ),
    )
    return [chart, table]


def environment_exhibits(
    data: Dataset, groups: Groups, sizes: Sizes, verdicts: dict[ShiftKind, ShiftVerdict]
) -> list[Block]:
    """They show levels, so do not stand for a shift mainly in an input's effect or in one grade."""

    def is_level(found: Difference) -> bool:
        return found.subject != "slope" and (bool(data.classes) or found.term.outcome is None)

    shown = [k for k, v in verdicts.items() if not v.shown or is_level(v.shown[0])]
    table = _environment_table(
        data, groups, sizes, (*(k.code for k in shown), "hidden-confounding")
    )
    chart = _outcome_chart(data, groups, sizes, tuple(k.code for k in shown if k.term in _SERIES))
    return [chart, table] if chart else [table]


def _outcome_chart(
    data: Dataset, groups: Groups, sizes: Sizes, codes: tuple[str, ...]
) -> IntervalChart | None:
    """Only where there are several environments to draw, and one size for each."""
    judged = groups.compared[groups.judged].tolist()
    if len(judged) < 2 or len(data.classes) > 2:
        return None
    found = {
        name: {each.group: each for each in sizes[term][0].clearest_by_group()}
        for term, name in _SERIES.items()
        if term in sizes
    }
    *_, last = found.values()
    shown = sorted(judged, key=lambda group: -last[group].least)[:_MOST_ENVIRONMENTS_DRAWN]
    intervals = tuple(
        Interval.of(str(groups.names[group]), name, own[group].readable)
        for group in sorted(shown, key=lambda group: -last[group].estimate.value)
        for name, own in found.items()
    )
    if any(each.high is None or each.high > _LARGEST_DRAWN for each in intervals):
        return None
    caption = f"Each environment against {groups.there}, with 95% intervals."
    if len(found) > 1:
        caption += " A difference that remains at the same inputs is not due to the mix of cases."
        caption += "" if data.classes else " It is in standard deviations of what they leave."
    if len(shown) < len(judged):
        caption += f" These are the {len(shown)} of {len(judged)} that differ most clearly."
    return IntervalChart(
        title="The outcome in each environment",
        caption=caption,
        supports=codes,
        axis=f"Odds ratio of {outcome_words(data, 1)}" if data.classes else "Standard deviations",
        intervals=intervals,
        reference=1 if data.classes else 0,
    )


def _environment_table(
    data: Dataset, groups: Groups, sizes: Sizes, codes: tuple[str, ...]
) -> TableBlock:
    """Each environment's rows and outcome, and how far it lies from what it is set against."""
    present, counts = np.unique(data.environment, return_counts=True)
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_ENVIRONMENTS_LISTED])
    compared = {
        heading: {groups.names[each.group]: each for each in sizes[term][0].clearest_by_group()}
        for term, heading in _HEADINGS.items()
        if term in sizes
    }
    heading = f"Share with {outcome_words(data, 1)}" if data.classes else "Mean outcome"
    rows = []
    for code, count in zip(present[shown], counts[shown], strict=True):
        name = data.environments[code]
        own = data.environment == code
        (mean,) = data.task.constant(data.y[own], 1, weights_at(data.weight, own))
        outcome = (format_share if data.classes else format_number)(mean.max())
        if len(data.classes) > 2:
            heading, outcome = "Commonest outcome", f"{data.classes[mean.argmax()]} ({outcome})"
        cells = [_cell(found.get(name), len(data.classes)) for found in compared.values()]
        label = name + (" (held out)" if code in data.held_out else "")
        rows.append((label, f"{count:,}", outcome, *cells))
    caption = []
    if compared:
        scale = "odds ratios" if data.classes else "differences in standard deviations"
        caption.append(
            f"The sizes set an environment against {groups.there}, with 95% intervals that do not "
            f"allow for the number of environments. The outcome's, as observed and at the same "
            f"inputs, are {scale}."
        )
    if _HEADINGS["covariate"] in compared:
        caption.append(
            "The input that differs most clearly is in shares, or its standard deviations."
        )
    if data.task == "survival":
        caption.append(
            "Rows are those whose outcome at the horizon is known. They are weighted to stand for "
            "the censored ones too."
        )
    elif data.weight is not None:
        caption.append("All but the numbers of rows are weighted.")
    if len(shown) < len(counts):
        caption.append(f"These are the {len(shown)} largest of {len(counts)}.")
    return TableBlock(
        title="Environments",
        caption=" ".join(caption),
        supports=codes,
        columns=("Environment", "Rows", heading, *compared),
        rows=tuple(rows),
    )


def _cell(found: Difference | None, classes: int) -> str:
    if found is None or np.isnan(found.estimate.value):
        return ""
    if found.term.is_share:
        shares = " against ".join(map(format_share, (found.here, found.there)))
        return f"{input_name(found.term)}: {shares}"
    size = found.readable
    value, low, high = map(format_size, (size.value, size.low, size.high))
    text = f"{value} ({low} to {high})"
    if found.term.column is not None:
        return f"{input_name(found.term)}: {text}"
    return f"{found.term.outcome}: {text}" if classes > 2 else text
