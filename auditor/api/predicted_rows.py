"""A method's predictions joined to their rows, and which of those rows are new to the model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from auditor.api.arrays import Floats, Ints, Mask
from auditor.api.dataset import Dataset
from auditor.api.fits import Predictions, SplitKind
from auditor.api.stats import effective_units


@dataclass(frozen=True)
class PredictedRows:
    """n rows, the prediction that is judged for each, and which of those can be compared."""

    rows: Dataset
    """Without covariates, which makes taking rows cheap."""
    prediction: Floats
    model: Ints
    """Equal for rows whose models were trained on the same environments and the same past. Other
    models differ in level and in quality, which says nothing about the rows."""
    fold: Ints
    """Equal for rows that the very same model scored."""

    @classmethod
    def of(cls, data: Dataset, predictions: Predictions, kind: SplitKind | None = None) -> Self:
        """The rows of one kind of split, which must have a fit. By default, each row once: in
        distribution, or else as a row of an environment that is never trained on."""
        fits = [fit for fit in predictions.fits if fit.split.kind == (kind or "id")]
        if kind is None and (data.held_out or not fits):
            fits = list(predictions.fits)
        parts = [replace(predictions, fits=(fit,)).scored(fit.split.kind) for fit in fits]
        groups = [(fit.split.left_out, fit.split.window) for fit in fits]
        # A model that the user supplied is the same one in every fit.
        fold = np.repeat(np.arange(len(fits)), [len(part) for part in parts])
        fold = np.zeros_like(fold) if predictions.supplied else fold
        model = np.array([groups.index(group) for group in groups])[fold]
        rows = replace(data, x=data.x.iloc[:, :0]).take(
            np.concatenate([fit.split.test for fit in fits])
        )
        return cls(rows, np.concatenate(parts).astype(float), model, fold)

    def take(self, rows: Ints | Mask) -> Self:
        """These rows, by position."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        parts = self.prediction[rows], self.model[rows], self.fold[rows]
        return type(self)(self.rows.take(rows), *parts)

    @cached_property
    def units(self) -> int:
        """How many independent units the rows come from, or with weights are worth."""
        return round(effective_units(self.rows.unit, self.rows.weight))


def judged_split(data: Dataset, predictions: Predictions) -> SplitKind:
    """The rows that show whether the model works here. It must have a fit.

    They are those in distribution, unless a supplied model was trained on them and has others.
    """
    kinds = {fit.split.kind for fit in predictions.fits}
    seen = predictions.supplied and data.roles.trained_on == "training"
    return "ood" if "id" not in kinds or (seen and "ood" in kinds) else "id"


def training_doubt(data: Dataset, predictions: Predictions) -> tuple[str, str] | None:
    """Why good scores on `judged_split` may be mere memory, as a clause, and what to do about it.

    None if those rows are known to be new to the model.
    """
    stated = data.roles.trained_on
    held_out = stated == "training" and judged_split(data, predictions) == "ood"
    if not predictions.supplied or stated == "none" or held_out:
        return None
    if stated is None:
        return (
            "it was not stated whether it was trained on these rows",
            "Find out whether the model was trained on these rows. If it never saw them, state "
            "that with --trained-on none. If it saw all but the held-out ones, state --trained-on "
            "training.",
        )
    return "it was trained on these rows", "Audit it on rows that it was not trained on."
