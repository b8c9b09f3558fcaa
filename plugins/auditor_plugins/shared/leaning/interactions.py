"""Products of a confounder with something else, which a score follows though neither alone shows.

Age may act in women only, or a scanner may go with the outcome at one site and against it at
another. Nearly all such products are noise, so only those that a score clearly follows are kept.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from auditor.api import Dataset, Encoder, Floats
from auditor.api.stats import StrongTerms, count_distinct, relative_weights, whitening
from auditor_plugins.shared.leaning.features import Columns
from auditor_plugins.shared.leaning.regression import Regression

_MOST_LEVELS = 20
_MOST_PAIRS = 3
_LEAST_SPREAD = 0.05
"""In standard deviations of a score. Less could not amount to a bias that matters."""
_LEAST_SQUARE = 1e-6
_INPUTS = ""


def environment_column(rows: Dataset) -> dict[str, Any]:
    """By its name. Empty if there is none, or if it is among the confounders already."""
    if set(rows.roles.environment_columns) <= set(rows.z):
        return {}
    sites = pd.Categorical.from_codes(rows.environment, pd.Index(rows.environments))
    return {rows.roles.environment_name: sites}


@dataclass(frozen=True)
class Factors:
    """The confounders and the environment as a few plain columns each."""

    rows: Dataset
    columns: Columns
    owners: tuple[str, ...]
    """The name of what each column stands for."""

    @classmethod
    def of(cls, rows: Dataset, confounders: Collection[str]) -> Self:
        frame = rows.z[list(confounders)].assign(**environment_column(rows))
        encoder = Encoder.fit(frame, _MOST_LEVELS, least_rows=5)
        owners = tuple(each.column for each in encoder.codings for _ in range(each.width))
        return cls(rows, encoder.transform(frame), owners)

    def between(self, scores: Floats, known: Sequence[Floats]) -> dict[tuple[str, str], Floats]:
        """By pair of owners, white columns that add to what is `known`. `scores` is (rows, k)."""
        if len(set(self.owners)) < 2:
            return {}
        main = Regression([*known, self.columns], self.rows.unit, self.rows.weight)
        left, found = main.residuals(scores), dict[tuple[str, str], Floats]()
        for pair, products in self._products(self.columns, self.owners, left).items():
            apart = main.residuals(products)
            apart = main.beside(*found.values()).residuals(apart) if found else apart
            if len(found) < _MOST_PAIRS and (white := self._if_followed(apart, left)) is not None:
                found[pair] = white
        return found

    def with_inputs(self, x: Columns, left: Floats) -> dict[str, Floats]:
        """By owner, white columns. `left` (rows, 1) is what the inputs leave of a score."""
        both, owners = np.hstack([self.columns, x]), self.owners + (_INPUTS,) * x.shape[1]
        found = {}
        for (owner, other), products in self._products(both, owners, left).items():
            centred = products - np.average(products, axis=0, weights=self.rows.weight)
            if other == _INPUTS and (white := self._if_followed(centred, left)) is not None:
                found[owner] = white
        return found

    def _products(
        self, columns: Columns, owners: Sequence[str], left: Floats
    ) -> dict[tuple[str, str], Floats]:
        """Those of two owners' columns that covary with `left`, the strongest pair first."""
        rows, none = self.rows, np.empty(0, dtype=int)
        centre = np.average(columns, axis=0, weights=rows.weight).astype(np.float32)
        terms = StrongTerms(centre, np.arange(len(self.owners)), none, none)
        terms = terms.with_products(
            columns, left, len(rows) / count_distinct(rows.unit), rows.weight
        )
        design = replace(terms, columns=none).design(columns)
        found: dict[tuple[str, str], list[int]] = {}
        for at, (first, second) in enumerate(zip(terms.first, terms.second, strict=True)):
            if owners[first] != owners[second]:
                found.setdefault((owners[first], owners[second]), []).append(at)
        return {pair: design[:, at].astype(float) for pair, at in found.items()}

    def _if_followed(self, products: Floats, left: Floats) -> Floats | None:
        weights = relative_weights(self.rows.weight, len(left))
        white = products @ whitening(products, _LEAST_SQUARE, _LEAST_SQUARE, self.rows.weight)
        spreads = np.linalg.norm(white.T * weights @ left / len(left), axis=0)
        return white if spreads.max() > _LEAST_SPREAD else None
