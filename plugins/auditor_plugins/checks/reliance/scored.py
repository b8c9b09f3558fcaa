"""One prediction for each row, and which rows' predictions can be compared with each other."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from auditor.api import Dataset, Fit, Floats, Ints, Mask, Predictions, count_distinct


@dataclass(frozen=True)
class Scored:
    rows: Dataset
    """Without covariates, which makes taking rows cheap."""
    prediction: Floats
    model: Ints
    """Equal for rows whose models were trained on the same environments. Models trained on other
    environments differ in level and in quality, which says nothing about the rows."""
    fold: Ints
    """Equal for rows that the very same model scored."""

    @classmethod
    def of(cls, data: Dataset, predictions: Predictions, fits: list[Fit]) -> Self:
        parts = [replace(predictions, fits=(fit,)).scored(fit.split.kind) for fit in fits]
        groups = [fit.split.left_out for fit in fits]
        sizes = np.array([len(part) for part in parts])
        trained = not predictions.supplied
        bare = replace(data, x=data.x.iloc[:, :0])
        return cls(
            bare.take(np.concatenate([fit.split.test for fit in fits])),
            np.concatenate(parts).astype(float),
            np.repeat([groups.index(group) for group in groups], sizes) * trained,
            np.repeat(np.arange(len(fits)), sizes) * trained,
        )

    @classmethod
    def once(cls, data: Dataset, predictions: Predictions) -> Self:
        """In-distribution predictions, and those for environments that are never trained on."""
        fits = [fit for fit in predictions.fits if fit.split.kind == "id" or data.held_out]
        return cls.of(data, predictions, fits or list(predictions.fits))

    def take(self, rows: Ints | Mask) -> Self:
        parts = self.prediction[rows], self.model[rows], self.fold[rows]
        return type(self)(self.rows.take(rows), *parts)

    @cached_property
    def units(self) -> int:
        return count_distinct(self.rows.unit)
