"""Statistics of each environment's covariates, as extra columns."""

from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from scipy import stats

from auditor.api import Arrays, Dataset, Encoder, Floats, Model, Rows
from auditor.api.stats import (
    centre_within,
    effective_units,
    gapless,
    relative_weights,
    standard_deviation,
    sum_by,
)

R = TypeVar("R", bound=Rows)

_QUARTILES = {"lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75}
_MOST_LEVELS = 20
_CHANCE_OF_KEEPING_NOISE = 0.01


@dataclass(frozen=True)
class Statistic:
    """One summary of one encoded column. The mean of an indicator is a level's share."""

    kind: str
    column: int
    prior_units: float
    """Variance within environments over that between them. An environment with this many units is
    pulled half way to the training average, so a tiny one cannot get a wild value."""

    def of(self, encoded: Floats, weights: Floats) -> float:
        values = encoded[:, self.column].astype(float)
        if self.kind in _QUARTILES:
            order = np.argsort(values)
            middles = weights[order].cumsum() - weights[order] / 2
            place = middles[0] + _QUARTILES[self.kind] * (middles[-1] - middles[0])
            return float(np.interp(place, middles, values[order]))
        if self.kind == "SD":
            return float(standard_deviation(values, weights))
        return float(np.average(values, weights=weights))


@dataclass(frozen=True)
class Profiles:
    """`known` maps a training environment's name to its (statistics,) values."""

    encoder: Encoder
    statistics: tuple[Statistic, ...]
    average: Floats
    known: dict[str, Floats]

    @classmethod
    def fit(cls, train: Dataset, most: int) -> Self:
        encoder = Encoder.fit(train.x, most_levels=_MOST_LEVELS)
        encoded = encoder.transform(train.x)
        statistics = _differing(encoded, train)[:most]
        codes, weights = np.unique(train.environment), _weights(train)
        insides = (train.environment == code for code in codes)
        parts = ((encoded[inside], weights[inside]) for inside in insides)
        raw = [[statistic.of(*part) for statistic in statistics] for part in parts]
        sizes = np.bincount(train.environment, weights)[codes]
        profiles = cls(encoder, statistics, sizes @ np.array(raw) / sizes.sum(), {})
        known = {train.environments[code]: profiles._of(train, code) for code in codes}
        return replace(profiles, known=known)

    def appended_to(self, rows: R) -> R:
        codes, position = np.unique(rows.environment, return_inverse=True)
        values = np.array([self._of(rows, code) for code in codes])[position]
        names = [f"environment's {s.kind} of encoded column {s.column}" for s in self.statistics]
        extra = pd.DataFrame(values, columns=names, index=rows.x.index)
        return replace(rows, x=pd.concat([rows.x, extra], axis=1))

    def _of(self, rows: Rows, code: int) -> Floats:
        if (name := rows.environments[code]) in self.known:
            return self.known[name]
        inside = rows.environment == code
        encoded, weights = self.encoder.transform(rows.x[inside]), _weights(rows)[inside]
        units = effective_units(rows.unit[inside], weights)
        raw = np.array([statistic.of(encoded, weights) for statistic in self.statistics])
        trust = units / (units + np.array([s.prior_units for s in self.statistics]))
        if units == 1:
            trust *= [statistic.kind != "SD" for statistic in self.statistics]
        return np.asarray(self.average + trust * (raw - self.average))


@dataclass(frozen=True)
class ProfiledModel(Model):
    profiles: Profiles
    model: Model

    def predict(self, rows: Rows) -> Arrays:
        return self.model.predict(self.profiles.appended_to(rows))


def _weights(rows: Rows) -> Floats:
    return relative_weights(rows.weight, len(rows)).clip(1e-12)


def _differing(encoded: Floats, train: Dataset) -> tuple[Statistic, ...]:
    """The statistics that differ between environments by more than chance, clearest first.

    Once standardised, one that differs only by chance looks as telling as any other, and its value
    in a new environment would move every prediction there at random. Each kind is tested by an
    analysis of variance: of the values, their distance from the environment's mean (Levene), or
    their side of the pooled quantile (Mood). Sizes are Kish's effective ones.
    """
    table, weights = pd.DataFrame(encoded), _weights(train)
    numbers = table.loc[:, table.nunique() > 2]
    centred = centre_within(numbers.to_numpy(), train.environment, weights)
    signs = {
        "mean": table,
        "SD": pd.DataFrame(np.abs(centred), columns=numbers.columns),
        **{kind: numbers > numbers.quantile(level) for kind, level in _QUARTILES.items()},
    }
    per_row = pd.concat(signs, axis=1).astype(np.float32)
    cells, cell = np.unique(
        train.unit * len(train.environments) + train.environment, return_inverse=True
    )
    site = gapless(cells % len(train.environments))
    per_unit = sum_by(per_row.to_numpy(), cell, weights) / np.bincount(cell, weights)[:, None]
    weights = np.bincount(cell, weights) / np.bincount(cell)
    totals, squares = np.bincount(site, weights), np.bincount(site, weights**2)
    sizes = totals**2 / squares
    freedom = len(sizes) - 1, sizes.sum() - len(sizes)
    if min(freedom) < 0.5 or per_row.columns.empty:
        return ()
    means = sum_by(per_unit, site, weights) / totals[:, None]
    between = sizes @ (means - sizes @ means / sizes.sum()) ** 2 / freedom[0]
    # The variance of a weighted mean is this, over the effective size.
    variances = sum_by((per_unit - means[site]) ** 2, site, weights**2) / squares[:, None]
    within = sizes @ variances / freedom[1]
    ratio = between / np.maximum(within, 1e-9)
    least = stats.f.isf(_CHANCE_OF_KEEPING_NOISE / len(ratio), *freedom)
    # E[ratio] = 1 + typical_size × (variance between) / (variance within)
    typical_size = (sizes.sum() - sizes @ sizes / sizes.sum()) / freedom[0]
    return tuple(
        Statistic(kind, column, float(typical_size / (ratio[place] - 1)))
        for place in np.argsort(-ratio, kind="stable")
        if ratio[place] > least
        for kind, column in [per_row.columns[place]]
    )
