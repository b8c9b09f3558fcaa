"""Chooses what to compare, and lays out the section."""

import numpy as np

from auditor.api import (
    DETERMINED,
    OUTCOME_LABELS,
    CheckContext,
    Dataset,
    Finding,
    Interval,
    IntervalChart,
    Measure,
    Sample,
    Section,
    TableBlock,
    format_estimate,
    format_number,
    format_p,
    share_between_environments,
)
from auditor_plugins.checks.shift.kinds import CONCEPT, COVARIATE, KINDS, LABEL, Kind
from auditor_plugins.checks.shift.unlabelled import unlabelled_shift
from auditor_plugins.checks.shift.verdicts import (
    Verdict,
    deployment_summary,
    hidden_confounding,
    weigh,
)
from auditor_plugins.shared.measured_inputs import measured_inputs

_MOST_ENVIRONMENTS_LISTED = 60


def shift_section(data: Dataset, minimum: float, context: CheckContext) -> Section:
    if data.unlabelled is None:
        return _with_outcomes(data, minimum, context.alpha, context)
    if len(data.environments) == 1:
        return unlabelled_shift(data, minimum, context.alpha, context)
    known = _with_outcomes(data, minimum, context.alpha / 2, context)
    new = unlabelled_shift(data, minimum, context.alpha / 2, context)
    summary = (
        f"{new.summary} The rest is about the environments that have outcomes. {known.summary}"
    )
    return Section(
        summary=summary,
        findings=known.findings + new.findings,
        measures=known.measures + new.measures,
        blocks=known.blocks,
    )


def _with_outcomes(data: Dataset, minimum: float, alpha: float, context: CheckContext) -> Section:
    environment, between = data.environment, "environments"
    if data.held_out:
        environment = np.isin(environment, data.held_out).astype(int)
        between = "training and held-out rows"
    sample = Sample(
        measured_inputs(data, context), data.y, bool(data.classes), environment, data.unit
    )
    information = context.estimator().estimate(sample, context)
    for note in information.notes:
        context.note(note)
    verdicts = weigh(information, sample, minimum, alpha)

    if sample.x.columns.empty:
        return _outcome_only(verdicts[LABEL], between, minimum, data)

    if share_between_environments(data) >= DETERMINED:
        return _margins_only(verdicts, between, minimum, data)

    estimates = {kind.measure: verdicts[kind].estimate for kind in KINDS}
    estimates["dataset_shift"] = information.dataset
    labels = {name: name.replace("_", " ").capitalize() for name in estimates}
    chart = IntervalChart(
        title=f"Shift between {between}",
        caption=(
            "How much each part of the data reveals about where a row is from. Zero is no shift; "
            "1 bit would tell two equally large environments apart with certainty. Bars are 95% "
            "intervals, and the line is the minimum for a concern. Estimates are lower bounds: a "
            "pattern too intricate to learn from these rows is missed, even by the bars."
        ),
        axis="Bits",
        intervals=tuple(
            Interval(label=labels[name], value=e.value, low=e.low, high=e.high)
            for name, e in estimates.items()
        ),
        reference=minimum,
    )
    described = [(kind.formula, OUTCOME_LABELS[verdicts[kind].outcome]) for kind in KINDS]
    described.append(("I(X,Y;E)", "Total"))
    table = TableBlock(
        title="Shift measures",
        caption=" ".join(
            [
                "X is the inputs, Y the outcome and E the environment. Dataset shift = label + "
                "conditional covariate = covariate + concept. Each is a lower bound. The p-values "
                "are unadjusted; the outcomes allow for all the tests in this audit.",
                *information.notes,
            ]
        ),
        columns=("Measure", "Formula", "Bits (95% interval)", "p-value", "Outcome"),
        rows=tuple(
            (labels[name], formula, format_estimate(e), format_p(e.p_value), outcome)
            for (name, e), (formula, outcome) in zip(estimates.items(), described, strict=True)
        ),
    )
    findings = [verdict.finding(between, minimum) for verdict in verdicts.values()]
    return Section(
        summary=deployment_summary(verdicts),
        findings=(*findings, hidden_confounding(verdicts)),
        measures=tuple(Measure.of(name, estimate, "bits") for name, estimate in estimates.items()),
        blocks=(chart, table, _environment_table(data)),
    )


def _outcome_only(label: Verdict, between: str, minimum: float, data: Dataset) -> Section:
    """With no inputs the other measures are trivial, and must not read as an all-clear."""
    message = "With no covariates or images, only a shift in the outcome can be measured."
    others = Finding(code=COVARIATE.code, outcome="not_applicable", message=message)
    return Section(
        findings=(label.finding(between, minimum), others),
        measures=(Measure.of(LABEL.measure, label.estimate, "bits"),),
        blocks=(_environment_table(data),),
    )


def _margins_only(
    verdicts: dict[Kind, Verdict], between: str, minimum: float, data: Dataset
) -> Section:
    """The conditional shifts compare like cases across environments, and here there are none."""
    message = (
        "Each environment has its own outcome, so the data cannot show whether the same inputs "
        "mean the same outcome everywhere, nor whether the inputs follow the outcome or the place."
    )
    shown = [verdicts[LABEL], verdicts[COVARIATE]]
    unknown = Finding(code=CONCEPT.code, outcome="not_applicable", message=message)
    return Section(
        summary=message,
        findings=(*(verdict.finding(between, minimum) for verdict in shown), unknown),
        measures=tuple(Measure.of(each.kind.measure, each.estimate, "bits") for each in shown),
        blocks=(_environment_table(data),),
    )


def _environment_table(data: Dataset) -> TableBlock:
    sizes = np.bincount(data.environment)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_ENVIRONMENTS_LISTED])
    if data.task == "binary":
        heading = f"Share with outcome {data.classes[1]}"
    else:
        heading = "Commonest outcome" if data.classes else "Mean outcome"

    def outcome(code: int) -> str:
        y = data.y[data.environment == code]
        if data.task != "multiclass":
            return format_number(y.mean())
        counts = np.bincount(y)
        return f"{data.classes[counts.argmax()]} ({format_number(counts.max() / len(y))})"

    return TableBlock(
        title="Environments",
        caption=f"The {len(shown)} largest of {len(sizes)}." if len(shown) < len(sizes) else "",
        columns=("Environment", "Rows", heading),
        rows=tuple(
            (
                data.environments[code] + " (held out)" * (code in data.held_out),
                f"{sizes[code]:,}",
                outcome(code),
            )
            for code in shown
        ),
    )
