"""The user's criteria, such as "auc>=0.7". They are parsed, and never evaluated as code."""

import difflib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from auditor.api.errors import InputError
from auditor.api.formats import format_names
from auditor.api.stats import Scale, Task

_SHARE, _POSITIVE, _ANY = (0.0, 1.0), (0.0, math.inf), (-math.inf, math.inf)
_RANGES = {
    "auc": _SHARE,
    "concordance": _SHARE,
    "brier": _SHARE,
    "accuracy": _SHARE,
    "balanced_accuracy": _SHARE,
    "rank_correlation": (-1.0, 1.0),
    "r2": (-math.inf, 1.0),
    "mean_absolute_error": _POSITIVE,
    "observed_expected": _POSITIVE,
    "calibration_intercept": _ANY,
    "calibration_slope": _ANY,
    "sensitivity": _SHARE,
    "specificity": _SHARE,
    "positive_predictive_value": _SHARE,
    "negative_predictive_value": _SHARE,
    "flagged_share": _SHARE,
    "net_benefit": (-math.inf, 1.0),
}
AT_A_THRESHOLD = tuple(_RANGES)[tuple(_RANGES).index("sensitivity") :]
"""The measures that have a value for each threshold."""
_CALIBRATION = "observed_expected", "calibration_intercept", "calibration_slope"
_SHORT_NAMES = {
    "ppv": "positive_predictive_value",
    "npv": "negative_predictive_value",
    "c_index": "concordance",
    "mae": "mean_absolute_error",
    "o/e": "observed_expected",
    "intercept": "calibration_intercept",
    "slope": "calibration_slope",
    "r²": "r2",
}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?"
_CRITERION = re.compile(
    rf"(?:(?P<least>{_NUMBER}%?)<=?)?(?P<name>[a-z][\w/]*)(?:@(?P<at>{_NUMBER}))?"
    rf"(?:(?P<sign>[<>])=?(?P<bound>{_NUMBER}%?))?"
)
_PLAIN = str.maketrans({"≥": ">=", "≤": "<=", "−": "-", " ": ""})


@dataclass(frozen=True)
class Requirement:
    """A measure must lie from `least` to `most` at each site."""

    measure: str
    least: float = -math.inf
    most: float = math.inf
    threshold: float | None = None
    """The one threshold that it is about. With None, it must hold at each."""


def parse_requirements(texts: Iterable[str]) -> tuple[Requirement, ...]:
    """One for each measure and threshold. Raises `InputError` for any that makes no sense."""
    found: dict[tuple[str, float | None], Requirement] = {}
    for text in texts:
        own = _parse(text)
        other = found.get((own.measure, own.threshold), own)
        least, most = max(own.least, other.least), min(own.most, other.most)
        if least >= most:
            raise InputError(f'No range of "{own.measure}" meets all its criteria. Check "{text}".')
        found[own.measure, own.threshold] = Requirement(own.measure, least, most, own.threshold)
    return tuple(found.values())


def thresholds_after_choosing(value: float, criteria: Iterable[str]) -> tuple[float, ...]:
    """A study's thresholds once the user acts at `value`. Those that its criteria name stay."""
    named = (each.threshold for each in parse_requirements(criteria))
    return tuple(dict.fromkeys([value, *(each for each in named if each is not None)]))


def site_measures(task: Task, scale: Scale) -> tuple[str, ...]:
    """What can be measured at a site, and so be required, of predictions on this scale."""
    if not task.classes:
        # Grades have no ratio.
        calibration = _CALIBRATION[1:] if task == "ordinal" else _CALIBRATION
        return "r2", "rank_correlation", "mean_absolute_error", *calibration
    calls = "accuracy", "balanced_accuracy"
    if not task.is_binary:
        return ("auc", *calls, "observed_expected") if scale == "mean" else calls
    if scale == "label":
        return *calls, *AT_A_THRESHOLD
    ranks, losses = (("auc", "concordance"), ("brier",)) if task == "survival" else (("auc",), ())
    if scale == "score":  # Net benefit weighs errors by the odds of a threshold.
        return *ranks, *AT_A_THRESHOLD[:-1]
    return *ranks, *_CALIBRATION, *losses, *AT_A_THRESHOLD


def _parse(text: str) -> Requirement:
    parts = _CRITERION.fullmatch(text.strip().lower().translate(_PLAIN))
    if not parts or not (parts["least"] or parts["sign"]) or (parts["least"] and ">" in parts[0]):
        raise InputError(
            f'"{text}" is not a criterion. Write a measure, >= or <=, and a number, as in '
            '"auc>=0.7" or "0.8<=observed_expected<=1.25".'
        )
    # Every criterion is also held against the next site.
    name = parts["name"].removeprefix("next_")
    name = _SHORT_NAMES.get(name, name)
    if name not in _RANGES:
        close = difflib.get_close_matches(name, _RANGES, n=1)
        hint = f'Did you mean "{close[0]}"?' if close else f"Use {format_names(_RANGES, 20)}."
        raise InputError(f'The criterion "{text}" names no measure that can be required. {hint}')
    if parts["at"] and name not in AT_A_THRESHOLD:
        raise InputError(f'In "{text}", "{name}" does not depend on a threshold. Leave out the @.')

    limits = {">": parts["least"], "<": None} | {parts["sign"]: parts["bound"]}
    least, most = _number(limits[">"], -math.inf), _number(limits["<"], math.inf)
    lowest, highest = _RANGES[name]
    for limit in (least, most):
        if math.isfinite(limit) and not lowest < limit < highest:
            ends = {"above": lowest, "below": highest}
            inside = " and ".join(f"{w} {end:g}" for w, end in ends.items() if math.isfinite(end))
            hint = f" For {limit:g}%, write {limit / 100:g}." if 1 < limit < 100 else ""
            raise InputError(f'In "{text}", the limit must be {inside}.{hint}')
    return Requirement(name, least, most, float(parts["at"]) if parts["at"] else None)


def _number(text: str | None, otherwise: float) -> float:
    if text is None:
        return otherwise
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)
