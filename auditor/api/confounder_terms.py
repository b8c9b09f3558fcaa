"""Confounders as the columns b(z) of a regression: lines, cubic splines and level indicators."""

from typing import Literal, Self

import numpy as np
import pandas as pd

from auditor.api.arrays import Floats, Ints, Mask
from auditor.api.encoder import LevelCoding
from auditor.api.record import Record
from auditor.api.stats import Spline, is_category, relative_weights

FEWEST_ROWS_OF_A_LEVEL = 5
_MOST_LEVELS = 200
_FEWEST_COMPLETE_ROWS = 20
_ROWS_PER_KNOT = 150


class CurveTerm(Record):
    """A B-spline basis less its first column. With degree 1 it is a straight line."""

    kind: Literal["curve"] = "curve"
    column: str
    degree: int
    knots: tuple[float, ...]
    """The lower end, the inner knots and the upper end."""

    @property
    def width(self) -> int:
        return len(self.knots) + self.degree - 2

    def known(self, values: pd.Series) -> Mask:
        return values.notna().to_numpy()

    def basis(self, values: pd.Series) -> Floats:
        if not self.width:
            return np.empty((len(values), 0))
        numbers = np.nan_to_num(values.to_numpy(dtype=float), nan=self.knots[0])
        return Spline(self.knots, self.degree).design(numbers)[:, 1:]


class LevelTerm(Record):
    """An indicator for each level but the first. A rare or unseen level counts as unknown."""

    kind: Literal["levels"] = "levels"
    column: str
    levels: tuple[str, ...]

    @property
    def width(self) -> int:
        return max(0, len(self.levels) - 1)

    def known(self, values: pd.Series) -> Mask:
        return self._codes(values) >= 0

    def basis(self, values: pd.Series) -> Floats:
        return np.asarray(self._codes(values)[:, None] == np.arange(1, len(self.levels)), float)

    def _codes(self, values: pd.Series) -> Ints:
        coding = LevelCoding(column=self.column, levels=self.levels, flag_missing=False)
        return coding.codes(values.astype("category"))


class ConfounderTerms(Record):
    """A term for each confounder that is known in enough rows to be controlled for."""

    most_knots: int | None
    """Inner knots of a spline; None for straight lines."""
    terms: tuple[CurveTerm | LevelTerm, ...] = ()

    @classmethod
    def fit(cls, z: pd.DataFrame, most_knots: int | None) -> Self:
        """Terms for the columns of `z`, which are training rows.

        Confounders are given up, least known first, until enough rows have all the others.
        """
        terms = [_term(name, z[name], most_knots) for name in z.columns]
        while True:
            fitted = cls(most_knots=most_knots, terms=tuple(terms))
            if fitted.complete(z).sum() >= min(_FEWEST_COMPLETE_ROWS, len(z) / 2):
                return fitted
            terms.remove(min(terms, key=lambda term: term.known(z[term.column]).sum()))

    @property
    def columns(self) -> dict[str, slice]:
        """Where each confounder lies in the basis."""
        ends = np.cumsum([term.width for term in self.terms], dtype=int)
        return {
            term.column: slice(end - term.width, end)
            for term, end in zip(self.terms, ends.tolist(), strict=True)
        }

    def complete(self, z: pd.DataFrame) -> Mask:
        """(n,) rows in which every confounder is known."""
        known = [term.known(z[term.column]) for term in self.terms]
        return np.asarray(np.all([np.ones(len(z), dtype=bool), *known], axis=0))

    def basis(self, z: pd.DataFrame) -> Floats:
        """(n, p), uncentred, with NaN across a confounder's columns where it is unknown."""
        blocks = [
            np.where(term.known(z[term.column])[:, None], term.basis(z[term.column]), np.nan)
            for term in self.terms
        ]
        return np.hstack([np.empty((len(z), 0)), *blocks])

    def mean(
        self, z: pd.DataFrame, weights: Floats | None = None, otherwise: Floats | float = 0.0
    ) -> Floats:
        """(p,), of each column of the basis where it is known. It is `otherwise` if it never is."""
        basis = self.basis(z)
        weights = relative_weights(weights, len(z))
        totals = weights @ ~np.isnan(basis)
        return np.where(totals > 0, weights @ np.nan_to_num(basis) / totals.clip(1e-300), otherwise)


def _term(name: str, values: pd.Series, most_knots: int | None) -> CurveTerm | LevelTerm:
    if is_category(values):
        counts = values.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        common = counts.index[counts >= FEWEST_ROWS_OF_A_LEVEL][:_MOST_LEVELS]
        return LevelTerm(column=name, levels=tuple(map(str, common)))
    known = values.dropna().to_numpy(dtype=float)
    distinct = len(np.unique(known))
    if distinct < 2:
        return CurveTerm(column=name, degree=0, knots=(0, 0))
    degree = 1 if most_knots is None else min(3, distinct - 1)
    count = min(most_knots or 0, 1 + len(known) // _ROWS_PER_KNOT, distinct - 1 - degree)
    knots = np.array(Spline.fit(known, count + 2).knots)
    # A model is shared, so its ends are round numbers just outside the data, and no one's own age.
    step = 2.0 ** np.floor(np.log2(np.ptp(known) / 16))
    knots[[0, -1]] = step * (np.ceil(knots[0] / step) - 1), step * (np.floor(knots[-1] / step) + 1)
    return CurveTerm(column=name, degree=degree, knots=tuple(knots))
