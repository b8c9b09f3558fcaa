"""Narrows a survival study to the rows whose outcome at the horizon is known, as checks see it."""

from dataclasses import fields, replace
from typing import TypeVar

import numpy as np

from auditor.api import Dataset, Fit, Ints, Mask, Predictions, Split
from auditor.api.checks import Followed
from auditor.api.control import AdditiveEffects, ControlRecord
from auditor.engine.running.context import JobContext

_ByRow = TypeVar("_ByRow", ControlRecord, AdditiveEffects)


def narrow(data: Dataset, context: JobContext) -> Dataset:
    """`data.known()`, with the context's splits and predictions made to match.

    All the rows, and their predictions, stay at hand as `context.followed`.
    """
    if data.follow_up is None:
        return data
    context.followed = Followed(data, context.predictions)
    context.predictions = {key: known_only(each, data) for key, each in context.predictions.items()}
    if (known := _known(data)) is not None:
        splits = (_narrowed(split, known) for split in context.splits)
        context.splits = tuple(split for split in splits if len(split.test))
    return data.known()


def known_only(predictions: Predictions, data: Dataset) -> Predictions:
    """For the rows of `data.known()`, and by their positions there."""
    if (known := _known(data)) is None:
        return predictions
    fits = [_fit_on(fit, known) for fit in predictions.fits if known[fit.split.test].any()]
    if fits:
        first = predictions.fits[0]
        fits[0] = replace(fits[0], unlabelled=first.unlabelled, exhibits=first.exhibits)
    return replace(predictions, fits=tuple(fits))


def among_all(predictions: Predictions, data: Dataset) -> Predictions:
    """Those made for `data.known()`, by their rows' positions in `data`."""
    if (known := _known(data)) is None:
        return predictions
    at = np.flatnonzero(known)

    def widened(split: Split) -> Split:
        return replace(split, train=at[split.train], test=at[split.test], later=at[split.later])

    fits = tuple(replace(fit, split=widened(fit.split)) for fit in predictions.fits)
    return replace(predictions, fits=fits)


def _known(data: Dataset) -> Mask | None:
    if data.follow_up is None or data.follow_up.is_known.all():
        return None
    return data.follow_up.is_known


def _narrowed(split: Split, known: Mask) -> Split:
    position = known.cumsum() - 1

    def kept(rows: Ints) -> Ints:
        return np.asarray(position[rows[known[rows]]])

    return replace(split, train=kept(split.train), test=kept(split.test), later=kept(split.later))


def _fit_on(fit: Fit, known: Mask) -> Fit:
    kept = known[fit.split.test]
    control = fit.control and _rows_of(fit.control, kept)
    if control and control.effects:
        control = replace(control, effects=_rows_of(control.effects, kept))
    return replace(
        fit,
        split=_narrowed(fit.split, known),
        outputs={name: values[kept] for name, values in fit.outputs.items()},
        altered={
            name: values if isinstance(values, RuntimeError) else values[kept]
            for name, values in fit.altered.items()
        },
        control=control,
        later=None if fit.later is None else fit.later[known[fit.split.later]],
    )


def _rows_of(record: _ByRow, kept: Mask) -> _ByRow:
    """Every array of these records has an entry for each row, but `term_freedom`."""
    arrays = {
        each.name: values[kept]
        for each in fields(record)
        if isinstance(values := getattr(record, each.name), np.ndarray)
        and each.name != "term_freedom"
    }
    return replace(record, **arrays)  # type: ignore[arg-type]
