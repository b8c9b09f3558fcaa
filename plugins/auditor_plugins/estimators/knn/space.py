"""Independent rows as points, with no two at the same distance from a third.

A variable is named by a letter: x the inputs, y the target, e the environment, p the prediction.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import Encoder, Floats, Ints, Sample
from auditor.api.stats import gapless, normal_scores

# In standard deviations: far above rounding, and far below any distance that matters.
_TIE_BREAK = 0.01


@dataclass(frozen=True)
class Space:
    x: pd.DataFrame
    points: dict[str, Floats]
    """(rows, dimensions) for each variable that has distances. Only x has several dimensions."""
    codes: dict[str, Ints]
    """For each variable whose values are only the same or different, with no gaps."""
    notes: tuple[str, ...]

    @classmethod
    def of(cls, sample: Sample, prediction: NDArray[Any] | None, max_rows: int, seed: int) -> Self:
        rng = np.random.default_rng(seed)
        # A subject's other rows would be its nearest neighbours, and would give away its label.
        shuffled = rng.permutation(len(sample.y))
        first = np.sort(np.unique(sample.unit[shuffled], return_index=True)[1])
        drawn = _in_proportion(shuffled[first], sample.weight, seed)
        rows = drawn[:max_rows]
        notes = []
        if len(first) < len(shuffled):
            notes.append("The nearest-neighbour estimator used one random row of each subject.")
        if len(drawn) < len(first):
            notes.append(
                "The nearest-neighbour estimator takes no weights, so it kept each row with a "
                f"chance in proportion to its weight: {len(drawn):,} of {len(first):,} rows."
            )
        if len(rows) < len(drawn):
            notes.append(f"The nearest-neighbour estimator used a sample of {len(rows):,} rows.")

        x = sample.x.iloc[rows]
        encoded = Encoder.fit(x, most_levels=250).transform(x)
        # A coordinate of independent noise changes no information. It puts tied rows in a random
        # order, so that the formulas for continuous variables hold for all.
        points = {"x": np.column_stack([encoded, _TIE_BREAK * rng.random(len(rows))])}
        codes = {"e": gapless(sample.environment[rows])}
        # The inputs' distance grows with their number, and would otherwise drown out the target's.
        stretch = max(1.0, float(encoded.var(axis=0).sum()))
        for name, values in (("y", sample.y), ("p", prediction)):
            if values is not None and sample.discrete:
                codes[name] = gapless(values[rows])
            elif values is not None:
                # The gap around tied scores exceeds their share of the rows, so none changes place.
                _, tie, tied = np.unique(values[rows], return_inverse=True, return_counts=True)
                noise = _TIE_BREAK * rng.random(len(rows)) * tied[tie] / len(rows)
                points[name] = (stretch * normal_scores(values[rows]) + noise)[:, None]
        return cls(x, points, codes, tuple(notes))

    def __len__(self) -> int:
        return len(self.x)

    def cells(self, names: str) -> Ints:
        """A code for each combination of those of these variables that have codes."""
        cell = np.zeros(len(self), dtype=int)
        for codes in (self.codes[name] for name in names if name in self.codes):
            cell = gapless(cell * (codes.max(initial=0) + 1) + codes)
        return cell


def _in_proportion(rows: Ints, weight: Floats | None, seed: int) -> Ints:
    """Rejection sampling, which leaves a simple random sample of the population.

    Drawing with replacement would keep more rows, but a row's copy would be its nearest neighbour.
    """
    if weight is None:
        return rows
    lots = np.random.default_rng([seed, 1]).random(len(rows))
    return np.asarray(rows[lots * weight[rows].max() < weight[rows]])
