"""What an estimator is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api.arrays import Floats, Ints
from auditor.api.stats import Estimate, quantile_edges

_MOST_BANDS = 16
_ROWS_PER_BAND = 50


@dataclass(frozen=True)
class Sample:
    """n draws of inputs X, a target Y and an environment E."""

    x: pd.DataFrame
    """float64 or categorical columns, with NaN where a value is missing."""
    y: NDArray[Any]
    """Class codes if `discrete`, else values."""
    discrete: bool
    environment: Ints
    unit: Ints
    weight: Floats | None = None
    """Sampling weights on any scale, or None if all rows count the same. Only an estimator whose
    `needs` allow weights is given any. Every measure is then of the whole population."""


@dataclass(frozen=True)
class Information:
    """The information about E, in bits.

    dataset = label + conditional_covariate = covariate + concept.
    """

    label: Estimate
    """I(Y;E)"""
    covariate: Estimate
    """I(X;E)"""
    conditional_covariate: Estimate
    """I(X;E|Y)"""
    concept: Estimate
    """I(Y;E|X)"""
    dataset: Estimate
    """I(X,Y;E)"""
    overlap: float
    """For the environment that X sets furthest apart: 1 if X says nothing about belonging to it,
    0 if X settles it. Concept shift shows only where environments overlap."""
    notes: tuple[str, ...] = ()
    """Limits that the reader should know, such as sampling."""


@dataclass(frozen=True)
class Decomposition:
    """What a model's features φ and its prediction Ŷ say, in bits.

    I(Y;Ŷ) = I(φ;Y|E) − ½ I(φ;E|Y) + ½ I(Y;E) + ½ I(φ;E) − ½ I(Y;E|φ) − I(φ;Y|Ŷ). Several fits are
    averaged afterwards, so a value that noise took below zero is best left there.
    """

    predictive_information: Estimate
    """I(Y;Ŷ)"""
    conditional_informativeness: Estimate
    """I(φ;Y|E)"""
    variation: Estimate
    """I(φ;E|Y)"""
    label_shift: Estimate
    """I(Y;E)"""
    feature_shift: Estimate
    """I(φ;E)"""
    concept_shift: Estimate
    """I(Y;E|φ)"""
    residual: Estimate
    """I(φ;Y|Ŷ)"""
    notes: tuple[str, ...] = ()


def decompose_by_exchange(
    estimate: Callable[[Sample], Information], sample: Sample, prediction: NDArray[Any]
) -> Decomposition:
    """Every term from the shift measures alone, by putting Y where the environment goes."""
    y, notes = sample.y, []
    if not sample.discrete:
        bands = min(_MOST_BANDS, max(2, len(y) // _ROWS_PER_BAND))
        y = np.searchsorted(quantile_edges(y, bands, sample.weight), y)
        notes.append(
            f"This estimator takes a numeric target in at most {_MOST_BANDS} bands, so the "
            "decomposition understates what is known of it."
        )
    banded = replace(sample, y=y, discrete=True)
    given_prediction = estimate(replace(sample, y=prediction, environment=y))
    within, shifts = given_prediction.covariate, [Estimate(0, 0, 0, n=len(y), standard_error=0)] * 4
    if np.ptp(sample.environment):
        within = estimate(
            replace(banded, y=sample.environment, environment=y)
        ).conditional_covariate
        shift = estimate(banded)
        shifts = [shift.conditional_covariate, shift.label, shift.covariate, shift.concept]
    variation, label, feature, concept = shifts
    return Decomposition(
        predictive_information=given_prediction.label,
        conditional_informativeness=within,
        variation=variation,
        label_shift=label,
        feature_shift=feature,
        concept_shift=concept,
        residual=given_prediction.conditional_covariate,
        notes=(*notes, *given_prediction.notes),
    )
