"""Mixed columns to numbers, learned from training rows only."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api.record import Record

# A wild value, such as a typing slip, is pulled in to this many standard deviations.
_CLIP = 8.0
_ROWS_OF_A_TAIL = 5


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
        numbers = values.to_numpy(dtype=float)
        blank = np.isnan(numbers)
        if self.scale > 0:
            out[:, 0] = ((numbers - self.mean) / self.scale).clip(-self.limit, self.limit)
            out[blank, 0] = 0
        if self.flag_missing:
            out[:, -1] = blank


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
        positions = [known.get(level, other) for level in column.categories.tolist()]
        return np.array([*positions, blank]).take(column.codes)

    def write(self, values: pd.Series, out: NDArray[np.float32]) -> None:
        codes = self.codes(values)
        known = np.flatnonzero(codes >= 0)
        out[known, codes[known]] = 1
        if self.flag_missing:
            out[:, -1] = _categorical(values).codes < 0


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
        matrix = np.zeros((len(x), self.width), dtype=np.float32)
        start = 0
        for coding in self.codings:
            coding.write(x[coding.column], matrix[:, start : start + coding.width])
            start += coding.width
        return matrix


def _numeric_coding(name: str, values: pd.Series, long_tails: bool) -> NumericCoding:
    numbers = values.to_numpy(dtype=float)
    known = numbers[~np.isnan(numbers)]
    partly_missing = 0 < len(known) < len(numbers)
    mean, scale, limit = 0.0, 0.0, _CLIP
    if len(known) and known.min() < known.max():
        # One wild value must not squash all the others towards zero.
        ends = np.rint(np.array([0.005, 0.995]) * (len(known) - 1)).astype(int)
        tamed = known.clip(*(np.partition(known, end)[end] for end in ends))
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
    # Ties go by first appearance, so that respelling the levels changes nothing.
    seen = pd.unique(column.codes)
    seen = seen[seen >= 0]
    counts = np.bincount(column.codes.astype(int) + 1)[1:][seen]
    order = np.argsort(-counts, kind="stable")[: most if len(seen) > 1 else 0]
    levels = column.categories.tolist()
    kept = tuple(str(levels[code]) for code in seen[order[counts[order] >= least_rows]].tolist())
    return LevelCoding(column=name, levels=kept, flag_missing=0 < counts.sum() < len(column))


def _categorical(values: pd.Series) -> pd.Categorical:
    """Without the copies that `values.cat` makes."""
    return values.array if isinstance(values.array, pd.Categorical) else pd.Categorical(values)
