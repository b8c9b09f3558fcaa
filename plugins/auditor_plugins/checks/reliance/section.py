"""Which confounder each method's predictions carry, in words."""

from dataclasses import replace
from functools import partial

from auditor.api import (
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    Measure,
    PredictedRows,
    Section,
    format_names,
)
from auditor_plugins.checks.reliance.charts import charts
from auditor_plugins.checks.reliance.verdicts import OUTCOMES, Cause, Verdict, explained, verdicts
from auditor_plugins.shared.leaning import Judged

_CODE = "confounder-reliance"
_MEANINGS: dict[Cause, str] = {
    "collider": "Over all rows they hardly depend on it, so this is no fault: two causes of an "
    "outcome are linked among rows that share it.",
    "inputs": "This is no fault, since a bias that matters is ruled out. A sound model shows it "
    "when the confounder goes with inputs that matter in their own right.",
    "bias": "They depend on it over all rows too, and the tagged inputs' own effects do not "
    "account for that.",
    "unexplained": "They depend on it over all rows too. These data cannot show whether that is "
    "bias, or real signal that goes with it.",
    "unsettled": "A sound model can show this too, and these rows cannot tell whether it is bias.",
}


def reliance_section(data: Dataset, minimum: float, context: CheckContext) -> Section:
    fitted = {request.method: each for request, each in context.predictions.items() if each.fits}
    if not fitted:
        return Section.only(_CODE, "not_applicable", "There are no predictions to test.")
    models = {method: Judged.of(data, each) for method, each in fitted.items()}
    scored = {method: _by_fit(each) for method, each in models.items()}
    found = verdicts(scored, minimum, context.alpha)
    known = context.workings.get("control", {})
    found = explained(found, data, models, context.analysis("control"), known, context.alpha)

    records = (each.fits[0].control for each in fitted.values())
    stand_ins = {record.baseline for record in records if record}
    findings = []
    for method in scored:
        subject = "the stand-in " * (method in stand_ins) + f'"{method}"'
        findings += _findings([each for each in found if each.method == method], subject, minimum)
    measure = partial(Measure.of, "confounder_reliance", unit="partial R²")
    return Section(
        summary=_summary(found),
        findings=tuple(findings),
        measures=tuple(
            measure(each.own.share, method=each.method, confounder=each.confounder)
            for each in found
        ),
        blocks=tuple(charts(found, scored, minimum)),
    )


def _by_fit(model: Judged) -> PredictedRows:
    """Held-out rows are scored by a fit of their own. How it differs from the other fits would
    look like reliance on any confounder that goes with the environment."""
    held = model.scored.rows.is_held_out & (not model.supplied)
    return replace(model.scored, model=2 * model.scored.model + held)


def _findings(found: list[Verdict], subject: str, minimum: float) -> list[Finding]:
    """For one method's verdicts. `subject` names it within a sentence."""
    alike = "Among rows with the same outcome" + " and other confounders" * (len(found) > 1)
    findings = [_own_finding(verdict, alike, subject, minimum) for verdict in found]
    if shared := [(each.shared, each.cause, each) for each in found if each.shared and each.cause]:
        share, cause, largest = max(shared, key=lambda s: (OUTCOMES[s[1]] == "concern", s[0].value))
        names = format_names(each.confounder for *_, each in shared)
        opening = f"Among rows with the same outcome, what {names} have in common explains"
        findings.append(
            Finding(
                code=_CODE,
                outcome=OUTCOMES[cause],
                message=f"{opening} {_size(share)} of the variation in the predictions of "
                f"{subject}. No one confounder can be singled out. {_MEANINGS[cause]}",
                brief=f"{opening} {share.value:.0%} of the variation in its predictions.",
                method=largest.method,
            )
        )
    return findings


def _own_finding(verdict: Verdict, alike: str, subject: str, minimum: float) -> Finding:
    share, name, outcome = verdict.own.share, f'"{verdict.confounder}"', verdict.depends
    size, short = _size(share), f"{share.value:.1%}"
    if outcome == "concern" and verdict.cause:
        outcome, meaning = OUTCOMES[verdict.cause], _MEANINGS[verdict.cause]
    elif outcome == "clear":
        size = short = f"under {100 * minimum:g}%"
        meaning = "That says nothing about bias: a biased model can pass this test."
    else:
        short = f"up to {share.high:.1%}"
        meaning = "So a dependence is neither shown nor ruled out."
        if share.high < minimum or verdict.shared:
            meaning = "They may carry more of it in common with another confounder."
    message = f"{alike}, {name} explains {size} of the variation in the predictions of {subject}."
    brief = f"{alike}, {name} explains {short} of the variation in its predictions."
    if reason := share.undefined_because:
        message = f"Whether the predictions of {subject} carry {name} cannot be tested: {reason}."
        brief, meaning = f"Whether its predictions carry {name} cannot be tested: {reason}.", ""
    return Finding(
        code=_CODE,
        outcome=outcome,
        message=f"{message} {meaning}".strip(),
        brief=brief,
        method=verdict.method,
        confounder=verdict.confounder,
    )


def _size(share: Estimate) -> str:
    return f"{share.value:.1%} (95% interval {share.low:.1%} to {share.high:.1%})"


def _summary(found: list[Verdict]) -> str:
    shown = [(each, OUTCOMES[each.cause]) for each in found if each.cause]
    faults = [each for each, outcome in shown if outcome == "concern"]
    if carried := faults or [each for each, _ in shown]:
        methods = format_names(dict.fromkeys(each.method for each in carried))
        confounders = dict.fromkeys(each.confounder for each in carried)
        names = "one or more of " * (len(confounders) > 1) + format_names(confounders)
        opening = f"The predictions of {methods} depend on {names} among rows with the same outcome"
        if faults:
            return f"{opening}, and over all rows too."
        return f"{opening}. That alone is no sign of bias, since a sound model can do so too."
    if all(each.depends == "clear" for each in found):
        return (
            "Among rows with the same outcome, the predictions hardly depend on a confounder. "
            "That says nothing about bias."
        )
    return (
        "Among rows with the same outcome, a dependence of the predictions on a confounder is "
        "neither shown nor ruled out."
    )
