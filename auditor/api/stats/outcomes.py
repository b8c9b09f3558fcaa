"""The one rule that turns estimates into outcomes, and the correction for many tests."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

import numpy as np

from auditor.api.stats.estimate import Estimate

Outcome = Literal["concern", "clear", "inconclusive", "not_applicable", "failed"]
Key = TypeVar("Key")


def holm(
    p_values: Sequence[float], alpha: float, shares: Sequence[float] | None = None
) -> list[bool]:
    """Which tests reject, with a chance of at most `alpha` that any true null does.

    The tests divide `alpha` evenly, or in proportion to `shares`, and each that rejects passes its
    part on to the others. A test whose p-value is NaN counts towards the family and never rejects.
    """
    shares = [1.0] * len(p_values) if shares is None else shares
    rejected, left = [False] * len(p_values), sum(shares)
    for test in np.argsort(np.divide(p_values, shares)):
        if not p_values[test] <= alpha * shares[test] / left:
            break
        rejected[test], left = True, left - shares[test]
    return rejected


def judge(estimate: Estimate, rejected: bool, minimum: float) -> Outcome:
    """A concern is real and above `minimum`; clear is bounded below it; the rest is unknown."""
    if rejected and estimate.value > minimum:
        return "concern"
    return "clear" if estimate.high < minimum else "inconclusive"


def judge_all(
    estimates: Mapping[Key, Estimate], minimum: float, alpha: float
) -> dict[Key, Outcome]:
    """The outcome of each, with a chance of at most `alpha` that any is a false concern."""
    rejected = holm([estimate.p_value for estimate in estimates.values()], alpha)
    pairs = zip(estimates.items(), rejected, strict=True)
    return {key: judge(estimate, real, minimum) for (key, estimate), real in pairs}
