"""The confounders' effect f_Z, and its distribution in a population."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import FEWEST_SUBJECTS, Dataset, Floats, Mask, Rows
from auditor.api.confounder_terms import ConfounderTerms
from auditor.api.stats import gapless, relative_weights, sum_by, weights_at

_POPULATION_BINS = 128


def weights_of(train: Dataset, rows: Mask) -> Floats:
    """These rows' sampling weights, with a mean of 1."""
    return relative_weights(weights_at(train.weight, rows), int(rows.sum()))


@dataclass(frozen=True)
class Basis:
    """b(z) (n, p) of some rows, NaN where a confounder is unknown, and the complete rows."""

    terms: ConfounderTerms
    values: Floats
    complete: Mask

    @classmethod
    def of(cls, terms: ConfounderTerms, rows: Rows) -> Self:
        return cls(terms, terms.basis(rows.z), terms.complete(rows.z))


@dataclass(frozen=True)
class ConfounderEffect:
    """(b(z) − `centre`) @ `coefficients`, which are (p,) or (p, classes).

    An unknown value has the mean effect, 0.
    """

    terms: ConfounderTerms
    centre: Floats
    coefficients: Floats

    def __call__(self, rows: Basis) -> Floats:
        return np.asarray(np.nan_to_num(rows.values - self.centre) @ self.coefficients)

    @classmethod
    def explaining(cls, values: Floats, rows: Basis, train: Dataset) -> Self:
        """The projection of `values` on the confounders to orthogonalise, or else on all."""
        terms, complete = rows.terms, rows.complete
        basis, weights = rows.values[complete], weights_of(train, complete)
        centre = weights @ basis / len(basis)
        names = train.roles.orthogonalise or train.z.columns
        chosen = np.array([t.column in names for t in terms.terms for _ in range(t.width)])
        root = np.sqrt(weights)
        design, wanted = (basis - centre) * chosen * root[:, None], (values[complete].T * root).T
        return cls(terms, centre, np.linalg.lstsq(design, wanted, rcond=1e-6)[0])


@dataclass(frozen=True)
class Population:
    """The distribution of f_Z, as a histogram: each bin's mean effect and its share of the rows.

    Every bin averages several rows, so that none gives away one subject's confounders.
    """

    effects: Floats
    shares: Floats

    @classmethod
    def of(cls, effects: Floats, weights: Floats | None = None) -> Self:
        """`effects` is (n,), or (n, classes). The bins of the latter are the leaves of a tree."""
        weights = relative_weights(weights, len(effects)).clip(1e-12)
        if effects.ndim == 2:
            from sklearn.tree import DecisionTreeRegressor

            tree = DecisionTreeRegressor(
                max_leaf_nodes=_POPULATION_BINS, min_samples_leaf=FEWEST_SUBJECTS, random_state=0
            )
            bins = gapless(tree.fit(effects, effects, weights).apply(effects))
        else:
            group = (
                np.arange(len(effects)) * max(1, len(effects) // FEWEST_SUBJECTS) // len(effects)
            )
            order = np.argsort(effects)
            weights = weights[order]
            effects = (sum_by(effects[order], group, weights) / np.bincount(group, weights))[group]
            edges = np.linspace(effects.min(), effects.max(), _POPULATION_BINS + 1)[1:-1]
            bins = gapless(np.searchsorted(edges, effects))
        counts = np.bincount(bins, weights)
        return cls((sum_by(effects, bins, weights).T / counts).T, counts / counts.sum())
