"""The check `shift`: chooses what to compare, and lays out the section."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from auditor.api import (
    BASIC_TASKS,
    DETERMINED,
    OUTCOME_LABELS,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Finding,
    Interval,
    IntervalChart,
    Measure,
    Needs,
    Sample,
    Section,
    Settings,
    TableBlock,
    format_estimate,
    format_number,
    format_p,
    hookimpl,
    share_between_environments,
    with_unlabelled,
)
from auditor.api.formats import format_label
from auditor_plugins.checks.shift.verdicts import (
    CONCEPT,
    COVARIATE,
    KINDS,
    LABEL,
    ShiftKind,
    deployment_summary,
    hidden_confounding,
    judge_shifts,
)
from auditor_plugins.shared.measured_inputs import measured_inputs
from auditor_plugins.shared.references import HIDDEN_CONFOUNDING

_MOST_ENVIRONMENTS_LISTED = 60
_MOST_UNLABELLED = 5


class ShiftSettings(Settings):
    minimum: float = Field(
        default=0.005, gt=0, le=1, description="The smallest shift that is a concern, in bits."
    )


class Shift(Check):
    """What differs between environments: the outcome, the inputs, or the relation between them."""

    id = "shift"
    title = "Kind of shift"
    needs = Needs(BASIC_TASKS, environments=2, outcomes_everywhere=False)
    quick = True
    order = 10
    alpha_weight = 4.0
    uses_estimator = True
    concerns = (
        Concern(
            code="concept-shift",
            headline="The same inputs mean different outcomes in different environments",
            gravity=24,
            question="transfer",
            remedy="Validate on labelled cases from each new environment before use, and expect "
            "to recalibrate or refit there.",
        ),
        Concern(
            code="hidden-confounding",
            headline="Something unrecorded may lie behind the differences",
            gravity=26,
            question="confounding",
            remedy="Ask what differs between the environments but is not in the data, and record "
            "it or a proxy for it.",
        ),
        Concern(
            code="label-shift",
            headline="The outcome is distributed differently between environments",
            gravity=60,
            question="transfer",
            remedy="Check calibration in each new environment, and reset decision thresholds "
            "there.",
        ),
        Concern(
            code="covariate-shift",
            headline="The inputs differ between environments",
            gravity=70,
            question="transfer",
            remedy="Check that the training data covers the cases that a new environment will see.",
        ),
        Concern(
            code="conditional-covariate-shift",
            headline="Cases with the same outcome differ between environments",
            gravity=72,
            question="transfer",
            remedy="Look for differences in how the inputs are measured or recorded, and in who "
            "is included.",
        ),
    )
    sees_transforms = True
    how = (
        "With Y the target, X the inputs and E the environment, the estimator measures label shift "
        "I(Y;E), covariate shift I(X;E), conditional covariate shift I(X;E|Y) and concept shift "
        "I(Y;E|X), as mutual information in bits. Each is tested against zero. Where environments "
        "are held out, E is whether a row is held out. All four together are the pattern of a "
        "hidden confounder."
    )
    assumes = (
        "Concept shift can be seen only where the environments' inputs overlap. Two unrelated "
        "shifts give the same pattern as a hidden confounder, and a confounder that is alike in "
        "every environment gives none."
    )
    references = (HIDDEN_CONFOUNDING,)
    settings: ShiftSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        minimum = self.settings.minimum
        if data.unlabelled is None:
            return _with_outcomes(data, minimum, context.alpha, context)
        if len(data.environments) == 1:
            return _without_outcomes(data, minimum, context.alpha, context)
        known = _with_outcomes(data, minimum, context.alpha / 2, context)
        new = _without_outcomes(data, minimum, context.alpha / 2, context)
        rest = "The rest is about the environments that have outcomes."
        return Section(
            summary=f"{new.summary} {rest} {known.summary}",
            findings=known.findings + new.findings,
            measures=known.measures + new.measures,
            blocks=known.blocks,
        )


def _with_outcomes(data: Dataset, minimum: float, alpha: float, context: CheckContext) -> Section:
    environment, between = data.environment, "environments"
    if data.held_out:
        environment = data.is_held_out.astype(int)
        between = "training and held-out rows"
    sample = Sample(
        measured_inputs(data, context), data.y, bool(data.classes), environment, data.unit
    )
    information = context.estimator().estimate(sample, context)
    for note in information.notes:
        context.note(note)
    verdicts = judge_shifts(information, sample, minimum, alpha)

    def only(shown: list[ShiftKind], unknown: ShiftKind, why: str, summary: str = "") -> Section:
        findings = [verdicts[kind].finding(between, minimum) for kind in shown]
        findings.append(Finding(code=unknown.code, outcome="not_applicable", message=why))
        measures = tuple(Measure.of(k.measure, verdicts[k].estimate, "bits") for k in shown)
        blocks = (_environment_table(data),)
        return Section(summary=summary, findings=tuple(findings), measures=measures, blocks=blocks)

    if sample.x.columns.empty:
        # The other measures are then trivial, and must not read as an all-clear.
        why = "With no covariates or images, only a shift in the outcome can be measured."
        return only([LABEL], COVARIATE, why)
    if share_between_environments(data) >= DETERMINED:
        why = (
            "Each environment has its own outcome, so the data cannot show whether the same inputs "
            "mean the same outcome everywhere, nor whether the inputs follow the outcome or the "
            "place."
        )
        return only([LABEL, COVARIATE], CONCEPT, why, summary=why)

    estimates = {kind.measure: verdicts[kind].estimate for kind in KINDS}
    estimates["dataset_shift"] = information.dataset
    chart = IntervalChart(
        title=f"Shift between {between}",
        caption=(
            "How much each part of the data reveals about where a row is from. Zero is no shift; "
            "1 bit would tell two equally large environments apart with certainty. Bars are 95% "
            "intervals, and the line is the minimum for a concern. Estimates are lower bounds: a "
            "pattern too intricate to learn from these rows is missed, even by the bars."
        ),
        axis="Bits",
        intervals=tuple(Interval.of(format_label(name), "", e) for name, e in estimates.items()),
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
            (format_label(name), formula, format_estimate(e), format_p(e.p_value), outcome)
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


def _without_outcomes(
    data: Dataset, minimum: float, alpha: float, context: CheckContext
) -> Section:
    """The largest environments that have no outcomes, each against the training rows."""
    every = with_unlabelled(data)
    summary = "Where there are no outcomes, only a shift in the inputs can be seen."
    if (x := measured_inputs(every, context)).columns.empty:
        return Section(summary=summary)
    first = len(data.environments)
    training = (every.environment < first) & ~np.isin(every.environment, data.held_out)
    sizes = np.bincount(every.environment)[first:]
    codes = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_UNLABELLED]) + first
    # An estimator needs a target. What the inputs say of the environment does not depend on it.
    coins = np.random.default_rng(context.seed).integers(2, size=len(every))
    findings, measures = [], []
    for code in codes:
        name, there = every.environments[code], every.environment == code
        rows = training | there
        inputs = x[rows].reset_index(drop=True)
        sample = Sample(inputs, coins[rows], True, there[rows].astype(int), every.unit[rows])
        information = context.estimator().estimate(sample, context)
        verdict = judge_shifts(information, sample, minimum, alpha / len(codes))[COVARIATE]
        kind = replace(COVARIATE, meaning="What that costs cannot be measured without outcomes.")
        finding = replace(verdict, kind=kind).finding(f'"{name}" and the training rows', minimum)
        findings.append(finding.model_copy(update={"environment": name}))
        measures.append(Measure.of(COVARIATE.measure, verdict.estimate, "bits", environment=name))
    if len(codes) < len(sizes):
        summary += f" The {len(codes)} largest of {len(sizes)} such environments were measured."
    return Section(summary=summary, findings=tuple(findings), measures=tuple(measures))


def _environment_table(data: Dataset) -> TableBlock:
    present, sizes = np.unique(data.environment, return_counts=True)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_ENVIRONMENTS_LISTED])
    heading = f"Share with outcome {data.classes[1]}" if data.classes else "Mean outcome"
    rows = []
    for code, size in zip(present[shown], sizes[shown], strict=True):
        name = data.environments[code] + (" (held out)" if code in data.held_out else "")
        (mean,) = data.task.constant(data.y[data.environment == code], 1)
        outcome = format_number(mean.max())
        if data.task == "multiclass":
            heading, outcome = "Commonest outcome", f"{data.classes[mean.argmax()]} ({outcome})"
        rows.append((name, f"{size:,}", outcome))
    return TableBlock(
        title="Environments",
        caption=f"The {len(shown)} largest of {len(sizes)}." if len(shown) < len(sizes) else "",
        columns=("Environment", "Rows", heading),
        rows=tuple(rows),
    )


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Shift]
