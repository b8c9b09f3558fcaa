"""Mixed columns to numbers, learned from training rows only."""

from itertools import accumulate
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api.arrays import Matrix, dense
from auditor.api.record import Record
from auditor.api.stats.bins import levels_by_size

# A wild value, such as a typing slip, is pulled in to this many standard deviations.
_CLIP = 8.0
_ROWS_OF_A_TAIL = 5
# With fewer rows, the least and the greatest value are too much of the spread to pull in.
_FEWEST_ROWS_TO_TAME = 20
_LEAST_SPARSE_CELLS, _MOST_SPARSE_SHARE = 2**20, 0.2


class NumericCoding(Record):
    column: str
    mean: float
    scale: float
    """0 for a column with no spread, which is left out."""
    flag_missing: bool
    limit: float = _CLIP
    """In standard deviations. A value beyond it is pulled in."""

    @property
    def width(self) -> int:
        return (self.scale > 0) + self.flag_missing

    def write(self, values: pd.Series, out: NDArray[np.float32]) -> None:
        """Into `out` (width, rows)."""
        numbers = values.to_numpy(dtype=float)
        blank = np.isnan(numbers)
        if self.scale > 0:
            out[0] = ((numbers - self.mean) / self.scale).clip(-self.limit, self.limit)
            out[0, blank] = 0
        if self.flag_missing:
            out[-1] = blank


class LevelCoding(Record):
    column: str
    levels: tuple[str, ...]
    flag_missing: bool

    @property
    def width(self) -> int:
        return len(self.levels) + self.flag_missing

    def codes(self, values: pd.Series, other: int = -1, blank: float = -1) -> NDArray[Any]:
        """Positions in `levels`; `other` for a rare or unseen level, and `blank` for none."""
        # Building an index of the levels takes pandas longer than coding a column does.
        known, column = {level: at for at, level in enumerate(self.levels)}, _categorical(values)
        positions = [known.get(str(level), other) for level in column.categories.tolist()]
        return np.array([*positions, blank]).take(column.codes)

    def positions(self, values: pd.Series) -> NDArray[np.intp]:
        """Of the indicator that each row sets, or -1."""
        return self.codes(values, blank=len(self.levels) if self.flag_missing else -1)

    def write(self, values: pd.Series, out: NDArray[np.float32]) -> None:
        """Into `out` (width, rows)."""
        out[:] = self.positions(values) == np.arange(self.width)[:, None]


class Encoder(Record):
    """Standardised numbers, an indicator for each common level, and a flag for missing values.

    A missing number becomes the training mean. A rare or unseen level sets no indicator.
    """

    codings: tuple[NumericCoding | LevelCoding, ...]

    @classmethod
    def fit(
        cls, x: pd.DataFrame, most_levels: int = 100, least_rows: int = 2, long_tails: bool = False
    ) -> Self:
        """With `long_tails`, a far value stays as it is if several others are nearly as far."""
        return cls(
            codings=tuple(
                _level_coding(str(name), values, most_levels, least_rows)
                if isinstance(values.dtype, pd.CategoricalDtype)
                else _numeric_coding(str(name), values, long_tails)
                for name, values in x.items()
            )
        )

    @property
    def width(self) -> int:
        return sum(coding.width for coding in self.codings)

    def slopes(self, weights: NDArray[np.floating]) -> dict[str, float]:
        """How much `transform(x) @ weights` rises with each numeric column, in its own units."""
        starts = np.cumsum([0, *(coding.width for coding in self.codings)])
        return {
            coding.column: float(weights[start] / coding.scale)
            for coding, start in zip(self.codings, starts, strict=False)
            if isinstance(coding, NumericCoding) and coding.scale > 0
        }

    def transform(self, x: pd.DataFrame) -> NDArray[np.float32]:
        """(n, width), with no NaN."""
        return np.ascontiguousarray(dense(self.design(x)))

    def design(self, x: pd.DataFrame) -> Matrix:
        """As `transform`, but stored by column, or sparse if it is large and nearly all zeros."""
        widths = [coding.width for coding in self.codings]
        starts = [0, *accumulate(widths)]
        used = [each for each in zip(self.codings, starts, widths, strict=False) if each[2]]
        entries = sum(1 if isinstance(coding, LevelCoding) else width for coding, _, width in used)
        if len(x) * starts[-1] < _LEAST_SPARSE_CELLS or entries > _MOST_SPARSE_SHARE * starts[-1]:
            matrix = np.empty((starts[-1], len(x)), dtype=np.float32)
            for coding, start, width in used:
                coding.write(x[coding.column], matrix[start : start + width])
            return matrix.T
        from scipy.sparse import csr_array

        # Every row has the same number of entries, of which some are zeros.
        values, columns = np.zeros((entries, len(x)), "f4"), np.empty((entries, len(x)), "i4")
        at = 0
        for coding, start, width in used:
            if isinstance(coding, LevelCoding):
                positions = coding.positions(x[coding.column])
                values[at], columns[at] = positions >= 0, start + positions.clip(0)
                at += 1
            else:
                coding.write(x[coding.column], values[at : at + width])
                columns[at : at + width] = start + np.arange(width)[:, None]
                at += width
        ends = np.arange(0, values.size + 1, entries, dtype="i4" if values.size < 2**31 else "i8")
        return csr_array((values.T.ravel(), columns.T.ravel(), ends), (len(x), starts[-1]))


def _numeric_coding(name: str, values: pd.Series, long_tails: bool) -> NumericCoding:
    numbers = values.to_numpy(dtype=float)
    known = numbers[~np.isnan(numbers)]
    partly_missing = 0 < len(known) < len(numbers)
    mean, scale, limit = 0.0, 0.0, _CLIP
    if len(known) and known.min() < known.max():
        # One wild value must not squash all the others towards zero.
        beyond = max(round(0.005 * (len(known) - 1)), int(len(known) >= _FEWEST_ROWS_TO_TAME))
        # Both ends in one call. For one end alone, numpy is very slow where most values are equal.
        ends = [beyond, -1 - beyond]
        tamed = known.clip(*np.partition(known, ends)[ends])
        usual = tamed if tamed.min() < tamed.max() else known
        mean, scale = float(usual.mean()), float(usual.std())
        if long_tails:
            tail = np.sort(np.abs(known - mean))[-_ROWS_OF_A_TAIL:][0] / scale
            # A power of two, since a saved model must hold no one's own value.
            limit = 2.0 ** np.ceil(np.log2(max(_CLIP, 3 * tail)))
    return NumericCoding(
        column=name, mean=mean, scale=scale, flag_missing=partly_missing, limit=limit
    )


def _level_coding(name: str, values: pd.Series, most: int, least_rows: int) -> LevelCoding:
    column = _categorical(values)
    codes, counts = levels_by_size(column.codes)
    common = codes[counts >= least_rows][: most if len(codes) > 1 else 0]
    levels = column.categories.tolist()
    kept = tuple(str(levels[code]) for code in common.tolist())
    return LevelCoding(column=name, levels=kept, flag_missing=0 < counts.sum() < len(column))


def _categorical(values: pd.Series) -> pd.Categorical:
    """Without the copies that `values.cat` makes."""
    return values.array if isinstance(values.array, pd.Categorical) else pd.Categorical(values)
