"""Boosted trees on top of an offset, stopped early."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xgboost
from numpy.typing import NDArray

from auditor.api import Encoder, Floats, Ints, LevelCoding, Mask
from auditor.api.stats import loss_and_residual, weights_at

_TRIFLING = 0.05
"""Of the least gain. A smaller one does not put off stopping."""
PATIENCE = 15


@dataclass(frozen=True)
class TreeInputs:
    """Columns as XGBoost takes them: a category as its code, NaN for missing, and no names."""

    values: NDArray[np.float32]
    types: tuple[str, ...]

    @classmethod
    def encode(cls, x: pd.DataFrame, encoder: Encoder) -> Self:
        values = np.empty((len(encoder.codings), len(x)), dtype=np.float32)
        for into, coding in zip(values, encoder.codings, strict=True):
            if isinstance(coding, LevelCoding):
                # Rare and unseen levels share the last code.
                into[:] = coding.codes(x[coding.column], other=len(coding.levels), blank=np.nan)
            else:
                # Standardised first, so that float32 keeps the detail of values far from zero.
                numbers = (x[coding.column].to_numpy() - coding.mean) / (coding.scale or 1)
                into[:] = numbers.clip(-1e30, 1e30)
        types = ("c" if isinstance(coding, LevelCoding) else "q" for coding in encoder.codings)
        return cls(values.T, tuple(types))

    def filled(self, above: Container[int] = ()) -> Self:
        """With a blank as one more level, or as the least number. Trees then grow twice as fast.

        In the columns `above`, it is the greatest number.
        """
        values = self.values.copy()
        for at in np.flatnonzero(np.isnan(self.values).any(axis=0)):
            blank = np.isnan(column := self.values[:, at])
            known = column[~blank]
            if self.types[at] == "c":
                values[blank, at] = known.max(initial=0) + 1
            elif at in above:
                values[blank, at] = 2 * known.max(initial=1)
            else:
                values[blank, at] = 2 * known.min(initial=-1)
        return replace(self, values=values)

    def take(self, rows: Ints | Mask | slice) -> Self:
        return replace(self, values=self.values[rows])

    def matrix(self, labels: NDArray[Any] | None, threads: int, **more: Any) -> xgboost.DMatrix:
        # XGBoost reads any types anew in every round.
        if "c" in self.types:
            more |= {"feature_types": self.types, "enable_categorical": True}
        return xgboost.DMatrix(self.values, labels, nthread=threads, **more)

    def beside(self, *columns: Floats) -> Self:
        if not columns:
            return self
        values = np.hstack([self.values, np.column_stack(columns)], dtype=np.float32)
        return replace(self, values=values, types=self.types + ("q",) * len(columns))


@dataclass(frozen=True)
class Trees:
    """`booster` is None where trees did not improve on the offset."""

    booster: xgboost.Booster | None = None

    @property
    def rounds(self) -> int:
        return self.booster.num_boosted_rounds() if self.booster is not None else 0

    def added_to(self, offset: Floats, x: TreeInputs) -> Floats:
        if self.booster is None:
            return offset
        margin = self.booster.inplace_predict(x.values, predict_type="margin", base_margin=offset)
        return np.asarray(margin, dtype=float).reshape(offset.shape)


def fit_trees(
    x: TreeInputs,
    y: NDArray[Any],
    classes: int,
    offset: Floats,
    parameters: dict[str, Any],
    rounds: int,
    validation: Mask | None = None,
    least_gain: float = 0.0,
    weights: Floats | None = None,
    patience: int = PATIENCE,
    first_patience: int = PATIENCE,
) -> Trees:
    """Boost for `rounds`, or until the `validation` rows, never trained on, stop gaining.

    It stops after `patience` rounds with no gain, or `first_patience` if there never was any. The
    trees are kept only if those rows' log-likelihood rises by over `least_gain` nats.
    """
    if not (rounds and x.types):
        return Trees()
    objective: dict[str, Any] = {"objective": "binary:logistic" if classes else "reg:squarederror"}
    if classes > 2:
        objective = {"objective": "multi:softprob", "num_class": classes}
    parameters = {**parameters, **objective, "base_score": 0.5, "verbosity": 0}

    def matrix(rows: Mask | slice) -> xgboost.DMatrix:
        own = {"weight": None if weights is None else weights[rows], "base_margin": offset[rows]}
        return x.take(rows).matrix(y[rows], parameters["nthread"], **own)

    # `xgboost.train` would spend more on its callbacks than on a small table's trees.
    if validation is None:
        booster = xgboost.Booster(parameters, [grown := matrix(slice(None))])
        for done in range(rounds):
            booster.update(grown, done)
        return Trees(booster[:rounds])
    grown, checked = matrix(~validation), matrix(validation)
    outcomes, counted = y[validation], weights_at(weights, validation)

    def loss(margin: Floats) -> float:
        margin = np.asfortranarray(margin.reshape(len(outcomes), -1), dtype=float)
        return loss_and_residual(margin, outcomes, classes, weights=counted)[0]

    booster = xgboost.Booster(parameters, [grown, checked])
    before = after = loss(offset[validation])
    best, gained, variance = 0, 0, 1.0
    mass, to_beat = (validation if counted is None else counted).sum(), before
    for done in range(1, rounds + 1):
        booster.update(grown, done - 1)
        # A check costs up to as much as a round, and later rounds each change little.
        if done % max(1, min(1 + done // 16, patience // 3)) and done < rounds:
            continue
        now = loss(booster.predict(checked, output_margin=True, validate_features=False))
        if now < after:
            best, after = done, now
        variance = 1.0 if classes else 2 * after / mass
        # Once the trees have nothing left to split, each round still gains a minute amount.
        if now < to_beat:
            gained, to_beat = done, now - _TRIFLING * least_gain * variance
        if done - gained >= (patience if best else first_patience):
            break
    return Trees(booster[:best]) if before - after > least_gain * variance else Trees()
