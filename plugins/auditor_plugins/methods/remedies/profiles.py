"""Statistics of each environment's covariates, as extra columns."""

from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from scipy import stats

from auditor.api import Arrays, Dataset, Encoder, Floats, Model, Rows, count_distinct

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

    def of(self, encoded: Floats) -> float:
        values = encoded[:, self.column].astype(float)
        if self.kind in _QUARTILES:
            return float(np.quantile(values, _QUARTILES[self.kind]))
        return float(values.mean() if self.kind == "mean" else values.std())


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
        codes, sizes = np.unique(train.environment, return_counts=True)
        parts = (encoded[train.environment == code] for code in codes)
        raw = [[statistic.of(part) for statistic in statistics] for part in parts]
        profiles = cls(encoder, statistics, sizes @ np.array(raw) / len(train), {})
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
        encoded, units = self.encoder.transform(rows.x[inside]), count_distinct(rows.unit[inside])
        raw = np.array([statistic.of(encoded) for statistic in self.statistics])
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


def _differing(encoded: Floats, train: Dataset) -> tuple[Statistic, ...]:
    """The statistics that differ between environments by more than chance, clearest first.

    Once standardised, one that differs only by chance looks as telling as any other, and its value
    in a new environment would move every prediction there at random. Each kind is tested by an
    analysis of variance: of the values, their distance from the environment's mean (Levene), or
    their side of the pooled quantile (Mood).
    """
    table = pd.DataFrame(encoded)
    numbers = table.loc[:, table.nunique() > 2]
    signs = {
        "mean": table,
        "SD": (numbers - numbers.groupby(train.environment).transform("mean")).abs(),
        **{kind: numbers > numbers.quantile(level) for kind, level in _QUARTILES.items()},
    }
    per_unit = pd.concat(signs, axis=1).astype(np.float32)
    per_unit = per_unit.groupby([train.environment, train.unit]).mean()
    groups = per_unit.groupby(level=0)
    sizes = groups.size().to_numpy()
    freedom = len(sizes) - 1, len(per_unit) - len(sizes)
    if not min(freedom) or per_unit.columns.empty:
        return ()
    between = sizes @ (groups.mean() - per_unit.mean()).to_numpy() ** 2 / freedom[0]
    within = sizes @ groups.var(ddof=0).to_numpy() / freedom[1]
    ratio = between / np.maximum(within, 1e-9)
    least = stats.f.isf(_CHANCE_OF_KEEPING_NOISE / len(ratio), *freedom)
    # E[ratio] = 1 + typical_size × (variance between) / (variance within)
    typical_size = (sizes.sum() - sizes @ sizes / sizes.sum()) / freedom[0]
    return tuple(
        Statistic(kind, column, float(typical_size / (ratio[place] - 1)))
        for place in np.argsort(-ratio, kind="stable")
        if ratio[place] > least
        for kind, column in [per_unit.columns[place]]
    )
