"""Sizes of miscalibration, as a reader would say them."""

import math

from auditor.api import Dataset, Estimate, format_in_full, format_names, format_number
from auditor.api.scorecard import by_horizon
from auditor_plugins.checks.calibration.agreement import Agreement

# A smaller factor is better read from the two rates themselves.
_FACTOR_WORTH_SAYING = 1.25
_LETTERS_LISTED = 48


def percent(share: float) -> str:
    """With two significant digits of the smaller side: "0.12%", "24%" or "99.2%"."""
    side = 100 * min(share, 1 - share)
    digits = min(4, max(0, 1 - math.floor(math.log10(side)))) if side > 0 else 0
    return f"{100 * share:.{digits}f}%"


def ratio_in_full(ratio: Estimate) -> str:
    return f"{ratio.value:.2f} (95% interval {ratio.low:.2f} to {ratio.high:.2f})"


def distance(size: float, data: Dataset) -> str:
    """Between a prediction and a mean outcome."""
    return (
        f"{percent(min(size, 1))[:-1]} percentage points" if data.classes else format_number(size)
    )


def is_mostly(level: float, error: float) -> bool:
    """Whether a difference in level makes up most of the square of an error or a gap."""
    return level**2 > error**2 / 2


def its_predictions(agreement: Agreement, data: Dataset) -> str:
    if agreement.label is not None:
        return f'its probabilities of "{agreement.label}"'
    return f"its risks{by_horizon(data)}" if data.classes else "its predictions"


def mean(value: float, data: Dataset) -> str:
    return percent(value) if data.classes else format_number(value)


def means(agreement: Agreement, data: Dataset) -> str:
    expected, observed = mean(agreement.expected, data), mean(agreement.observed.value, data)
    return f"{expected} predicted, {observed} observed"


def level_fault(agreement: Agreement, data: Dataset) -> str:
    """Such as "its risks are 3.0 times too high: 24% predicted, 8.0% observed"."""
    less, more = sorted([agreement.expected, agreement.observed.value])
    side = "too high" if agreement.expected == more else "too low"
    if not data.classes:
        side = f"{format_number(more - less)} {side} on average"
    elif less > 0 and _FACTOR_WORTH_SAYING < more / less < 1000:
        side = f"{more / less:.1f} times {side}"
    return f"{its_predictions(agreement, data)} are {side}: {means(agreement, data)}"


def misestimates(sites: dict[str, Agreement], data: Dataset) -> str | None:
    """After "it": how it errs at each site, the worst first. None if that is right on average."""

    def way(each: Agreement) -> str:
        if each.expected < each.observed.low:
            return "underestimates"
        return "overestimates" if each.expected > each.observed.high else ""

    (worst, first), *others = sites.items()
    if not way(first):
        return None
    what = f"the risk{by_horizon(data)}" if data.classes else "the outcome"
    if first.label is not None:
        what = f'the chance of "{first.label}"'
    ways: dict[str, list[str]] = {way(first): []}
    for name, each in others:
        ways.setdefault(way(each), []).append(name)
    text = f'{way(first)} {what} in "{worst}" ({means(first, data)})'
    if alike := ways.pop(way(first)):
        text += f" and in {_sites(alike)}"
    for verb, names in sorted(ways.items(), reverse=True):
        text += f"; it {f'{verb} it' if verb else 'is also off'} in {_sites(names)}"
    return f"{text}."


def _sites(names: list[str]) -> str:
    """All of them if their names fit on about a line, and otherwise the first three."""
    return format_names(names, most=len(names) if len("".join(names)) <= _LETTERS_LISTED else 3)


def slope_fault(agreement: Agreement, data: Dataset) -> str:
    slope = agreement.slope.value
    fault = "vary too little" if slope > 1 else "are too extreme"
    if slope <= 0:
        fault = "do not rise with the outcome"
    size = f"the calibration slope is {slope:.2f}, where 1 is right"
    return f"{its_predictions(agreement, data)} {fault}: {size}"


def in_detail(agreement: Agreement, error: Estimate, data: Dataset) -> str:
    """Sentences with the intervals of the level, the slope and the calibration error."""
    if not data.classes:
        level = f"The bias is {format_in_full(-agreement.excess)}"
    elif agreement.expected > 0:
        level = f"Observed over expected is {ratio_in_full(agreement.observed_expected)}"
    else:
        level = "No such outcome is expected"
    if agreement.label is not None:
        level += f' for "{agreement.label}"'
    if agreement.spread > 0:
        level += f", and the calibration slope is {ratio_in_full(agreement.slope)}"
    return f"{level}. The calibration error, a lower bound, is {format_in_full(error)}."
