"""Which confounder each method's predictions carry, in words and in charts."""

from dataclasses import dataclass, replace
from functools import partial

from auditor.api import (
    Block,
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    Interval,
    IntervalChart,
    Measure,
    Outcome,
    Predictions,
    Section,
    Series,
    XYChart,
    format_names,
)
from auditor.api.predicted_rows import PredictedRows
from auditor.api.stats import Bins, is_category, judge_all
from auditor_plugins.checks.reliance.dependence import Dependence, dependence

_finding = partial(Finding, code="confounder-reliance")
_FEWEST_IN_A_BIN = 10
_MOST_PROFILES = 4
_MEANING = (
    "The measure is a lower bound. Rows with the same outcome are scored differently according to "
    "the confounder. That also happens when it acts only through the inputs, so it does not show "
    "that the model is biased."
)


@dataclass(frozen=True)
class Verdict:
    """One method and one confounder."""

    method: str
    confounder: str
    own: Dependence
    """Given the target and every other confounder."""
    outcome: Outcome
    shared: Estimate | None = None
    """Set if it carries something in common with others, and no one of them can be singled out."""


def reliance_section(data: Dataset, minimum: float, context: CheckContext) -> Section:
    results = [each for each in context.predictions.values() if each.fits]
    if not results:
        message = "There are no predictions to test."
        return Section.only("confounder-reliance", "not_applicable", message)
    scored = {each.request.method: _scored(data, each) for each in results}
    verdicts = _verdicts(scored, minimum, context.alpha)
    findings = []
    for method in scored:
        findings += _findings([each for each in verdicts if each.method == method], minimum)
    measure = partial(Measure.of, "confounder_reliance", unit="partial R²")
    return Section(
        summary=_summary(verdicts),
        findings=tuple(findings),
        measures=tuple(
            measure(each.own.share, method=each.method, confounder=each.confounder)
            for each in verdicts
        ),
        blocks=tuple(_charts(verdicts, scored, minimum)),
    )


def _scored(data: Dataset, predictions: Predictions) -> PredictedRows:
    """Held-out rows are scored by a fit of their own. How it differs from the other fits would
    look like reliance on any confounder that goes with the environment."""
    scored = PredictedRows.of(data, predictions)
    held = scored.rows.is_held_out & (not predictions.supplied)
    return replace(scored, model=2 * scored.model + held)


def _verdicts(scored: dict[str, PredictedRows], minimum: float, alpha: float) -> list[Verdict]:
    """Confounders are first tested given all the others, which names the right one.

    Near copies hide each other in that test. So those that it does not name are tested again,
    given only the named ones, with the other half of `alpha`.
    """
    names = [str(name) for name in next(iter(scored.values())).rows.z.columns]
    alpha /= min(2, len(names))
    own = {
        (method, name): dependence(each, name, [other for other in names if other != name])
        for method, each in scored.items()
        for name in names
    }
    first = judge_all({key: each.share for key, each in own.items()}, minimum, alpha)
    again: dict[tuple[str, str], Estimate] = {}
    for method, each in scored.items():
        named = [name for name in names if first[method, name] == "concern"]
        if len(names) - len(named) > 1:
            rest = (name for name in names if name not in named)
            again |= {(method, name): dependence(each, name, named).share for name in rest}
    second = judge_all(again, minimum, alpha)
    return [
        Verdict(
            *key,
            each,
            first[key] if second.get(key, "clear") == "clear" else "inconclusive",
            again[key] if second.get(key) == "concern" else None,
        )
        for key, each in own.items()
    ]


def _findings(verdicts: list[Verdict], minimum: float) -> list[Finding]:
    """For one method's verdicts."""
    beyond = "the target and the other confounders" if len(verdicts) > 1 else "the target"
    found = [_own_finding(verdict, beyond, minimum) for verdict in verdicts]
    if shared := {each.confounder: each.shared for each in verdicts if each.shared}:
        name = max(shared, key=lambda name: shared[name].value)
        message = (
            f"The predictions of {verdicts[0].method} carry information about "
            f'{format_names(shared)} beyond the target: "{name}" explains '
            f"{_size(shared[name])} of the variation that is left. These rows cannot show which of "
            f"the confounders is the source. {_MEANING}"
        )
        found.append(_finding(outcome="concern", message=message, method=verdicts[0].method))
    return found


