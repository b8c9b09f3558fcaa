"""How much worse a model does in a new environment than in those it was trained on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from auditor.api import CheckContext, Dataset, Estimate, Predictions, SplitKind, count_distinct
from auditor.api.stats import FEWEST_UNITS


@dataclass(frozen=True)
class Drop:
    """`size` is positive when the new environment is worse. For `mse` it is a share of Var(y)."""

    method: str
    environment: int | None
    """None for several left-out environments together."""
    left_out: tuple[int, ...]
    score: str
    home: Estimate
    away: Estimate
    size: Estimate


@dataclass(frozen=True)
class _Side:
    scores: dict[str, Estimate]
    units: int


def find_drops(predictions: Predictions, data: Dataset, context: CheckContext) -> list[Drop]:
    def side(fits: Predictions, kind: SplitKind, environments: Iterable[int]) -> _Side | None:
        rows = fits.rows(kind)
        own = np.isin(data.environment[rows], list(environments))
        if not own.any():
            return None
        scores = context.score(data.take(rows[own]), fits.scored(kind)[own], scale=fits.scale)
        return _Side(scores, count_distinct(data.unit[rows[own]]))

    everywhere = range(len(data.environments))
    pairs: list[tuple[int | None, tuple[int, ...], _Side | None, _Side | None]] = []
    for left_out in (fit.split.left_out for fit in predictions.fits if fit.split.kind == "ood"):
        fits = predictions.leaving_out(left_out)
        home = side(fits, "id", everywhere)
        if len(left_out) > 1:
            pairs.append((None, left_out, home, side(fits, "ood", left_out)))
        pairs += [(code, left_out, home, side(fits, "ood", [code])) for code in left_out]
    if against_the_rest(predictions, data):
        for code in everywhere:
            rest = side(predictions, "id", set(everywhere) - {code})
            pairs.append((code, (code,), rest, side(predictions, "id", [code])))

    drops = []
    scale = 1.0 if data.classes else -1 / float(data.y.var())
    for place, left_out, home, away in pairs:
        for score in ("accuracy", "auc", "mse"):
            if home and away and score in home.scores:
                size = _difference(home, away, score, scale)
                ends = home.scores[score], away.scores[score]
                drops.append(Drop(predictions.request.method, place, left_out, score, *ends, size))
    return drops


def against_the_rest(predictions: Predictions, data: Dataset) -> bool:
    """Where a user's model was trained is unknown unless something is held out. Then each
    environment can only be compared with the others."""
    return predictions.supplied and not data.held_out


def _difference(home: _Side, away: _Side, score: str, scale: float) -> Estimate:
    first, second = home.scores[score], away.scores[score]
    value = scale * (first.value - second.value)
    fewest = min(home.units, away.units)
    if fewest < FEWEST_UNITS or math.isnan(value):
        return Estimate(value, n=second.n)

    # Newcombe's interval for a difference keeps the skew of the two intervals that it is made from.
    down = math.hypot(first.value - first.low, second.high - second.value) * abs(scale)
    up = math.hypot(first.high - first.value, second.value - second.low) * abs(scale)
    down, up = (down, up) if scale > 0 else (up, down)

    # A small side that was lucky also looks steady. So the test takes the larger of the observed
    # variance and the one that both sides would have if they were alike.
    variances = np.array([first.standard_error, second.standard_error]) ** 2
    units = np.array([home.units, away.units])
    if_alike = (variances * units**2).sum() / units.sum() * (1 / units).sum()
    error = abs(scale) * math.sqrt(max(variances.sum(), if_alike))
    p_value = float(stats.t.sf(value / error, fewest - 1)) if error else float(value <= 0)
    return Estimate(value, value - down, value + up, p_value, second.n, error)
