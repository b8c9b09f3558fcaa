"""Each covariate, and the target, in the forms that statistics of one feature at a time need."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api.arrays import Floats, Ints
from auditor.api.dataset import Dataset
from auditor.api.encoder import Encoder
from auditor.api.stats import Bins, is_category, quantile_edges, whitening

_MOST_LEVELS = 8
_FEWEST_ROWS = 10
_FINE_BINS = 48


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """One covariate of n rows. Each form is made when it is first read."""

    values: pd.Series

    @classmethod
    def each_of(cls, x: pd.DataFrame) -> list[Self]:
        """One for each column of `x`, in their order."""
        return [cls(values) for _, values in x.items()]

    @property
    def name(self) -> str:
        return str(self.values.name)

    @cached_property
    def numbers(self) -> Floats | None:
        """As given, with NaN for missing. None for a category."""
        return None if is_category(self.values) else self.values.to_numpy(dtype=float)

    @cached_property
    def _by_level(self) -> Bins:
        return Bins.of(self.values, 0, levels=len(self.values))

    @property
    def levels(self) -> tuple[str, ...]:
        """A category's levels, commonest first."""
        return self._by_level.labels[:-2] if self.numbers is None else ()

    @cached_property
    def codes(self) -> Ints:
        """0 for missing, and then each level or each narrow bin."""
        if self.numbers is not None:
            return _bin(self.numbers, _FINE_BINS)
        return np.roll(np.arange(len(self._by_level.labels)), -1)[self._by_level.codes]

    @cached_property
    def linear(self) -> NDArray[np.float32]:
        """(k, n): the standardised number or the common levels, then a flag if some are missing."""
        if self.numbers is None:
            rows = np.bincount(self.codes, minlength=1)
            flagged = _FEWEST_ROWS <= rows[0] < len(self.codes)
            common = np.flatnonzero(rows[1 : _MOST_LEVELS + 1] >= _FEWEST_ROWS) + 1
            shown = [*(common if len(rows) > 2 else ()), *([0] if flagged else ())]
            return np.asarray(self.codes == np.array(shown, dtype=int)[:, None], dtype=np.float32)
        frame = self.values.to_frame(self.name)
        (coding,) = Encoder.fit(frame).codings
        if np.isnan(self.numbers).sum() < _FEWEST_ROWS:
            coding = coding.model_copy(update={"flag_missing": False})
        return np.ascontiguousarray(Encoder(codings=(coding,)).transform(frame).clip(-5, 5).T)

    @cached_property
    def basis(self) -> NDArray[np.float32]:
        """(k, n), centred and whitened: `linear` and a number's curvature. k is 0 if constant."""
        terms = self.linear
        if self.numbers is not None:
            bounded = terms[:1].clip(-2.5, 2.5)
            terms = np.vstack([terms, bounded * bounded, bounded * bounded * bounded])
        centred = terms.astype(float)
        centred -= centred.mean(axis=1, keepdims=True)
        return np.asarray(whitening(centred.T, relative=1e-4).T @ centred, dtype=np.float32)

    @property
    def fully_described(self) -> bool:
        """Whether `basis` tells apart the values of nearly all rows."""
        return self.numbers is not None or bool((self.codes > _MOST_LEVELS + 1).mean() < 0.1)

    def binned(self, bins: int) -> Ints:
        """Like `codes`, with at most this many bins for a number."""
        return self.codes if self.numbers is None else _bin(self.numbers, bins)


def target_columns(data: Dataset, most: int = 10) -> dict[int | None, Floats]:
    """The target as numbers (rows,), by the class that each indicates, or else under None.

    A binary target gives its positive class, and any other its `most` commonest, in that order.
    """
    if not data.classes:
        return {None: data.y.astype(float)}
    common = np.argsort(-np.bincount(data.y), kind="stable")[:most].tolist()
    return {code: 1.0 * (data.y == code) for code in ([1] if data.task.is_binary else common)}


def outcome_words(data: Dataset, position: int) -> str:
    """A class, for a sentence: 'outcome "yes"', or for survival 'the event by 5'."""
    name = data.classes[position]
    return f"the {name}" if data.task == "survival" and position else f'outcome "{name}"'


def _bin(numbers: Floats, bins: int) -> Ints:
    """0 for missing, then bins of about equal size in increasing order. Some may be empty."""
    known = np.sort(numbers[~np.isnan(numbers)])
    if not len(known):
        return np.zeros(len(numbers), dtype=int)
    low, high = known[len(known) // 10], known[-1 - len(known) // 10]
    # Each edge is nudged up, so that none falls between a dose of 1 and one of 1.001.
    edges = quantile_edges(known, bins) + 0.005 * (high - low or np.abs(known - low).mean())
    return np.where(np.isnan(numbers), 0, np.searchsorted(edges, numbers) + 1)
