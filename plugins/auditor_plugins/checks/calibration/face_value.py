"""The finding `miscalibration`: whether a model's predictions can be taken at face value here."""

import math
from functools import partial

from auditor.api import Dataset, Finding, Outcome, format_names
from auditor.api.formats import capitalised
from auditor_plugins.checks.calibration import wording
from auditor_plugins.checks.calibration.agreement import Agreement
from auditor_plugins.checks.calibration.assessment import Assessment
from auditor_plugins.checks.calibration.limits import Limits, Verdict
from auditor_plugins.checks.calibration.strata import Stratum

_AVERAGED = (
    " These are its predictions averaged over the confounders, which are meant for rows where the "
    "confounders are unrelated to the inputs."
)
_AVERAGED_ADVICE = (
    "Have it average over the confounders of the population that it will be used in, or "
    "recalibrate it there. Its ranking of rows may still be sound."
)


def face_value_finding(
    assessed: Assessment,
    errors: dict[Stratum, Verdict],
    data: Dataset,
    limits: Limits,
    has_gap: bool,
) -> Finding:
    """`has_gap` is whether a gap between environments is a concern already."""
    finding = partial(_finding, assessed)
    if assessed.as_percent:
        return _perhaps_percent(assessed, assessed.as_percent, data, limits)
    if assessed.scale != "mean":
        what = "classes" if assessed.scale == "label" else "scores that only rank"
        return finding("not_applicable", f"it gives {what}, and calibration needs probabilities")
    if assessed.whole not in errors:
        return finding("inconclusive", "it scored too few rows for its calibration to be judged")

    whole, where = errors[assessed.whole], _where(assessed.whole, assessed, data)
    places = [errors[each] for each in assessed.places if each in errors]
    if whole.outcome == "concern":
        brief, detail = f"{where}{fault(whole, data)}", _detail(whole, data)
        worst = max(places, key=lambda each: each.least, default=whole)
        if len(places) > 1 and worst.outcome == "concern" and worst.least > whole.most:
            brief += f"; it is furthest off {worst.stratum.place}"
            detail += f" {capitalised(worst.stratum.place)}, {fault(worst, data)}."
        if assessed.marginalised and _is_only_flat(whole, data, limits):
            means = wording.means(_main(whole), data)
            brief = f"with the confounders averaged out, its predictions barely vary: {means}"
            return finding("inconclusive", brief, detail + _AVERAGED)
        if assessed.marginalised:
            return finding("concern", brief, detail + _AVERAGED, _AVERAGED_ADVICE)
        return finding("concern", brief, detail)

    # Errors in opposite directions cancel over all rows, and a small environment's are lost.
    if off := [each for each in places if each.is_off]:
        worst = max(off, key=lambda each: (each.outcome == "concern", each.least))
        brief = f"{worst.stratum.place}, {fault(worst, data)}"
        detail = _detail(worst, data)
        if worst.outcome == "concern" and not has_gap:
            failing = sorted((e for e in off if e.outcome == "concern"), key=lambda e: -e.least)
            names = tuple(str(each.stratum.environment) for each in failing)
            brief += f"; it is also off in {format_names(names[1:], most=3)}" if names[1:] else ""
            found = finding("concern", brief, detail, environment=worst.stratum.environment)
            return found.model_copy(update={"places": names})
        brief = f"no fault is shown in its calibration over all rows together, but {brief}"
        return finding("inconclusive", brief, detail, environment=worst.stratum.environment)

    detail = _detail(whole, data)
    if whole.outcome != "clear":
        brief = f"{where}its calibration is unsettled: {_at_worst(whole, data)}"
        return finding("inconclusive", brief, detail, assessed.doubt and assessed.doubt[1])
    agreement = _main(whole)
    if assessed.doubt:
        brief = f"it looks calibrated ({wording.means(agreement, data)}), but {assessed.doubt[0]}"
        return finding("inconclusive", brief, detail, assessed.doubt[1])
    return finding("clear", f"{where}{_match(agreement, data, limits)}", detail)


def _finding(
    assessed: Assessment,
    outcome: Outcome,
    clause: str,
    detail: str = "",
    advice: str | None = None,
    environment: str | None = None,
) -> Finding:
    return Finding(
        code="miscalibration",
        question="performance",
        outcome=outcome,
        method=assessed.method,
        environment=environment,
        brief=f"{capitalised(clause)}.",
        message=f'For "{assessed.method}": {clause}. {detail}'.strip(),
        advice=advice,
    )


