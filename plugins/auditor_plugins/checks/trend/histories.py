"""One unchanging model's predictions through time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from auditor.api import Dataset, Floats, Ints, Mask, Predictions, Scale, SplitKind
from auditor.api.predicted_rows import judged_split
from auditor.api.stats import (
    centre_within,
    gapless,
    relative_weights,
    rows_by_group,
    standard_deviation,
)

# Where environments account for more of the variance of the rows' order, they are periods.
_MOST_BETWEEN = 0.6


@dataclass(frozen=True)
class History:
    """n rows in the order of time, and what was predicted for each."""

    method: str
    scale: Scale
    rows: Dataset
    """Without inputs."""
    prediction: Floats
    fit: Ints
    """Equal for rows that the very same model scored."""
    is_supplied: bool
    whole: "History | None" = None
    """That of all environments, where this is of only some."""
    site: str | None = None
    """The environment's name, where this is of one that was taken from the `whole`."""

    @classmethod
    def unchanged(cls, data: Dataset, predictions: Predictions) -> Self:
        """The user's model, or a method's earliest fits, which predicted all later rows as well.

        Fits that go on learning would keep up with a drift, and so hide it.
        """
        parts = []
        for fit in predictions.fits:
            if fit.split.window == 0 and fit.split.kind in _kinds(data, predictions):
                own = replace(predictions, fits=(fit,)).scored(fit.split.kind)
                if fit.later is None:
                    parts.append((fit.split.test, own))
                else:
                    parts.append((np.r_[fit.split.test, fit.split.later], np.r_[own, fit.later]))
        return cls._of(data, predictions, parts)

    @classmethod
    def retrained(cls, data: Dataset, predictions: Predictions, since: int = 0) -> Self:
        """A method as it was trained anew for each window of time, from the window `since` on."""
        parts = [
            (fit.split.test, replace(predictions, fits=(fit,)).scored(fit.split.kind))
            for fit in predictions.fits
            if fit.split.window >= since and fit.split.kind in _kinds(data, predictions)
        ]
        return cls._of(data, predictions, parts)

    @classmethod
    def _of(cls, data: Dataset, predictions: Predictions, parts: list[tuple[Ints, Floats]]) -> Self:
        assert data.time is not None
        rows = np.concatenate([np.empty(0, dtype=int), *(own for own, _ in parts)])
        fit = np.repeat(np.arange(len(parts)), [len(own) for own, _ in parts])
        values = np.concatenate([own for _, own in parts]) if parts else np.empty(0)
        name, order = predictions.request.method, np.argsort(data.time[rows], kind="stable")
        only_ranks = not data.classes and data.roles.scale_of(name) == "score"
        return cls(
            name,
            "score" if only_ranks else predictions.scale,
            data.without_inputs().take(rows[order]),
            values[order].astype(float),
            np.zeros_like(fit) if predictions.supplied else fit[order],
            predictions.supplied,
        )

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints | Mask) -> Self:
        own = self.rows.take(rows)
        return replace(self, rows=own, prediction=self.prediction[rows], fit=self.fit[rows])

    def at(self, site: str | None) -> Self:
        """The rows of one environment, or all rows for None."""
        if site is None:
            return self
        own = self.rows.environment == self.rows.environments.index(site)
        return replace(self.take(own), whole=self, site=site)

    def without(self, sites: Iterable[str]) -> Self:
        codes = [self.rows.environments.index(site) for site in sites]
        return replace(self.take(~np.isin(self.rows.environment, codes)), whole=self)

    def by_site(self) -> list[Self]:
        """Each environment's rows. Empty unless several ran side by side."""
        groups = rows_by_group(self.rows.environment) if self.places.any() else {}
        return [
            replace(self.take(own), whole=self, site=self.rows.environments[code])
            for code, own in groups.items()
        ]

    @property
    def time(self) -> Floats:
        assert self.rows.time is not None
        return self.rows.time

    @cached_property
    def deviation(self) -> float:
        """The standard deviation of a numeric target. Every environment is sized by the same."""
        if self.whole is not None:
            return self.whole.deviation
        return float(standard_deviation(self.rows.y, self.rows.weight))

    @cached_property
    def weights(self) -> Floats:
        return relative_weights(self.rows.weight, len(self))

    @cached_property
    def environments_are_periods(self) -> bool:
        """Whether they mostly follow one another, so that a drift is a difference between them."""
        order = np.searchsorted(self.time, self.time).astype(float)
        within = centre_within(order, self.rows.environment).var()
        return bool(within < (1 - _MOST_BETWEEN) * order.var())

    @cached_property
    def places(self) -> Ints:
        """The groups within which time is compared. A site that joins late is then no drift."""
        environment = self.rows.environment
        return np.zeros_like(environment) if self.environments_are_periods else gapless(environment)

    def outcome(self, position: int | None) -> tuple[Floats, Floats]:
        """The outcome and its prediction, for the class at this position if there are several."""
        if position is None:
            return self.rows.y.astype(float), self.prediction
        return (self.rows.y == position).astype(float), self.prediction[:, position]


def _kinds(data: Dataset, predictions: Predictions) -> tuple[SplitKind, ...]:
    """Those that give each row once. A fall from training rows to new ones would be no drift."""
    if predictions.supplied and judged_split(data, predictions) == "ood":
        return ("ood",)
    return ("id", "ood") if data.held_out else ("id",)
