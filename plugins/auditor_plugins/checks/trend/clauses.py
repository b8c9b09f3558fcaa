"""Where and when one drift began, and its size, as parts of sentences."""

import math

import numpy as np

from auditor.api import format_in_full, format_number
from auditor_plugins.checks.trend.drifts import Drift
from auditor_plugins.checks.trend.period_scores import Stretch, ranking_words
from auditor_plugins.checks.trend.periods import moment


def where(drift: Drift) -> str:
    """With a space after it. Nothing for a drift in all rows."""
    return f'at "{drift.site}" ' if drift.site else ""


def when(drift: Drift) -> str:
    if not drift.change.start:
        return "steadily from the start"
    about = "about " if np.ptp(drift.plausible_start) else ""
    column = "" if drift.history.rows.time_is_date else f"{drift.history.rows.roles.time} "
    how = "gradually " if drift.change.is_gradual else ""
    return f"{how}from {about}{column}{moment(drift.start, drift.history)}"


def figures(drift: Drift) -> str:
    """The figures before and after, as a clause."""
    history, kind, size = drift.history, drift.signal.kind, drift.change.size.value
    was, now = _sides(drift)
    if kind != "level":
        first, last = ((e.ranking if kind == "ranking" else e.slope).value for e in (was, now))
        # A changing mix of environments can hide the change within them, or reverse it.
        last = last if abs((last - first) / size - 1) < 0.25 else first + size
        name = ranking_words(history) if kind == "ranking" else "calibration slope"
        if math.isnan(last):
            return f"its {name} changes by {size:+.2f}"
        return f"its {name} {'falls' if size < 0 else 'rises'} from {first:.2f} to {last:.2f}"
    moved = now.mean_error.value - was.mean_error.value
    if history.scale == "mean" and moved * size > 0:
        return levels(drift)
    if not history.rows.classes:
        return f"the same prediction goes with an outcome that is {size_in_full(drift)}"
    return (
        f"the same prediction goes with {math.exp(size):.2g} times the earlier odds of "
        f"{_outcome(drift)}"
    )


def _sides(drift: Drift) -> tuple[Stretch, Stretch]:
    before = Stretch.of(drift.history, drift.before, drift.signal.position)
    return before, Stretch.of(drift.history, drift.after, drift.signal.position)


def levels(drift: Drift) -> str:
    was, now = _sides(drift)
    predicted, observed = (mean_figure(each.value, drift) for each in (was.predicted, was.observed))
    return f"{level(now, drift)}, against {predicted} and {observed} before"


def level(stretch: Stretch, drift: Drift) -> str:
    predicted, observed = (
        mean_figure(e.value, drift) for e in (stretch.predicted, stretch.observed)
    )
    if drift.signal.position is not None:
        return f"it predicts {predicted} of {_outcome(drift)} where {observed} is seen"
    return f"it predicts {predicted} on average where {observed} is seen"


def size_in_full(drift: Drift) -> str:
    size = drift.change.size
    if drift.signal.kind == "level" and drift.history.rows.classes:
        value, low, high = (f"{math.exp(each):.2f}" for each in (size.value, size.low, size.high))
        return f"{value} times the odds at the same prediction (95% interval {low} to {high})"
    if drift.signal.kind == "level":
        size = size * drift.history.deviation
        return f"a shift in the outcome, at the same prediction, of {format_in_full(size)}"
    way = "fall" if size.value < 0 else "rise"
    return f"a {way} of {format_in_full(size * math.copysign(1, size.value))}"


def amount(drift: Drift, size: float) -> str:
    """A size with no direction, and what it is of."""
    if drift.signal.kind == "ranking":
        return f"{size:.2g} in {ranking_words(drift.history)}"
    if drift.signal.kind == "slope":
        return f"{size:.2g} in the calibration slope"
    if drift.history.rows.classes:
        return f"a factor of {math.exp(min(size, 10)):.3g} in the odds of an outcome"
    return f"{format_number(size * drift.history.deviation)} in the mean error"


def _outcome(drift: Drift) -> str:
    position = drift.signal.position
    return "the outcome" if position is None else f'"{drift.history.rows.classes[position]}"'


def mean_figure(value: float, drift: Drift) -> str:
    if not drift.history.rows.classes:
        return format_number(value)
    return f"{value:.0%}" if 0.095 <= value < 0.995 else f"{100 * value:.2g}%"
