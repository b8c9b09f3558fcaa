"""What the inputs reveal of the target and of each confounder, which is the same for all models."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from auditor.api import Floats, Ints
from auditor.api.stats import relative_weights, standard_deviation
from auditor_plugins.shared.leaning.comparison import Comparison

# The correlation above which two confounders are one, told twice.
_TWINS = 0.95


@dataclass(frozen=True)
class Revealed:
    """What the inputs show, on held-out rows. Every matrix is centred within `groups`."""

    target: Comparison
    unit: Ints
    weights: Floats | None
    """Sampling weights. Every mean, spread and regression here heeds them."""
    fold: Ints
    groups: Floats
    """Indicators of the rows whose models were trained alike. They span the constant."""
    basis: dict[str, Floats]
    """b(z) of each confounder, white."""
    signs: dict[str, Floats]
    """The same columns, predicted from the inputs."""
    ordinary: Floats
    """The target, predicted from the inputs."""
    unlearned: float
    """The correlation with a confounder that a score can keep by reading the inputs better."""

    def columns(self, names: Collection[str]) -> dict[str, slice]:
        """Where each of these confounders lies, when their bases are side by side."""
        ends = np.cumsum([self.basis[name].shape[1] for name in names]).tolist()
        return {name: slice(*span) for name, span in zip(names, pairwise([0, *ends]), strict=True)}

    @cached_property
    def beside(self) -> dict[str, tuple[str, ...]]:
        """Each confounder with all others, less near copies, behind which it would hide."""
        terms, columns = np.hstack(list(self.basis.values())), self.columns(self.basis)
        correlations = terms.T * self.shares @ terms

        def are_twins(one: str, other: str) -> bool:
            between = correlations[columns[one], columns[other]]
            # The sum of squares bounds the largest correlation, and is far quicker to find.
            could_be = one != other and np.vdot(between, between) >= _TWINS**2
            return bool(could_be and np.linalg.norm(between, 2) >= _TWINS)

        return {one: tuple(n for n in columns if not are_twins(one, n)) for one in columns}

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of the total weight."""
        return relative_weights(self.weights, len(self.unit)) / len(self.unit)

    def spread(self, values: Floats) -> float:
        return float(standard_deviation(values, self.weights))
