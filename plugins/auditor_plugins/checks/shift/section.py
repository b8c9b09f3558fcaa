"""Chooses what to compare, and puts the section together."""

import numpy as np
from threadpoolctl import threadpool_limits

from auditor.api import (
    DETERMINED,
    CheckContext,
    Dataset,
    Finding,
    Measure,
    Sample,
    Section,
    format_names,
    share_between_environments,
    with_unlabelled,
)
from auditor.api.stats import weights_at
from auditor_plugins.checks.shift.exhibits import bits_exhibits, environment_exhibits
from auditor_plugins.checks.shift.findings import ShiftFindings
from auditor_plugins.checks.shift.groups import Groups
from auditor_plugins.checks.shift.phrases import Phrases
from auditor_plugins.checks.shift.sizes import measure_input_sizes, measure_sizes
from auditor_plugins.checks.shift.verdicts import CONCEPT, COVARIATE, KINDS, LABEL, judge_shifts
from auditor_plugins.shared.densities import least_alike
from auditor_plugins.shared.measured_inputs import measured_inputs

_MOST_UNLABELLED = 5


def shift_section(data: Dataset, minimum: float, context: CheckContext) -> Section:
    if data.unlabelled is None:
        return _with_outcomes(data, minimum, context.alpha, context)
    if len(data.environments) == 1:
        return _without_outcomes(data, minimum, context.alpha, context)
    # Inputs that differ are easy to see, so they need little of the chance of a false alarm.
    known = _with_outcomes(data, minimum, 0.9 * context.alpha, context)
    new = _without_outcomes(data, minimum, 0.1 * context.alpha, context)
    rest = "The rest is about the environments that have outcomes."
    return Section(
        summary=f"{new.summary} {rest} {known.summary}",
        findings=known.findings + new.findings,
        measures=known.measures + new.measures,
        blocks=known.blocks,
    )


def _with_outcomes(data: Dataset, minimum: float, alpha: float, context: CheckContext) -> Section:
    groups, x = Groups.of(data), measured_inputs(data, context)
    environment = groups.code if groups.against_training else data.environment
    sample = Sample(x, data.y, bool(data.classes), environment, data.unit, data.weight)
    information = context.estimator().estimate(sample, context)
    for note in information.notes:
        context.note(note)

    kinds, omitted = KINDS, None
    if x.columns.empty:
        # The other measures are then trivial, and must not read as an all-clear.
        why = "With no covariates or images to compare, only a shift in the outcome was measured."
        kinds, omitted = (LABEL,), _not_applicable(COVARIATE.code, why)
    elif share_between_environments(data) >= DETERMINED:
        why = (
            "Each environment has its own outcome, so the data cannot show whether the same inputs "
            "mean the same outcome everywhere, nor whether the inputs follow the outcome or the "
            "place."
        )
        kinds, omitted = (LABEL, COVARIATE), _not_applicable(CONCEPT.code, why)
    # Its matrices are too small to gain from a second thread.
    with threadpool_limits(1):
        sizes = measure_sizes(data, x, groups, [kind.term for kind in kinds], context)
    verdicts = judge_shifts(information, sizes, groups, minimum, alpha, kinds)
    phrases = Phrases(groups, data)
    words = ShiftFindings(verdicts, phrases, information.overlap, bool(data.classes))

    findings = [*map(words.of, kinds), omitted or words.hidden_confounding()]
    measures = [Measure.of(kind.measure, verdicts[kind].estimate, "bits") for kind in kinds]
    blocks, sentences = [], [omitted.message if omitted else words.summary()]
    if not omitted:
        total = information.dataset
        measures.append(Measure.of("dataset_shift", total, "bits"))
        blocks = bits_exhibits(verdicts, total, groups.between, minimum, information.notes)
    measures += [measure for own in sizes.values() for each in own for measure in each.measures()]
    if nested := [name for name in data.nested if name in data.x]:
        sentences.append(f"Left out, as finer names for the place: {format_names(nested)}.")
    return Section(
        summary=" ".join(sentences),
        findings=tuple(findings),
        measures=tuple(measures),
        blocks=(*environment_exhibits(data, groups, sizes, verdicts), *blocks),
    )


def _not_applicable(code: str, why: str) -> Finding:
    return Finding(code=code, outcome="not_applicable", message=why)


def _without_outcomes(
    data: Dataset, minimum: float, alpha: float, context: CheckContext
) -> Section:
    """The least familiar environments that have no outcomes, each against the training rows."""
    every = with_unlabelled(data)
    summary = "Where there are no outcomes, only a shift in the inputs can be seen."
    if (x := measured_inputs(every, context)).columns.empty:
        return Section(summary=summary)
    first = len(data.environments)
    new = np.arange(first, len(every.environments))
    reference = np.isin(np.arange(len(every.environments)), [*data.held_out, *new], invert=True)
    training = reference[every.environment]
    codes = least_alike(x, every, new, reference, _MOST_UNLABELLED, context.seed)
    # An estimator needs a target. What the inputs say of the environment does not depend on it.
    coins = np.random.default_rng(context.seed).integers(2, size=len(every))
    findings, measures = [], []
    for code in codes:
        name, there = every.environments[code], every.environment == code
        rows = training | there
        inputs, unit = x[rows].reset_index(drop=True), every.unit[rows]
        weights = weights_at(every.weight, rows)
        groups = Groups.one_against_training(there[rows], name, unit, weights)
        sample = Sample(inputs, coins[rows], True, groups.code, unit, weights)
        information = context.estimator().estimate(sample, context)
        sizes = measure_input_sizes(inputs, groups, unit, weights, context)
        verdicts = judge_shifts(information, sizes, groups, minimum, alpha / len(new), (COVARIATE,))
        phrases = Phrases(groups, data)
        finding = ShiftFindings(verdicts, phrases, information.overlap, False).of(COVARIATE)
        findings.append(finding.model_copy(update={"environment": name}))
        bits = verdicts[COVARIATE].estimate
        measures.append(Measure.of(COVARIATE.measure, bits, "bits", environment=name))
        measures += [
            measure for each in sizes.get(COVARIATE.term, []) for measure in each.measures()
        ]
    if len(codes) < len(new):
        summary += (
            f" Of {len(new)} such environments, the {len(codes)} whose single columns differ most "
            "were measured."
        )
    return Section(summary=summary, findings=tuple(findings), measures=tuple(measures))
