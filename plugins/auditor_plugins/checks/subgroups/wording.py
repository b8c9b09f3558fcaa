"""Phrases that the findings on tagged groups and on segments share."""

from auditor.api import Dataset, format_number
from auditor.api.scorecard import by_horizon


def format_share(share: float) -> str:
    return f"{share:.0%}" if 0.095 <= share <= 0.985 or share in (0, 1) else f"{share:.1%}"


def format_mean(value: float, data: Dataset) -> str:
    """A mean outcome: a percentage for a class."""
    return format_share(value) if data.classes else format_number(value)


def outcome_clause(observed: float, expected: float, data: Dataset, others: str) -> str:
    """Some rows' mean outcome, against that of other rows with the same predictions."""
    own, other = format_mean(observed, data), format_mean(expected, data)
    if len(data.classes) > 2:
        return f"it is right in {own} of rows, against {other} at the same confidence {others}"
    outcome = f"event{by_horizon(data)}" if data.follow_up else "outcome"
    what = f"{own} have the {outcome}" if data.classes else f"the mean outcome is {own}"
    return f"{what}, against {other} at the same predictions {others}"
