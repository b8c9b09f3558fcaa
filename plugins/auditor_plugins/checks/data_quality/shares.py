"""How the share of rows with some mark, such as a blank, differs between environments."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import stats

from auditor.api import Estimate, Floats, Ints, Mask
from auditor.api.stats import wilson


@dataclass(frozen=True)
class Sites:
    """`worth` is each environment's number of independent rows, were a subject's all alike."""

    environment: Ints
    rows: Ints
    worth: Floats

    @classmethod
    def of(cls, environment: Ints, unit: Ints) -> Self:
        rows = np.bincount(environment)
        cell = pd.factorize(unit * len(rows) + environment)[0]
        repeats = np.bincount(environment, np.bincount(cell)[cell])
        return cls(environment, rows, rows**2 / repeats)

    def shares(self, marked: Mask) -> Floats:
        return np.asarray(np.bincount(self.environment, marked) / self.rows)

    def estimates(self, marked: Mask) -> list[Estimate]:
        """For each environment, and last for all rows."""
        shares = np.append(self.shares(marked), marked.mean())
        low, high = wilson(shares, np.append(self.worth, self.worth.sum()))
        parts = zip(shares, low, high, (*self.rows, len(marked)), strict=True)
        return [Estimate(value, down, up, n=int(rows)) for value, down, up, rows in parts]

    def contrast(self, marked: Mask) -> "Contrast":
        """Needs two environments."""
        own, pooled = self.shares(marked), marked.mean()
        rest = (marked.sum() - own * self.rows) / (len(marked) - self.rows)
        worth = self.worth, self.worth.sum() - self.worth
        # Two exact binomial tests, of either side against the pooled share. Each is cautious, the
        # more so for the larger side.
        p_values = np.minimum(_two_sided(own, worth[0], pooled), _two_sided(rest, worth[1], pooled))
        (own_low, own_high), (rest_low, rest_high) = wilson(own, worth[0]), wilson(rest, worth[1])
        # Newcombe's interval for a difference.
        low = own - rest - np.hypot(own - own_low, rest_high - rest)
        high = own - rest + np.hypot(own_high - own, rest - rest_low)
        surest = np.maximum(low, -high)
        code = int((surest + 1e-9 * (own > rest)).argmax())
        size = Estimate(
            abs(own[code] - rest[code]),
            max(0.0, surest[code]),
            float(np.maximum(high, -low).max()),
            min(1.0, p_values[code] * (len(own) if len(own) > 2 else 1)),
            len(marked),
        )
        return Contrast(code, float(own[code]), float(rest[code]), size)


@dataclass(frozen=True)
class Contrast:
    """The environment that most surely differs from the rest. `size.high` bounds all of them."""

    environment: int
    there: float
    elsewhere: float
    size: Estimate


def _two_sided(share: Floats, size: Floats, chance: float) -> Floats:
    trials, count = np.maximum(1, np.rint(size)), share * np.maximum(1, np.rint(size))
    below = stats.binom.cdf(np.ceil(count - 1e-9), trials, chance)
    above = stats.binom.sf(np.floor(count + 1e-9) - 1, trials, chance)
    return np.asarray(2 * np.minimum(below, above))
