"""Puts the section together."""

import math

import numpy as np

from auditor.api import CheckContext, Dataset, Estimate, Measure, Section
from auditor_plugins.checks.decomposition.terms import terms_by_split
from auditor_plugins.checks.performance.findings import undefined_findings
from auditor_plugins.checks.tiers import findings
from auditor_plugins.checks.tiers.exhibits import exhibits, sign_table
from auditor_plugins.checks.tiers.signs import sign_consistency
from auditor_plugins.checks.tiers.trials import Trial, run_trials

_ROWS_FOR_TERMS = 5000


def tiers_section(data: Dataset, minimum: float, terms: bool, context: CheckContext) -> Section:
    trials = run_trials(data, context)
    if not trials:
        return Section(findings=(findings.nothing_to_compare(data),))
    measures = []
    for trial in trials:
        about = {"method": trial.method, "covariates": trial.key}
        measures += [m.model_copy(update=about) for m in trial.card.measures(data)]
        measures += [
            Measure.of(f"{findings.headline(data)}_gain", gain, split=kind, **about)
            for kind, gain in trial.gains.items()
        ]
    blocks = exhibits(trials, data)
    consistency = {}
    for method in dict.fromkeys(trial.method for trial in trials):
        nested = [t for t in trials if t.method == method and t.key != "stable"]
        if terms and any(trial.gains for trial in nested):
            consistency[method], found = _signs(nested, data, context)
            measures += found
    if any(consistency.values()):
        blocks.append(sign_table(consistency))
    return Section(
        summary=findings.summary(trials, data),
        findings=(
            *findings.verdicts(trials, data, minimum, context.alpha),
            *undefined_findings([trials[0].card], data),
        ),
        measures=tuple(measures),
        blocks=tuple(blocks),
    )


def _signs(
    nested: list[Trial], data: Dataset, context: CheckContext
) -> tuple[dict[str, Estimate], list[Measure]]:
    """One method's sign consistency by term, and the measures behind it."""
    method = nested[0].method
    distinct = {trial.predictions.request: trial.predictions for trial in nested}
    terms = {r: terms_by_split(p, data, context, _ROWS_FOR_TERMS) for r, p in distinct.items()}
    measures = [
        Measure.of(name, estimate, "bits", method=method, split=kind, covariates=trial.key)
        for trial in nested
        for kind, each in terms[trial.predictions.request].items()
        for name, estimate in each.items()
        if not math.isnan(estimate.value)
    ]
    shares = sign_consistency(list(terms.values()))
    measures += [Measure.of(f"sign_consistency_{k}", e, method=method) for k, e in shares.items()]
    if shares:
        steps = [share.n for share in shares.values()]
        overall = float(np.average([share.value for share in shares.values()], weights=steps))
        measures.append(
            Measure(name="sign_consistency", value=overall, n=sum(steps), method=method)
        )
    return shares, measures
