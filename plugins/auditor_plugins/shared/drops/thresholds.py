"""How much of a loss of sensitivity or specificity, at a threshold, is the model's fault.

A site of lower-risk cases has a lower sensitivity at any fixed threshold, however right the
probabilities are. So the recall there is also compared with what it would be after mending them.
"""

from collections.abc import Callable

import numpy as np

from auditor.api import Estimate, Mask
from auditor.api.stats import effective_units, weights_at
from auditor_plugins.shared.drops.sides import Contrast, Score, Side


def gains_from_mending(contrast: Contrast, score: Score) -> list[Estimate]:
    """The recall that the model would gain away if it were calibrated there, and if it were only as
    well calibrated as at home."""
    assert score.position is not None
    there, at_home = (s.intercept(score.position) for s in (contrast.away, contrast.home))
    margin = contrast.away.margin(score)
    return [
        _gain(contrast.away, score, shift, lambda value: margin + value > 0)
        for shift in (there, there - at_home.unpaired())
    ]


def gain_from_equal_calls(contrast: Contrast, score: Score) -> Estimate:
    """The recall that it would gain away if it called the class as often as at home.

    That is nothing where its predictions are as at home, and only the outcome's rate has moved.
    """
    home, away = contrast.home, contrast.away
    margin = away.margin(score)
    wanted = Estimate.mean((home.margin(score) > 0).astype(float), home.unit, home.weights)

    order = np.argsort(margin)
    below = away.weights[order].cumsum()

    def called(share: float) -> Mask:
        """From the weighted quantile upwards."""
        at = np.searchsorted(below / below[-1], min(1.0, max(1e-300, 1 - share)))
        return np.asarray(margin >= margin[order[at]])

    reached = Estimate.mean(called(wanted.value).astype(float), away.unit, away.weights)
    return _gain(away, score, wanted.unpaired() - (reached - reached.value), called)


def _gain(side: Side, score: Score, setting: Estimate, called: Callable[[float], Mask]) -> Estimate:
    """In recall, from making the calls of an estimated `setting` in place of the model's own."""
    if not np.isfinite(setting.standard_error):
        return Estimate(np.nan)
    own = np.flatnonzero(side.y == score.position)
    weights, step = side.weights[own], max(2 * setting.standard_error, 1e-6)
    above, below = (called(setting.value + sign * step)[own] for sign in (1, -1))
    slope = np.average(above.astype(float) - below, weights=weights) / (2 * step)
    change = called(setting.value)[own].astype(float) - (side.margin(score)[own] > 0)
    # Calls that agree on all these rows could still differ on one more.
    units = effective_units(side.unit[own], weights_at(side.sampling, own))
    gain = Estimate.mean(change, side.unit[own], weights, unseen=1 / units)
    return (gain + (setting - setting.value) * float(slope)).unpaired()