def _perhaps_percent(
    assessed: Assessment, agreement: Agreement, data: Dataset, limits: Limits
) -> Finding:
    """Numbers from 0 to 100 may be points, so they are a concern only if they act like risks."""
    observed, expected, name = agreement.observed, agreement.expected, assessed.method
    is_off = not observed.low / limits.ratio < expected < observed.high * limits.ratio
    if assessed.scale == "mean" and is_off:
        fault = wording.level_fault(agreement, data)
        clause = f"its values look like percentages, and as such {fault}"
        advice = (
            "Recalibrate it before its values are read as risks. If they are points that only "
            f"rank, state that with --scale {name}=score."
        )
        return _finding(assessed, "concern", clause, advice=advice)
    clause = f"if its values are percentages, {wording.level_fault(agreement, data)}"
    if observed.low <= agreement.expected <= observed.high:
        clause = f"its values may be percentages ({wording.means(agreement, data)}), or only rank"
    detail = "Their calibration gets no verdict until that is known."
    advice = f"State which they are: --scale {name}=percent, or --scale {name}=score."
    return _finding(assessed, "inconclusive", clause, detail, advice)


def _where(whole: Stratum, assessed: Assessment, data: Dataset) -> str:
    if whole.split == "ood":
        return "on the held-out rows, "
    if data.held_out:
        return "outside the held-out environments, "
    return "over all rows, " if len(assessed.places) > 1 else ""


def _is_only_flat(verdict: Verdict, data: Dataset, limits: Limits) -> bool:
    """Whether it is right on average and all but constant, so that its slope means nothing."""
    agreement, level = _main(verdict), verdict.departures[0].kind == "level"
    is_biased = level or abs(agreement.excess.value) > limits.distance
    least = math.log(limits.odds) if data.classes else limits.distance
    return not is_biased and agreement.spread < least


def _main(verdict: Verdict) -> Agreement:
    return verdict.stratum.agreements[verdict.departures[0].position]


def _detail(verdict: Verdict, data: Dataset) -> str:
    return wording.in_detail(_main(verdict), verdict.stratum.rates["calibration_error"], data)


def fault(verdict: Verdict, data: Dataset) -> str:
    """How a group's predictions differ from its own outcomes, as a clause."""
    agreement, error = _main(verdict), verdict.stratum.rates["calibration_error"].value
    beyond = [each.kind for each in verdict.departures if each.size.value > 1]
    mostly_level = wording.is_mostly(agreement.excess.value, error)
    if "level" in beyond or ("curve" in beyond and mostly_level):
        return wording.level_fault(agreement, data)
    if "slope" in beyond:
        return wording.slope_fault(agreement, data)
    size = wording.distance(error, data)
    return f"its predictions are typically {size} from the mean outcome of rows given them"


def _at_worst(verdict: Verdict, data: Dataset) -> str:
    agreement, kind = _main(verdict), verdict.departures[0].kind
    if kind == "level":
        ends = (
            wording.mean(end, data) for end in (agreement.observed.low, agreement.observed.high)
        )
        which = "" if agreement.label is None else f' for "{agreement.label}"'
        return f"{wording.means(agreement, data)}{which} (95% interval {' to '.join(ends)})"
    if kind == "slope":
        return (
            f"the calibration slope is {wording.ratio_in_full(agreement.slope)}, where 1 is right"
        )
    most = wording.distance(verdict.stratum.rates["calibration_error"].high, data)
    return f"its predictions could typically be up to {most} from the mean outcome"


def _match(agreement: Agreement, data: Dataset, limits: Limits) -> str:
    if agreement.label is not None:
        return (
            "its probabilities match the outcomes: for each common class, the observed odds are "
            f"within a factor of {limits.ratio:.2f} of those predicted"
        )
    start = f"{wording.its_predictions(agreement, data)} match the outcomes"
    if not data.classes:
        return f"{start} on average, if not case by case: {wording.means(agreement, data)}"
    return f"{start} to within a factor of {limits.ratio:.2f}: {wording.means(agreement, data)}"
