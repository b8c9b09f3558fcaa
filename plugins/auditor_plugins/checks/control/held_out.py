"""A method's in-distribution outputs, pooled over its fits and put on one confounder basis."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from auditor.api import Dataset, Floats, Ints, Predictions, Split
from auditor.api.confounder_terms import ConfounderTerms
from auditor.api.control import AdditiveEffects
from auditor.api.stats.bases import whitening
from auditor.api.stats.links import link_slope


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
    input_effect: Floats
    confounder_effect: Floats
    prediction: Floats
    """(n,), given each row's own confounders. The two effects are (n,) too."""
    unlearned: dict[str, float]
    """The correlation with the target that a confounder can keep by mediation alone."""

    @classmethod
    def pool(cls, data: Dataset, predictions: Predictions) -> Self | None:
        """None unless the record of every fit has its `effects`."""
        fits = [fit for fit in predictions.fits if fit.split.kind == "id"]
        effects = [fit.control.effects for fit in fits if fit.control and fit.control.effects]
        if len(effects) < len(fits):
            return None
        names = [name for name in data.z if all(name in each.terms.columns for each in effects)]
        scored = predictions.rows("id")
        terms = ConfounderTerms.fit(data.z.iloc[scored][names], effects[0].terms.most_knots)
        pairs = zip(fits, effects, strict=True)
        matrices = np.hstack([_on_basis(terms, data.z, fit.split, each) for fit, each in pairs])
        complete = np.isfinite(matrices).all(axis=(0, 2))
        basis = matrices[0, complete]
        blocks = {name: whitening(basis[:, part]) for name, part in terms.columns.items()}
        ends = np.cumsum([block.shape[1] for block in blocks.values()], dtype=int).tolist()
        columns = {
            name: slice(end - block.shape[1], end)
            for (name, block), end in zip(blocks.items(), ends, strict=True)
        }
        white = block_diag(np.empty((0, 0)), *blocks.values())
        basis, hidden, instrument = matrices[:, complete] @ white
        return cls(
            data.take(scored[complete]),
            terms,
            columns,
            white,
            basis,
            hidden,
            instrument,
            np.concatenate([each.input_effect for each in effects])[complete],
            np.concatenate([each.confounder_effect for each in effects])[complete],
            predictions.output("id", "prediction")[complete],
            {name: float(np.mean([_unlearned(e, name) for e in effects])) for name in columns},
        )

    @property
    def slope(self) -> Floats:
        """(n,) dμ/dη, never quite 0."""
        return link_slope(self.prediction, self.rows.task.link) + 1e-12

    def basis_at(self, name: str, values: pd.Series) -> Floats:
        """(m, p) at these values of one confounder, less the mean over the rows; 0 elsewhere."""
        term = next(term for term in self.terms.terms if term.column == name)
        centred = term.basis(values) - term.basis(self.rows.z[name]).mean(axis=0)
        return np.asarray(centred @ self.whitening[self.terms.columns[name]])

    def others(self, name: str) -> Ints:
        """Positions of the other confounders' columns."""
        return np.delete(np.arange(self.basis.shape[1]), self.columns[name])


def _unlearned(effects: AdditiveEffects, name: str) -> float:
    """Of a tuned ridge's held-out error, a share df / n is signal that it has not yet learned.

    If the confounder's and the target's unlearned parts coincide, their errors have a correlation
    of √(df₁ df₂) / n with no direct effect. A weak target's df may be 0 by chance, hence the floor.
    """
    of_terms = effects.input_freedom
    if effects.term_freedom is not None:
        of_terms = float(effects.term_freedom[effects.terms.columns[name]].max(initial=0))
    return min(1.0, math.sqrt(of_terms * max(of_terms, effects.input_freedom)))


def _on_basis(
    terms: ConfounderTerms, z: pd.DataFrame, split: Split, effects: AdditiveEffects
) -> Floats:
    """(3, test rows, p): `basis`, `hidden` and `instrument`, with NaN in an incomplete row.

    Each fit has its own knots and levels, so its basis is carried to the common one by least
    squares on its training rows.
    """
    own, train, test = effects.terms, z.iloc[split.train], z.iloc[split.test]
    train = train[terms.complete(train) & own.complete(train)]
    common, its = terms.basis(train), own.basis(train)
    carry = np.linalg.lstsq(its - its.mean(axis=0), common - common.mean(axis=0), rcond=1e-6)[0]
    basis = terms.basis(test) - common.mean(axis=0)
    basis[~own.complete(test)] = np.nan
    revealed = absorbed = (effects.revealed - its.mean(axis=0)) @ carry
    if effects.absorbed is not None:
        absorbed = (effects.absorbed - its.mean(axis=0)) @ carry
    return np.stack([basis, basis - revealed, basis - absorbed])
