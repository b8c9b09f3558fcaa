"""Additive functions of the confounders."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import Dataset, Floats
from auditor.api.confounder_terms import ConfounderTerms


@dataclass(frozen=True)
class Effects:
    """(b(z) − `centre`) @ `coefficients`, both (p,). An unknown value has the mean effect, 0."""

    terms: ConfounderTerms
    centre: Floats
    coefficients: Floats

    def __call__(self, z: pd.DataFrame) -> Floats:
        return np.asarray(np.nan_to_num(self.terms.basis(z) - self.centre) @ self.coefficients)

    def in_population(self, z: pd.DataFrame) -> Floats | None:
        """Here an unknown value has the mean effect of the known ones. None if none is known."""
        basis = pd.DataFrame(self.terms.basis(z) - self.centre)
        if basis.isna().to_numpy().all():
            return None
        return np.asarray(basis.fillna(basis.mean()).fillna(0).to_numpy() @ self.coefficients)

    @classmethod
    def explaining(cls, values: Floats, terms: ConfounderTerms, train: Dataset) -> Self:
        """The projection of `values` (n,) on the confounders to orthogonalise, or else on all."""
        complete = terms.complete(train.z)
        basis = terms.basis(train.z)[complete]
        centre = basis.mean(axis=0)
        chosen = terms.mask(train.roles.orthogonalise or tuple(train.z.columns))
        coefficients = np.linalg.lstsq((basis - centre) * chosen, values[complete], rcond=1e-6)[0]
        return cls(terms, centre, coefficients)
