"""What each method's calibration means, in words."""

import math

from auditor.api import Dataset, Finding, Outcome, format_in_full, format_number, holm, judge
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.checks.calibration.card import Card, Line

_Judged = list[tuple[Line, Outcome]]
_RECALIBRATE = (
    "Recalibrate on rows that the model was not trained on before using its numbers as they stand. "
    "Its ranking of rows may still be sound."
)
_LOWER_BOUND = " The measure is a lower bound."
_COARSE = " A departure finer than one bend is not measured."


def findings(cards: list[Card], data: Dataset, smallest: float, alpha: float) -> list[Finding]:
    """Of `alpha`, 40% goes to the overall tests, 50% to the gaps and 10% to lone environments."""
    overall = _judge([list(c.lines[:1]) for c in cards], "calibration_error", smallest, 0.4 * alpha)
    gaps = _judge([list(card.lines) for card in cards], "calibration_gap", smallest, 0.5 * alpha)
    compared = [[line for line in c.lines if not math.isnan(line.elsewhere)] for c in cards]
    places = _judge(compared, "calibration_error", smallest, 0.1 * alpha)
    found = []
    for card, own, differences, alone in zip(cards, overall, gaps, places, strict=True):
        whole = _overall(card, own, data, smallest)
        kinds = [None] * (len(data.environments) > 1) + [str(name) for name in data.z.columns]
        between = [
            _gap(
                card,
                kind,
                [e for e in differences if e[0].stratum.confounder == kind],
                data,
                smallest,
            )
            for kind in kinds
            if card.scale != "label"
        ]
        if not any(f.outcome == "concern" and f.confounder is None for f in (whole, *between)):
            whole = _in_one_environment(card, alone) or whole
        found += [whole, *between]
    lines = (line for card in cards for line in card.lines)
    if any(math.isnan(rate.value) for line in lines for rate in line.rates.values()):
        message = (
            "Some figures are undefined: a rate where a group has no row of the class, or of the "
            "predicted class, that it is about, and a calibration error where it has too few rows."
        )
        found.append(Finding(code="undefined-rate", outcome="not_applicable", message=message))
    return found


def _judge(lines: list[list[Line]], name: str, smallest: float, alpha: float) -> list[_Judged]:
    tested = [
        [line for line in own if name in line.rates and not line.rates[name].undefined_because]
        for own in lines
    ]
    rejected = iter(holm([line.rates[name].p_value for own in tested for line in own], alpha))
    return [
        [(line, judge(line.rates[name], next(rejected), smallest)) for line in own]
        for own in tested
    ]


def _overall(card: Card, judged: _Judged, data: Dataset, smallest: float) -> Finding:
    def finding(outcome: Outcome, message: str, advice: str | None = None) -> Finding:
        return Finding(
            code="miscalibration",
            outcome=outcome,
            message=message,
            advice=advice,
            method=card.method,
        )

    if card.scale != "mean":
        what = "classes" if card.scale == "label" else "scores that only rank"
        message = f"{card.method} gives {what}, and calibration needs probabilities."
        return finding("not_applicable", message)
    if not judged or judged[0][0].stratum.scored.units < FEWEST_UNITS:
        return finding("inconclusive", f"{card.method} scored too few rows to judge calibration.")
    line, outcome = judged[0]
    error = format_in_full(line.rates["calibration_error"])
    what = f"{'probabilities' if data.classes else 'predictions'} of {card.method}"
    where = ""
    if line.stratum.split == "ood":
        where = " in the new environments"
    elif any(each.stratum.split == "ood" for each in card.lines):
        where = " in the environments that it was trained on"
    if outcome == "concern":
        return finding(
            outcome,
            f"The {what} cannot be taken at face value{where}: they are typically {error} from "
            f"the average outcome of rows that are given them.{_LOWER_BOUND}{_direction(line)}",
            _RECALIBRATE,
        )
    if outcome == "clear":
        bound = format_number(smallest)
        return finding(outcome, f"The {what} match the outcomes to within {bound}{where}.{_COARSE}")
    return finding(
        outcome,
        f"Miscalibration of {card.method}{where} is neither shown nor ruled out: its calibration "
        f"error is {error}.{_COARSE}",
    )


