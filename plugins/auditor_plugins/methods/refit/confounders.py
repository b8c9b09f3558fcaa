"""The confounders' effect f_Z, and its distribution in a population."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import FEWEST_SUBJECTS, Dataset, Floats
from auditor.api.confounder_terms import ConfounderTerms
from auditor.api.stats import gapless, sum_by

_POPULATION_BINS = 128


@dataclass(frozen=True)
class ConfounderEffect:
    """(b(z) − `centre`) @ `coefficients`, which are (p,) or (p, classes).

    An unknown value has the mean effect, 0.
    """

    terms: ConfounderTerms
    centre: Floats
    coefficients: Floats

    def __call__(self, z: pd.DataFrame) -> Floats:
        return np.asarray(np.nan_to_num(self.terms.basis(z) - self.centre) @ self.coefficients)

    @classmethod
    def explaining(cls, values: Floats, terms: ConfounderTerms, train: Dataset) -> Self:
        """The projection of `values` on the confounders to orthogonalise, or else on all."""
        complete = terms.complete(train.z)
        basis = terms.basis(train.z)[complete]
        centre = basis.mean(axis=0)
        names = train.roles.orthogonalise or train.z.columns
        chosen = np.array([t.column in names for t in terms.terms for _ in range(t.width)])
        coefficients = np.linalg.lstsq((basis - centre) * chosen, values[complete], rcond=1e-6)[0]
        return cls(terms, centre, coefficients)


@dataclass(frozen=True)
class Population:
    """The distribution of f_Z, as a histogram: each bin's mean effect and its share of the rows.

    Every bin averages several rows, so that none gives away one subject's confounders.
    """

    effects: Floats
    shares: Floats

    @classmethod
    def of(cls, effects: Floats) -> Self:
        """`effects` is (n,), or (n, classes). The bins of the latter are the leaves of a tree."""
        if effects.ndim == 2:
            from sklearn.tree import DecisionTreeRegressor

            tree = DecisionTreeRegressor(
                max_leaf_nodes=_POPULATION_BINS, min_samples_leaf=FEWEST_SUBJECTS, random_state=0
            )
            bins = gapless(tree.fit(effects, effects).apply(effects))
        else:
            group = (
                np.arange(len(effects)) * max(1, len(effects) // FEWEST_SUBJECTS) // len(effects)
            )
            effects = (np.bincount(group, np.sort(effects)) / np.bincount(group))[group]
            edges = np.linspace(effects.min(), effects.max(), _POPULATION_BINS + 1)[1:-1]
            bins = gapless(np.searchsorted(edges, effects))
        counts = np.bincount(bins)
        return cls((sum_by(effects, bins).T / counts).T, counts / len(effects))
