"""One covariate in the forms that the per-feature statistics need."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import Floats, Ints

_MOST_LEVELS = 8
_FEWEST_ROWS = 10
_FINE_BINS = 48


@dataclass(frozen=True)
class Column:
    name: str
    numbers: Floats | None
    """As given, with NaN for missing. None for a category."""
    levels: tuple[str, ...]
    """A category's levels, commonest first."""
    codes: Ints
    """0 for missing, and then each level or each narrow bin."""
    linear: NDArray[np.float32]
    """(k, n): the standardised number or the common levels, then a flag if some are missing."""
    basis: NDArray[np.float32]
    """(k, n), centred and orthonormal: `linear` and a number's curvature. k is 0 if constant."""

    @classmethod
    def of(cls, name: str, values: pd.Series) -> Self:
        codes: Ints
        if isinstance(values.dtype, pd.CategoricalDtype):
            # Ties go by first appearance, so that renumbering the levels changes nothing.
            codes, found = pd.factorize(values)
            counts = np.bincount(codes[codes >= 0], minlength=len(found))
            order = np.argsort(-counts, kind="stable")
            codes = np.append(np.argsort(order) + 1, 0)[codes]
            common = min(_MOST_LEVELS, int((counts >= _FEWEST_ROWS).sum()))
            terms = [codes == level + 1 for level in range(common)]
            numbers, levels, bends = None, tuple(str(found[at]) for at in order), []
        else:
            numbers, levels = values.to_numpy(dtype=float), ()
            codes = bin_numbers(numbers, _FINE_BINS)
            terms = [_standardise(numbers)]
            bounded = terms[0].clip(-2.5, 2.5)
            bends = [bounded * bounded, bounded * bounded * bounded]
        if _FEWEST_ROWS <= (codes == 0).sum() < len(codes):
            terms.append(codes == 0)
        linear = np.array(terms, dtype=np.float32).reshape(len(terms), len(codes))
        return cls(name, numbers, levels, codes, linear, _orthonormal(np.vstack([linear, *bends])))

    @property
    def fully_described(self) -> bool:
        """Whether `basis` tells apart the values of nearly all rows."""
        return self.numbers is not None or bool((self.codes > _MOST_LEVELS + 1).mean() < 0.1)

    def binned(self, bins: int) -> Ints:
        """Like `codes`, with at most this many bins for a number."""
        return self.codes if self.numbers is None else bin_numbers(self.numbers, bins)


def read_columns(x: pd.DataFrame) -> list[Column]:
    return [Column.of(str(name), values) for name, values in x.items()]


def near_copies(column: Column, columns: list[Column]) -> tuple[str, ...]:
    """The other columns of whose variance this one explains over 90%."""

    def explained(other: Column) -> float:
        fitted = other.linear @ column.basis.T / column.basis.shape[1]
        return float((fitted**2).sum() / other.linear.var(axis=1).sum())

    others = (other for other in columns if other is not column and len(other.basis))
    return tuple(other.name for other in others if explained(other) > 0.9)


def bin_numbers(numbers: Floats, bins: int) -> Ints:
    """0 for missing, then bins of about equal size in increasing order. Some may be empty."""
    known = np.sort(numbers[~np.isnan(numbers)])
    if not len(known):
        return np.zeros(len(numbers), dtype=int)
    low, high = known[len(known) // 10], known[-1 - len(known) // 10]
    distinct = known[np.append(True, known[1:] > known[:-1])]
    cuts = distinct if len(distinct) <= bins else known[len(known) * np.arange(1, bins) // bins]
    # Each cut is nudged up, so that none falls between a dose of 1 and one of 1.001.
    nudge = 0.005 * (high - low or np.abs(known - low).mean())
    return np.where(np.isnan(numbers), 0, np.searchsorted(np.unique(cuts) + nudge, numbers) + 1)


def _standardise(numbers: Floats) -> Floats:
    """Missing values become 0, and wild ones are pulled in."""
    known = np.sort(numbers[~np.isnan(numbers)])
    if not len(known) or known[0] == known[-1]:
        return np.zeros(len(numbers))
    edge = max(1, len(known) // 200)
    tamed = known.clip(known[edge], known[-1 - edge])
    known = tamed if tamed[0] < tamed[-1] else known
    return np.asarray(np.nan_to_num((numbers - known.mean()) / known.std()).clip(-5, 5))


def _orthonormal(terms: Floats) -> NDArray[np.float32]:
    centred = terms - terms.mean(axis=1, keepdims=True, dtype=float)
    spectrum, axes = np.linalg.eigh(centred @ centred.T / terms.shape[1])
    kept = spectrum > max(1e-4 * spectrum.max(initial=0), 1e-9)
    return np.asarray((axes[:, kept] / np.sqrt(spectrum[kept])).T @ centred, dtype=np.float32)
