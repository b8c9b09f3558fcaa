"""Puts the section together."""

from auditor.api import CheckContext, Dataset, Finding, Outcome, Section, format_names
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.checks.attribution.comparisons import find_comparisons
from auditor_plugins.checks.attribution.exhibits import exhibits, measures
from auditor_plugins.checks.attribution.explanations import (
    CODE,
    attribute,
    explain,
    summary,
    unsplit,
)


def attribution_section(data: Dataset, minimum: float, context: CheckContext) -> Section:
    others: list[Finding] = []

    def set_aside(method: str | None, outcome: Outcome, message: str) -> None:
        others.append(Finding(code=CODE, outcome=outcome, message=message, method=method))

    results = []
    for each in context.predictions.values():
        method = each.request.method
        if each.scale == "score" and data.classes:
            message = f"{method} only ranks rows, so it has no error rate to split into causes."
            set_aside(method, "not_applicable", message)
        elif not len(each.rows("ood")):
            message = f"No environment is new to {method}. Name those that are (--holdout)."
            if data.held_out:
                message = f"{method} has no prediction for any held-out row."
            set_aside(method, "not_applicable", message)
        else:
            results.append(each)
    if not context.predictions:
        set_aside(None, "not_applicable", "There are no predictions whose drop could be split.")
    if data.x.columns.empty and data.arrays is None:
        message = "Splitting a drop into causes needs the model's inputs. Tag them as covariates."
        return Section(findings=(Finding(code=CODE, outcome="not_applicable", message=message),))

    comparisons = find_comparisons(data, results, context) if results else {}
    for method, own in comparisons.items():
        covered = {code for each in own for code in each.left_out}
        new = data.held_out or range(len(data.environments))
        if left := [data.environments[code] for code in new if code not in covered]:
            message = (
                f"The drop of {method} in {format_names(left)} is not attributed: that takes "
                f"{FEWEST_UNITS} independent rows there and in the training environments."
            )
            set_aside(method, "inconclusive", message)
    comparisons = {method: own for method, own in comparisons.items() if own}
    if not comparisons:
        return Section(findings=tuple(others))

    smallest = minimum * (1.0 if data.classes else float(data.y.var()))
    attributions = attribute(comparisons, data, smallest, context.alpha)
    findings = [explain(each, data) for each in attributions]
    return Section(
        summary=summary(attributions, findings),
        findings=(*findings, *(f for each in attributions for f in unsplit(each, data)), *others),
        measures=tuple(measure for each in attributions for measure in measures(each, data)),
        blocks=tuple(exhibits(attributions, data)),
    )
