"""The check `calibration`: what each method's calibration means, in words."""

import math
from functools import partial
from typing import ClassVar

from pydantic import Field

from auditor.api import (
    BASIC_TASKS,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Finding,
    Measure,
    Needs,
    Outcome,
    Section,
    Settings,
    format_in_full,
    format_number,
    hookimpl,
)
from auditor.api.stats import FEWEST_UNITS, judge_all
from auditor_plugins.checks.calibration.exhibits import exhibits
from auditor_plugins.checks.calibration.strata import Assessment, Stratum, shown_environments

_Judged = dict[Stratum, Outcome]
_ERROR, _GAP = "calibration_error", "calibration_gap"
_LOWER_BOUND = " The measure is a lower bound."
_OWN = " The refit is judged here with each row's own confounders, not averaged over them."
_COARSE = " A departure finer than one bend is not measured."


class CalibrationSettings(Settings):
    minimum: float = Field(
        default=0.05,
        gt=0,
        le=1,
        description=(
            "The smallest calibration error or gap that is a concern, as a share of the target's "
            "mean absolute deviation. 0.05 is 2.5 percentage points for an outcome that half of "
            "the rows have, and a tenth of the rate of a rare one."
        ),
    )


class Calibration(Check):
    """Whether predictions can be taken at face value, by environment and confounder stratum."""

    id = "calibration"
    title = "Calibration and error rates"
    needs = Needs(BASIC_TASKS)
    order = 25
    question = "performance"
    alpha_weight = 3.0
    uses_predictions = True
    concerns = (
        Concern(
            code="calibration-gap",
            headline="A prediction does not mean the same in every group",
            gravity=44,
            question="groups",
            remedy="Recalibrate the model, and choose any threshold, separately for each such "
            "group.",
        ),
        Concern(
            code="miscalibration",
            headline="Predictions cannot be taken at face value",
            gravity=46,
            question="performance",
            remedy="Recalibrate on rows that the model was not trained on before using its numbers "
            "as they stand. Its ranking of rows may still be sound.",
        ),
    )
    how = (
        "The outcome less the prediction is fitted as a level, a tilt and a bend in the "
        "prediction's rank. The calibration error is the root mean square of that curve, less the "
        "part that noise adds. A gap is the same size for the difference, at the same prediction, "
        "between an environment or a confounder's stratum and the rows that it is compared with."
    )
    assumes = (
        "Finer departures than a bend show only in the reliability plots, so both are lower "
        "bounds. Each side of a gap needs 20 independent rows, and predictions in common. Error "
        "rates are reported and not tested."
    )
    glossary: ClassVar = {
        "calibration": "A model is calibrated if its predictions match the outcomes on average."
    }
    settings: CalibrationSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        results = [each for each in context.predictions.values() if each.fits]
        if not results:
            message = "There are no predictions whose calibration could be measured."
            return Section.only("miscalibration", "not_applicable", message)
        if 0 < (shown := len(shown_environments(data))) < len(data.environments):
            context.note(
                f"Calibration covers the {shown} largest of {len(data.environments)} environments."
            )
        methods = [Assessment.of(each, data) for each in results]
        smallest = self.settings.minimum * data.task.typical_deviation(data.y)
        found = _findings(methods, data, smallest, context.alpha)
        summary = _summary(found)
        if data.supplied and data.roles.trained_on in ("training", "all"):
            summary += f" {data.roles.training_statement}"
        if data.roles.confounders and any(each.marginalised for each in results):
            summary += _OWN
        measures = tuple(
            # A confounder's stratum follows the name, as in "bias[up to 50]".
            Measure.of(
                name if stratum.confounder is None else f"{name}[{stratum.level}]",
                estimate,
                method=each.method,
                split=stratum.split,
                environment=stratum.environment,
                confounder=stratum.confounder,
            )
            for each in methods
            for stratum in each.strata
            for name, estimate in stratum.rates.items()
        )
        blocks = tuple(exhibits(methods, data))
        return Section(summary=summary, findings=tuple(found), measures=measures, blocks=blocks)


def _findings(
    methods: list[Assessment], data: Dataset, smallest: float, alpha: float
) -> list[Finding]:
    """Of `alpha`, 40% goes to the overall tests, 50% to the gaps and 10% to lone environments."""
    strata = [stratum for each in methods for stratum in each.strata]
    wholes = [stratum for each in methods for stratum in each.strata[:1]]
    compared = [each for each in strata if not math.isnan(each.error_elsewhere)]
    overall = _judge(wholes, _ERROR, smallest, 0.4 * alpha)
    gaps = _judge(strata, _GAP, smallest, 0.5 * alpha)
    places = _judge(compared, _ERROR, smallest, 0.1 * alpha)
    kinds = [None, *data.z.columns] if len(data.environments) > 1 else list(data.z.columns)
    found = []
    for each in methods:
        whole = _overall(each, overall, data, smallest)
        between = [_gap(each, k, gaps, data, smallest) for k in kinds if each.scale != "label"]
        if not any(f.outcome == "concern" and f.confounder is None for f in (whole, *between)):
            whole = _in_one_environment(each, places) or whole
        found += [whole, *between]
    if any(math.isnan(rate.value) for each in strata for rate in each.rates.values()):
        message = (
            "Some figures are undefined: a rate where a group has no row of the class, or of the "
            "predicted class, that it is about, and a calibration error where it has too few rows."
        )
        found.append(Finding(code="undefined-rate", outcome="not_applicable", message=message))
    return found


def _judge(strata: list[Stratum], name: str, smallest: float, alpha: float) -> _Judged:
    rates = {each: each.rates[name] for each in strata if name in each.rates}
    defined = {each: rate for each, rate in rates.items() if not rate.undefined_because}
    return judge_all(defined, smallest, alpha)


