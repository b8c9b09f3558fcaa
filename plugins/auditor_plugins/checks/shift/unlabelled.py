"""Shift in the inputs of environments that have no outcomes."""

from dataclasses import replace

import numpy as np

from auditor.api import CheckContext, Dataset, Measure, Sample, Section, with_unlabelled
from auditor_plugins.checks.shift.kinds import COVARIATE
from auditor_plugins.checks.shift.verdicts import weigh
from auditor_plugins.shared.measured_inputs import measured_inputs

_MOST_ENVIRONMENTS = 5


def unlabelled_shift(data: Dataset, minimum: float, alpha: float, context: CheckContext) -> Section:
    """The largest of them, each against the rows that a model would learn from."""
    every = with_unlabelled(data)
    summary = "Where there are no outcomes, only a shift in the inputs can be seen."
    if (x := measured_inputs(every, context)).columns.empty:
        return Section(summary=summary)
    first = len(data.environments)
    training = (every.environment < first) & ~np.isin(every.environment, data.held_out)
    sizes = np.bincount(every.environment)[first:]
    codes = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_ENVIRONMENTS]) + first
    # An estimator needs a target. What the inputs say of the environment does not depend on it.
    coins = np.random.default_rng(context.seed).integers(2, size=len(every))
    findings, measures = [], []
    for code in codes:
        name, there = every.environments[code], every.environment == code
        rows = training | there
        inputs = x[rows].reset_index(drop=True)
        sample = Sample(inputs, coins[rows], True, there[rows].astype(int), every.unit[rows])
        information = context.estimator().estimate(sample, context)
        verdict = weigh(information, sample, minimum, alpha / len(codes))[COVARIATE]
        kind = replace(COVARIATE, meaning="What that costs cannot be measured without outcomes.")
        finding = replace(verdict, kind=kind).finding(f'"{name}" and the training rows', minimum)
        findings.append(finding.model_copy(update={"environment": name}))
        measures.append(Measure.of(COVARIATE.measure, verdict.estimate, "bits", environment=name))
    if len(codes) < len(sizes):
        summary += f" The {len(codes)} largest of {len(sizes)} such environments were measured."
    return Section(summary=summary, findings=tuple(findings), measures=tuple(measures))