def _own_finding(verdict: Verdict, beyond: str, minimum: float) -> Finding:
    share, name = verdict.own.share, f'"{verdict.confounder}"'
    whose = f"predictions of {verdict.method}"
    if share.undefined_because:
        message = f"Whether the {whose} carry {name} cannot be tested: {share.undefined_because}."
    elif verdict.outcome == "concern":
        message = (
            f"The {whose} carry information about {name} beyond {beyond}: it explains "
            f"{_size(share)} of the variation that is left. {_MEANING}"
        )
    elif verdict.outcome == "clear":
        message = (
            f"The {whose} say next to nothing about {name} beyond {beyond}: it explains under "
            f"{100 * minimum:g}% of the variation that is left."
        )
    else:
        message = (
            f"Reliance of {verdict.method} on {name} is neither shown nor ruled out. Beyond "
            f"{beyond}, it explains {_size(share)} of the variation in the predictions, "
            "by a measure that is a lower bound."
        )
        if share.high < minimum or verdict.shared:
            message += " It may carry more in common with another confounder."
    return _finding(
        outcome=verdict.outcome,
        message=message,
        method=verdict.method,
        confounder=verdict.confounder,
    )


def _size(share: Estimate) -> str:
    return f"{share.value:.1%} (95% interval {share.low:.1%} to {share.high:.1%})"


def _summary(verdicts: list[Verdict]) -> str:
    carried = [each for each in verdicts if each.outcome == "concern" or each.shared]
    if carried:
        methods = ", ".join(dict.fromkeys(each.method for each in carried))
        names = format_names(dict.fromkeys(each.confounder for each in carried))
        return (
            f"The predictions of {methods} depend on {names} even among rows with the same "
            "outcome. That need not be bias: only the control check, by a refit, can tell."
        )
    if all(each.outcome == "clear" for each in verdicts):
        return "Among rows with the same outcome, the predictions hardly depend on a confounder."
    return "No reliance on a confounder was shown, but these rows do not rule it out."


def _charts(
    verdicts: list[Verdict], scored: dict[str, PredictedRows], minimum: float
) -> list[Block]:
    tested = [each for each in verdicts if not each.own.share.undefined_because]
    if not tested:
        return []
    overview = IntervalChart(
        title="Reliance on each confounder",
        caption=(
            "The share of the variation in a method's predictions that a confounder explains, once "
            "the target and any other confounders are known. Bars are 95% intervals, and the line "
            "is the smallest share that is a concern. Each share is a lower bound, since a smooth "
            "curve misses sharper dependence."
        ),
        axis="Share of the remaining variation (partial R²)",
        intervals=tuple(
            Interval.of(each.confounder, each.method, each.own.share) for each in tested
        ),
        reference=minimum,
    )
    strongest = sorted(tested, key=lambda each: -each.own.share.value)
    names = list(dict.fromkeys(each.confounder for each in strongest))[:_MOST_PROFILES]
    profiles = (_profile([v for v in tested if v.confounder == name], scored) for name in names)
    return [overview, *filter(None, profiles)]


def _profile(verdicts: list[Verdict], scored: dict[str, PredictedRows]) -> Block | None:
    name = verdicts[0].confounder
    intervals, lines = [], []
    for verdict in verdicts:
        rows, excess = scored[verdict.method].rows, verdict.own.excess
        assert excess is not None
        values, series = rows.z[name], verdict.method
        if scored[verdict.method].prediction.ndim > 1:
            series += f', chance of "{rows.classes[verdict.own.column]}"'
        bins = Bins.of(values, min(10, max(2, scored[verdict.method].units // 30)), 15)
        masks = bins.masks(rows.unit, _FEWEST_IN_A_BIN)
        means = [Estimate.mean(excess[own], rows.unit[own]) for _, own in masks]
        intervals += [Interval.of(k, series, m) for (k, _), m in zip(masks, means, strict=True)]
        if not is_category(values) and values.nunique() > 5:
            lines.append(Series.of(series, [values[own].mean() for _, own in masks], means))
    if not intervals:
        return None
    title, axis = f'Predictions by "{name}", at the same outcome', "Prediction above that expected"
    caption = (
        "How far the average prediction lies above or below that of rows with the same target and "
        "other confounders, with 95% intervals. With no reliance it is zero throughout."
    )
    if lines:
        return XYChart(title=title, caption=caption, x_axis=name, y_axis=axis, series=tuple(lines))
    return IntervalChart(
        title=title, caption=caption, axis=axis, intervals=tuple(intervals), reference=0
    )
