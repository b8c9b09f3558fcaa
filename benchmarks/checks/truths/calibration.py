"""Errors and rates are those of the fitted models on new rows, which give the truth.

E[y | prediction] is taken from the new rows' true means, in 40 bins of the prediction. A gap is the
root mean square difference between two sides' E[y | prediction], with each bin weighted by the rows
that the sides share there.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special
from sklearn.linear_model import LogisticRegression

from auditor_plugins.checks.calibration import Calibration
from benchmarks.checks.truths._cases import WORLDS
from benchmarks.checks.truths._replay import about, reading, replay
from benchmarks.checks.truths._world import World, sites

_BINS = 40


def _binned(rows, *sides):
    """For each side and bin: its rows, its mean error, and the variance of that mean."""
    prediction = rows.prediction.to_numpy(dtype=float)
    # Narrower towards the ends, where a numeric target's errors grow.
    edges = np.quantile(prediction, special.ndtr(np.linspace(-3, 3, _BINS - 1)))
    code, error = np.searchsorted(edges, prediction), rows["mean"].to_numpy() - prediction
    for side in sides:
        count = np.bincount(code, side, _BINS)
        mean, square = (np.bincount(code, side * error**k, _BINS) / count.clip(1) for k in (1, 2))
        yield count, mean, (square - mean**2) / (count - 1).clip(1)


def error(rows):
    [(count, mean, noise)] = _binned(rows, np.ones(len(rows)))
    return max(0, np.average(mean**2 - noise, weights=count)) ** 0.5


def gap(rows, inside):
    (here, own, noise), (there, other, more) = _binned(rows, 1.0 * inside, 1.0 - inside)
    shared = here * there / (here + there).clip(1)
    if not shared.any():
        return np.nan
    return max(0, np.average((own - other) ** 2 - noise - more, weights=shared)) ** 0.5


def odds_ratio(rows, inside):
    """Mantel and Haenszel's, over percentiles of the prediction."""
    band = pd.qcut(rows.prediction, 100, labels=False, duplicates="drop").fillna(0).to_numpy(int)
    cells = (side * y for side in (inside, ~inside) for y in (rows["mean"], 1 - rows["mean"]))
    a, b, c, d = (np.bincount(band, cell) for cell in cells)
    size = (a + b + c + d).clip(1)
    return (a * d / size).sum() / (b * c / size).sum()


def slope(y, prediction):
    if np.ptp(prediction) < 1e-9:
        return np.nan
    if len(np.unique(y)) > 2:
        return np.polyfit(prediction, y, 1)[0]
    margin = special.logit(prediction.clip(1e-9, 1 - 1e-9))
    scaled = (margin - margin.mean())[:, None] / margin.std()
    return LogisticRegression(C=1e6).fit(scaled, y).coef_[0, 0] / margin.std()


def rate(name, rows):
    y, prediction = rows.y.to_numpy(), rows.prediction.to_numpy(dtype=float)
    if name == "observed_expected":
        return y.mean() / prediction.mean()
    if name == "calibration_slope":
        return slope(y, prediction)
    if name in ("bias", "mean_absolute_error"):
        return np.mean(prediction - y if name == "bias" else np.abs(prediction - y))
    called = prediction > 0.5
    if name == "error_rate":
        return np.mean(called != y)
    among = y if name in ("sensitivity", "specificity") else called
    kept = among == (name in ("sensitivity", "positive_predictive_value"))
    return np.mean((called == y)[kept]) if kept.any() else np.nan


def readings(world, models, seed):
    """Strata of `z` only for a user's model, whose predictions come from one fit."""
    roles = {"confounders": ("z",)} if isinstance(models, dict) else {}
    run = replay(Calibration(), world, seed, models, times=10 if world is _WIDE else 30, **roles)
    rows = run.scored(next(iter(models)))
    for each in run.section.measures:
        name, _, level = each.name.removesuffix("]").partition("[")
        inside = _stratum(rows.z.to_numpy(), level) if level else None
        own = rows[inside] if level else about(rows, each.split, each.environment)
        between = {"calibration_gap": gap, "gap_odds_ratio": odds_ratio}.get(name)
        if name == "calibration_error":
            yield reading(each, error(own), "by group" if level or each.environment else each.split)
        elif between is None:
            yield reading(each, rate(name, own))
        elif level:
            yield reading(each, between(rows, inside), "strata")
        elif each.split == "ood":
            pair = rows[rows.left_out == int(each.environment)]
            yield reading(each, between(pair, pair.ood.to_numpy()), "environments")


def _stratum(z, level):
    """From "up to 1", "over 1 to 2" or "over 2"."""
    words = level.replace("−", "-").split()
    low = float(words[1]) if words[0] == "over" else -np.inf
    return (low < z) & (z <= (float(words[-1]) if "to" in words else np.inf))


def _own(binary, response, margin, **more):
    world = World(sites(2, binary, response, x_mean=0.7), rows=2000, holdout=True, **more)
    link = special.expit if binary else lambda values: values
    return partial(readings, world, {"own": lambda table: link(margin(table))})


def _line(x1, x2, u):
    return x1 - x2


_WIDE = World(sites(2, True, _line), rows=600, columns=202)
CASES = {name: partial(readings, world, ("linear",)) for name, world in WORLDS.items()} | {
    "binary, exact model": _own(True, _line, lambda t: t.x1 - t.x2),
    "binary, overconfident model, subjects": _own(
        True, _line, lambda t: 2 * (t.x1 - t.x2), visits=4
    ),
    "binary, level changed": _own(True, lambda x1, x2, u: x1 - x2 + 0.4 * u, lambda t: t.x1 - t.x2),
    "numeric, curve missed": _own(False, lambda x1, x2, u: x1 + 0.2 * x1**2, lambda t: t.x1),
    "binary, 200 noise columns": partial(readings, _WIDE, ("linear",)),
}
