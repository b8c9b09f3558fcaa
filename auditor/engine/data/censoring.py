"""Inverse-probability-of-censoring weights."""

import numpy as np

from auditor.api import Floats, Ints
from auditor.api.follow_up import CENSORED, FollowUp


def censoring_weights(follow_up: FollowUp, stratum: Ints, weight: Floats | None) -> Floats | None:
    """From the Kaplan–Meier curve of censoring in each stratum. None if every outcome is known."""
    if follow_up.is_known.all():
        return None
    cut = follow_up.to_horizon()
    weight = np.ones(len(stratum)) if weight is None else weight
    found = np.zeros(len(stratum))
    for code in np.unique(stratum):
        rows = np.flatnonzero(stratum == code)
        _, step = np.unique(cut.time[rows], return_inverse=True)
        leaving = np.bincount(step, weight[rows])
        lost = np.bincount(step, weight[rows] * (cut.status[rows] == CENSORED))
        at_risk = (leaving[::-1].cumsum()[::-1] - leaving + lost).clip(1e-300)
        followed = np.r_[1, np.cumprod(1 - lost / at_risk)[:-1]]
        found[rows] = follow_up.is_known[rows] / followed[step].clip(1e-12)
    return found
