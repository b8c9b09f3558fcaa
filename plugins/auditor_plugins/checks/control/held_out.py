"""The refit's in-distribution outputs, pooled over its fits and put on one confounder basis."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import Dataset, Fit, Floats, Ints, Predictions
from auditor.api.confounder_terms import ConfounderTerms

_SMALLEST_VARIANCE = 1e-9


def whitening(columns: Floats) -> Floats:
    """(p, rank), which turns `columns` (n, p) into uncorrelated ones with a mean square of 1."""
    values, vectors = np.linalg.eigh(columns.T @ columns / max(1, len(columns)))
    kept = values > _SMALLEST_VARIANCE
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]))


@dataclass(frozen=True)
class HeldOut:
    """Scored rows in which every confounder is known. No row has touched its own outputs.

    Each matrix is (n, p), in coordinates where a confounder's columns of `basis` are white.
    """

    rows: Dataset
    terms: ConfounderTerms
    columns: dict[str, slice]
    """Of each confounder that every fit controlled for. Empty for one that does not vary."""
    whitening: Floats
    basis: Floats
    """b(z), less its mean over the fit's training rows."""
    hidden: Floats
    """`basis` less its best prediction from the features."""
    instrument: Floats
    """`basis` less all that the features can account for."""
    outputs: dict[str, Floats]
    unlearned: dict[str, float]
    """The correlation with the target that a confounder can keep by mediation alone."""

    @classmethod
    def pool(cls, data: Dataset, refit: Predictions) -> Self:
        from scipy.linalg import block_diag

        fits = [fit for fit in refit.fits if fit.split.kind == "id"]
        own = [ConfounderTerms.model_validate_json(str(fit.details["terms"])) for fit in fits]
        names = [name for name in data.z if all(name in terms.columns for terms in own)]
        scored = refit.rows("id")
        terms = ConfounderTerms.fit(data.z.iloc[scored][names], own[0].most_knots)
        pairs = list(zip(fits, own, strict=True))
        matrices = np.concatenate([_on_basis(terms, data.z, *pair) for pair in pairs], axis=1)
        complete = np.isfinite(matrices).all(axis=(0, 2))
        basis = matrices[0, complete]
        blocks = {name: whitening(basis[:, part]) for name, part in terms.columns.items()}
        ends = np.cumsum([block.shape[1] for block in blocks.values()], dtype=int).tolist()
        columns = {
            name: slice(end - block.shape[1], end)
            for (name, block), end in zip(blocks.items(), ends, strict=True)
        }
        white = block_diag(np.empty((0, 0)), *blocks.values())
        outputs = {
            name: refit.output("id", name)[complete]
            for name, values in fits[0].outputs.items()
            if values.ndim == 1
        }
        basis, hidden, instrument = matrices[:, complete] @ white
        rows = data.take(scored[complete])
        unlearned = {
            name: float(np.mean([_unlearned(fit, its.columns[name]) for fit, its in pairs]))
            for name in columns
        }
        return cls(rows, terms, columns, white, basis, hidden, instrument, outputs, unlearned)

    def basis_at(self, name: str, values: pd.Series) -> Floats:
        """(m, p) at these values of one confounder, less the mean over the rows; 0 elsewhere."""
        term = next(term for term in self.terms.terms if term.column == name)
        centred = term.basis(values) - term.basis(self.rows.z[name]).mean(axis=0)
        return np.asarray(centred @ self.whitening[self.terms.columns[name]])

    def others(self, name: str) -> Ints:
        """Positions of the other confounders' columns."""
        return np.delete(np.arange(self.basis.shape[1]), self.columns[name])


def _unlearned(fit: Fit, columns: slice) -> float:
    """Of a tuned ridge's held-out error, a share df / n is signal that it has not yet learned.

    If the confounder's and the target's unlearned parts coincide, their errors have a correlation
    of √(df₁ df₂) / n with no direct effect. A weak target's df may be 0 by chance, hence the floor.
    """
    of_terms = float(fit.details["term_freedom"][columns].max(initial=0))
    return min(1.0, math.sqrt(of_terms * max(of_terms, float(fit.details["input_freedom"]))))


def _on_basis(terms: ConfounderTerms, z: pd.DataFrame, fit: Fit, own: ConfounderTerms) -> Floats:
    """(3, test rows, p): `basis`, `hidden` and `instrument`, with NaN in an incomplete row.

    Each fit has its own knots and levels, so its basis is carried to the common one by least
    squares on its training rows.
    """
    train, test = z.iloc[fit.split.train], z.iloc[fit.split.test]
    train = train[terms.complete(train) & own.complete(train)]
    common, its = terms.basis(train), own.basis(train)
    carry = np.linalg.lstsq(its - its.mean(axis=0), common - common.mean(axis=0), rcond=1e-6)[0]
    basis = terms.basis(test) - common.mean(axis=0)
    basis[~own.complete(test)] = np.nan
    revealed, absorbed = (
        (fit.outputs[name] - its.mean(axis=0)) @ carry
        for name in ("revealed_terms", "absorbed_terms")
    )
    return np.stack([basis, basis - revealed, basis - absorbed])
