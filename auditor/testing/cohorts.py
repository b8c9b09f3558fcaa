"""Made-up cohorts with censored times or sampling weights, whose truth is known."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

HORIZON = 5.0
"""The time by which `censored_cohort` gives each row's risk."""
_BASELINE_HAZARD = 0.07


def censored_cohort(
    rows: int,
    censoring: Sequence[float] = (0.02, 0.1, 0.25),
    hazard_ratios: Sequence[float] | None = None,
    competing: float = 0.0,
    seed: int = 0,
) -> pd.DataFrame:
    """Columns site, x1 to x3, time, event and risk, with `rows` rows at each site.

    Times are exponential. `censoring` is each site's hazard of being lost, `hazard_ratios` multiply
    each site's hazard of the event, and `competing` is the hazard of another event, coded 2. `risk`
    is the true chance of the event by `HORIZON` at a site whose hazard ratio is 1.
    """
    random = np.random.default_rng(seed)
    site = np.repeat(np.arange(len(censoring)), rows)
    frame = pd.DataFrame(random.normal(size=(len(site), 3)), columns=["x1", "x2", "x3"])
    hazard = _BASELINE_HAZARD * np.exp(0.8 * frame["x1"] - 0.5 * frame["x2"]).to_numpy()
    ratio = 1.0 if hazard_ratios is None else np.array(hazard_ratios)[site]
    hazards = np.stack([np.array(censoring)[site], hazard * ratio, np.full(len(site), competing)])
    times = random.exponential(size=hazards.shape) / hazards.clip(1e-12)
    either = hazard + competing
    return frame.assign(
        site=[f"site {each + 1}" for each in site],
        time=times.min(axis=0),
        event=times.argmin(axis=0),
        risk=hazard / either * -np.expm1(-either * HORIZON),
    )


def unequal_sample(frame: pd.DataFrame, chance: pd.Series, seed: int = 0) -> pd.DataFrame:
    """Each row is kept with its `chance`, and gets the column `weight`, which is 1 / that."""
    kept = np.random.default_rng(seed).random(len(frame)) < chance
    return frame.assign(weight=1 / chance)[kept].reset_index(drop=True)
