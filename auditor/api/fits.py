"""Splits, the fits that a check asks for, and what comes back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from auditor.api.arrays import Floats, Ints
from auditor.api.dataset import Dataset
from auditor.api.stats import Scale

SplitKind = Literal["id", "ood"]
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Split:
    """Positions in the dataset of the rows to train on and to score. No subject is in both.

    `left_out` holds the environments that are kept out of training. The test rows of an `ood`
    split come from them; those of an `id` split come from the training environments.
    """

    kind: SplitKind
    left_out: tuple[int, ...]
    train: Ints
    test: Ints


@dataclass(frozen=True)
class FitRequest:
    """One method, fitted on every split, from these covariates (None for all)."""

    method: str
    covariates: tuple[str, ...] | None = None
    select: Callable[[Dataset], tuple[str, ...]] | None = None
    """A module-level function that chooses each fit's covariates from its training rows."""

    @property
    def uses_all_covariates(self) -> bool:
        return self.covariates is None and self.select is None


@dataclass(frozen=True)
class Fit:
    """One model's output on `split.test`, and what `Model.describe` said of it."""

    split: Split
    outputs: Arrays
    details: Arrays
    covariates: tuple[str, ...] = ()
    """Those that the model was given."""


@dataclass(frozen=True)
class Predictions:
    """Every fit of one request. A row is scored at most once in each kind of split."""

    request: FitRequest
    fits: tuple[Fit, ...]
    supplied: bool = False
    """Whether they come from a model that the user already has. Then no split has training rows,
    rows with a blank prediction are not scored, and only held-out environments are `ood`."""
    scale: Scale = "mean"

    def rows(self, kind: SplitKind) -> Ints:
        """Dataset positions of the scored rows, in the order that `output` uses."""
        tests = [fit.split.test for fit in self.fits if fit.split.kind == kind]
        return np.concatenate(tests) if tests else np.empty(0, dtype=int)

    def output(self, kind: SplitKind, name: str) -> NDArray[Any]:
        return np.concatenate([fit.outputs[name] for fit in self.fits if fit.split.kind == kind])

    @property
    def marginalised(self) -> bool:
        """Whether the method gives a prediction with the confounders averaged out."""
        return any("marginalised" in fit.outputs for fit in self.fits)

    def scored(self, kind: SplitKind) -> Floats:
        """The output that is judged: `marginalised` if the method gives it, else `prediction`."""
        return self.output(kind, "marginalised" if self.marginalised else "prediction")

    def leaving_out(self, environments: tuple[int, ...]) -> "Predictions":
        """Only the fits that were trained without exactly these environments."""
        fits = tuple(fit for fit in self.fits if fit.split.left_out == environments)
        return replace(self, fits=fits)
