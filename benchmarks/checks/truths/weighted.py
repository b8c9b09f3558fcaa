"""The scores of a supplied risk under censoring or sampling weights are those of the population.

Truths come from many rows with no censoring and no weights. That of concordance, which moves with
censoring, comes from many rows that are censored as the site's are. For "the full table" the truth
is that table's own scores, and each seed draws one control in four from it.
"""

from functools import cache, partial

import numpy as np
from scipy import special

from auditor.api.stats import concordance
from auditor.testing import censored_cohort
from auditor.testing.cohorts import HORIZON
from auditor_plugins.checks.performance import Performance
from auditor_plugins.checks.validation import Validation
from benchmarks.checks import cohorts
from benchmarks.checks.truths._replay import reading, score
from benchmarks.checks.truths.validation import truth_of

_THRESHOLD = 0.3
_SCORES = "auc", "brier", "log_loss"


def _at_horizon(name, rows):
    rows = rows.assign(prediction=rows["risk"])
    if name == "outcome_rate":
        return rows["y"].mean()
    if name in _SCORES:
        return score(name, rows)
    is_rate = name not in ("observed_expected", "calibration_intercept", "calibration_slope")
    return truth_of(name, rows, _THRESHOLD if is_rate else None)


def _concordance(name, rows):
    end = np.inf if name.endswith("follow_up") else HORIZON
    time, status = rows["time"].to_numpy(), rows["event"].to_numpy()
    ends = time.clip(max=end), status * (time <= end)
    return concordance(*ends, rows["risk"].to_numpy(), np.arange(len(rows))).value


def _readings(frame, roles, truth):
    _, section = cohorts.supplied(frame, threshold=(_THRESHOLD,), **roles)
    scores = [
        m for m in section(Performance()).measures if m.name in _SCORES and m.method == "risk"
    ]
    overall = (each for each in scores if not each.environment)
    for each in (*section(Validation()).measures, *overall):
        if each.low is not None and each.split and not each.name.endswith("_within"):
            where = "by site" if each.environment else "overall"
            yield reading(each, truth(each.name, each.environment), where)


@cache
def _population(competing):
    return cohorts.uncensored(60_000, 10**7, competing=competing)


@cache
def _truth(competing, name, site):
    if not name.startswith("concordance"):
        return _truth(competing, name, None) if site else _at_horizon(name, _population(competing))
    rows = censored_cohort(60_000, competing=competing, seed=10**7)
    return _concordance(name, rows[rows["site"] == site] if site else rows)


def censored(rows, competing, seed):
    frame = censored_cohort(rows, competing=competing, seed=seed)
    return _readings(frame, cohorts.TIMED, partial(_truth, competing))


def uneven(seed):
    frame = cohorts.uneven(cohorts.uncensored(1500, seed), seed)
    return _readings(frame, cohorts.WEIGHTED, partial(_truth, 0.0))


@cache
def _full_table():
    return cohorts.uncensored(1200, 10**7)


@cache
def _of_full_table(name, site):
    table = _full_table()
    return _at_horizon(name, table[table["site"] == site] if site else table)


def full_table(seed):
    frame = cohorts.one_control_in_four(_full_table(), seed)
    return _readings(frame, cohorts.WEIGHTED, _of_full_table)


def _sites(count, rows, random):
    """They differ in hazard, in censoring and in how noisy the risk is."""
    hazards = {"hazard_ratios": random.lognormal(0, 0.3, count)}
    censoring, noise = random.uniform(0.02, 0.25, count), random.lognormal(-0.7, 0.4, count)
    seed, error = random.integers(2**31), noise.repeat(rows) * random.normal(size=count * rows)
    for losses in (censoring, 0 * censoring):
        frame = censored_cohort(rows, losses, seed=seed, **hazards)
        risk = special.expit(special.logit(frame["risk"].clip(upper=1 - 1e-9)) + error)
        yield frame.assign(risk=risk, y=1 * (frame["time"] <= HORIZON))


def next_site(seed):
    random = np.random.default_rng(seed)
    frame = next(_sites(6, 500, random)).drop(columns="y")
    _, section = cohorts.supplied(frame, threshold=(_THRESHOLD,), **cohorts.TIMED)
    new, complete = _sites(1, 20_000, random)
    for each in section(Validation()).measures:
        name = each.name.removeprefix("next_")
        if each.name.startswith("next_") and each.low is not None:
            is_timed = name == "concordance"
            yield reading(
                each, _concordance(name, new) if is_timed else _at_horizon(name, complete)
            )


CASES = {
    "censored, 500 rows a site": partial(censored, 500, 0.0),
    "censored, competing event": partial(censored, 500, 0.1),
    "uneven weights": uneven,
    "the full table, from one control in four": full_table,
    "the next of 6 censored sites": next_site,
}