def _overall(assessed: Assessment, judged: _Judged, data: Dataset, smallest: float) -> Finding:
    method = assessed.method
    finding = partial(Finding, code="miscalibration", method=method)
    if assessed.scale != "mean":
        what = "classes" if assessed.scale == "label" else "scores that only rank"
        message = f"{method} gives {what}, and calibration needs probabilities."
        return finding(outcome="not_applicable", message=message)
    whole = next((each for each in assessed.strata if each in judged), None)
    if whole is None or whole.scored.units < FEWEST_UNITS:
        message = f"{method} scored too few rows to judge calibration."
        return finding(outcome="inconclusive", message=message)
    what = f"{'probabilities' if data.classes else 'predictions'} of {method}"
    where = ""
    if whole.split == "ood":
        where = " in the new environments"
    elif any(each.split == "ood" for each in assessed.strata):
        where = " in the environments that it was trained on"
    if judged[whole] == "concern":
        return finding(outcome="concern", message=_miscalibrated(what, where, whole))
    if judged[whole] == "clear":
        message = f"The {what} match the outcomes to within {format_number(smallest)}{where}."
    else:
        message = (
            f"Miscalibration of {method}{where} is neither shown nor ruled out: its calibration "
            f"error is {format_in_full(whole.rates[_ERROR])}."
        )
    return finding(outcome=judged[whole], message=message + _COARSE)


def _in_one_environment(assessed: Assessment, judged: _Judged) -> Finding | None:
    """A model may be off only for predictions that it seldom makes elsewhere, which is no gap."""
    concerns = [each for each in assessed.strata if judged.get(each) == "concern"]
    worse = [each for each in concerns if each.rates[_ERROR].low > each.error_elsewhere]
    if not worse:
        return None
    worst = max(worse, key=lambda each: each.rates[_ERROR].low)
    what, more = f"predictions of {assessed.method}", f", which is more than in {worst.against}"
    return Finding(
        code="miscalibration",
        outcome="concern",
        message=_miscalibrated(what, f" {worst.place}", worst, more),
        method=assessed.method,
        environment=worst.environment,
    )


def _miscalibrated(what: str, where: str, stratum: Stratum, comparison: str = "") -> str:
    return (
        f"The {what} cannot be taken at face value{where}: they are typically "
        f"{format_in_full(stratum.rates[_ERROR])} from the average outcome of rows that are given "
        f"them{comparison}.{_LOWER_BOUND}{_direction(stratum)}"
    )


def _gap(
    assessed: Assessment, confounder: str | None, judged: _Judged, data: Dataset, smallest: float
) -> Finding:
    finding = partial(
        Finding, code="calibration-gap", method=assessed.method, confounder=confounder
    )
    what = f"calibration of {assessed.method}"
    between = "environments" if confounder is None else f'the strata of "{confounder}"'
    strata = [each for each in assessed.strata if each.confounder == confounder]
    gaps = {each: each.rates[_GAP] for each in strata if each in judged}
    if not gaps:
        message = (
            f"The {what} cannot be compared between {between}: that takes {FEWEST_UNITS} "
            "independent rows on each side, given like predictions by the same model."
        )
        return finding(outcome="inconclusive", message=message)
    if concerns := [each for each in gaps if judged[each] == "concern"]:
        worst = max(concerns, key=lambda each: gaps[each].low)
        message = (
            f"The {what} differs between {between}. Given the same prediction, the average outcome "
            f"{worst.place} and in {worst.against} differs by {format_in_full(gaps[worst])}."
            f"{_LOWER_BOUND}{_direction(worst, f' {worst.place}')}"
        )
        if len(gaps) > 2 and len(concerns) > 1:
            message += f" {len(concerns)} groups differ in all."
        return finding(outcome="concern", message=message, environment=worst.environment)

    # A lone training environment is compared as the other side of each new one.
    lone = len(data.environments) - len(data.held_out) == 1
    all_compared = len(gaps) >= (len(strata) if confounder else len(data.environments) - lone)
    if all_compared and all(judged[each] == "clear" for each in gaps):
        message = f"The {what} differs between {between} by less than {format_number(smallest)}."
        return finding(outcome="clear", message=message)
    widest = max(gaps, key=lambda each: gaps[each].high)
    message = (
        f"A difference in the {what} between {between} is neither shown nor ruled out. The gap "
        f"{widest.place} is {format_in_full(gaps[widest])}."
    )
    if not all_compared:
        message += " Some were too small to compare."
    return finding(outcome="inconclusive", message=message)


def _direction(stratum: Stratum, where: str = "") -> str:
    bias = stratum.rates.get("bias")
    if bias is None or not (bias.low > 0 or bias.high < 0):
        return ""
    side = "high" if bias.value > 0 else "low"
    return f" On average it predicts {format_number(abs(bias.value))} too {side}{where}."


def _summary(found: list[Finding]) -> str:
    def methods(code: str) -> str:
        own = (f.method or "" for f in found if f.code == code and f.outcome == "concern")
        return " and ".join(dict.fromkeys(own))

    sentences = []
    if off := methods("miscalibration"):
        sentences.append(f"The predictions of {off} need recalibrating before they are used.")
    if uneven := methods("calibration-gap"):
        sentences.append(f"A prediction of {uneven} does not mean the same in every group of rows.")
    judged = {each.outcome for each in found} - {"not_applicable"}
    if sentences or not judged:
        return " ".join(sentences) or "Calibration could not be judged; see the error rates."
    if judged == {"clear"}:
        return "No group of rows that was tested has predictions far from its outcomes."
    return "No fault in calibration was shown, but these rows do not rule one out."


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Calibration]