def _in_one_environment(card: Card, judged: _Judged) -> Finding | None:
    """A model may be off only for predictions that it seldom makes elsewhere, which is no gap."""
    worse = [
        line
        for line, outcome in judged
        if outcome == "concern" and line.rates["calibration_error"].low > line.elsewhere
    ]
    if not worse:
        return None
    line = max(worse, key=lambda line: line.rates["calibration_error"].low)
    return Finding(
        code="miscalibration",
        outcome="concern",
        message=(
            f"The predictions of {card.method} cannot be taken at face value {line.stratum.place}: "
            f"they are typically {format_in_full(line.rates['calibration_error'])} from "
            f"the average outcome of rows that are given them, which is more than in "
            f"{line.stratum.against}.{_LOWER_BOUND}{_direction(line)}"
        ),
        advice=_RECALIBRATE,
        method=card.method,
        environment=line.stratum.environment,
    )


def _gap(
    card: Card, confounder: str | None, judged: _Judged, data: Dataset, smallest: float
) -> Finding:
    between = "environments" if confounder is None else f'the strata of "{confounder}"'
    concerns = [line for line, outcome in judged if outcome == "concern"]
    outcome: Outcome = "inconclusive"
    advice = environment = None
    if concerns:
        worst = max(concerns, key=lambda line: line.rates["calibration_gap"].low)
        more = f" {len(concerns)} groups differ in all." * (len(judged) > 2 <= len(concerns))
        outcome, environment = "concern", worst.stratum.environment
        message = (
            f"The calibration of {card.method} differs between {between}. Given the same "
            f"prediction, the average outcome {worst.stratum.place} and in {worst.stratum.against} "
            f"differs by {format_in_full(worst.rates['calibration_gap'])}.{_LOWER_BOUND}"
            f"{_direction(worst, f' {worst.stratum.place}')}{more}"
        )
        advice = "Recalibrate the model, and choose any threshold, separately for each such group."
    elif not judged:
        message = (
            f"The calibration of {card.method} cannot be compared between {between}: that takes "
            f"{FEWEST_UNITS} independent rows on each side, given like predictions by the same "
            "model."
        )
    else:
        own = [line for line in card.lines if line.stratum.confounder == confounder]
        whole = len(judged) == len(own) if confounder else _all_compared(judged, data)
        widest = max((line for line, _ in judged), key=lambda x: x.rates["calibration_gap"].high)
        if whole and all(each == "clear" for _, each in judged):
            outcome = "clear"
            message = (
                f"The calibration of {card.method} differs between {between} by less than "
                f"{format_number(smallest)}."
            )
        else:
            message = (
                f"A difference in the calibration of {card.method} between {between} is neither "
                f"shown nor ruled out. The gap {widest.stratum.place} is "
                f"{format_in_full(widest.rates['calibration_gap'])}."
                + " Some were too small to compare."
                * (not whole)
            )
    return Finding(
        code="calibration-gap",
        outcome=outcome,
        message=message,
        advice=advice,
        method=card.method,
        environment=environment,
        confounder=confounder,
    )


def _all_compared(judged: _Judged, data: Dataset) -> bool:
    """A lone training environment is compared as the other side of each new one."""
    lone = len(data.environments) - len(data.held_out) == 1
    return len(judged) + lone >= len(data.environments)


def _direction(line: Line, where: str = "") -> str:
    bias = line.rates.get("bias")
    if bias is None or not (bias.low > 0 or bias.high < 0):
        return ""
    side = "high" if bias.value > 0 else "low"
    return f" On average it predicts {format_number(abs(bias.value))} too {side}{where}."


def summary(found: list[Finding]) -> str:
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
