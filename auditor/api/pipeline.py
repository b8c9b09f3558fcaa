"""Transforms and a method as one model, which can be fitted, saved and restored."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from auditor.api.arrays import Mask, ModelState
from auditor.api.dataset import Dataset, Rows
from auditor.api.errors import InputError
from auditor.api.fits import Arrays
from auditor.api.formats import format_names
from auditor.api.plugins import Context, FittedTransform, Method, Model, Transform

AnyRows = TypeVar("AnyRows", bound=Rows)
ROWS_AT_ONCE = 2**14


def fit_transforms(
    ids: Sequence[str], train: Dataset, context: Context
) -> tuple[list[FittedTransform], Dataset]:
    """Each is fitted on the output of the one before. Also returns the last one's output."""
    steps = []
    for id in ids:
        steps.append(context.transform(id).fit(train.known(), context))
        train = transformed(train, steps[-1:])
    return steps, train


def fit_method(method: Method, train: Dataset, context: Context) -> Model:
    """Rows that were censored before the horizon go only to a method that reads their times."""
    return method.fit(train if method.uses_times else train.known(), context)


def transformed(rows: AnyRows, steps: Sequence[FittedTransform]) -> AnyRows:
    """No step sees these rows' target, and only the covariates and arrays can change."""
    for step in steps:
        new = step.apply(rows.without_target() if isinstance(rows, Dataset) else rows)
        if len(new.x) != len(rows) or not np.array_equal(new.row, rows.row):
            raise ValueError(f"{type(step).__name__} must return its rows, in their order.")
        x = new.x.reset_index(drop=True).rename(columns=str)
        rows = replace(rows, x=x, arrays=new.arrays)
    return rows


def adapted(
    rows: Rows, steps: Sequence[FittedTransform]
) -> tuple[list[FittedTransform], Rows, dict[str, Mask]]:
    """The steps once they know these rows' environments, and their output for these rows.

    Last come the rows that some step could not treat in full, by reason.
    """
    known, untreated = [], dict[str, Mask]()
    for step in steps:
        known.append(step.adapted_to(rows))
        untreated |= known[-1].untreated(rows)
        rows = transformed(rows, known[-1:])
    return known, rows, untreated


def adapted_in_batches(
    rows: Rows, transforms: Sequence[Transform], steps: Sequence[FittedTransform], model: Model
) -> tuple[Iterator[Rows], dict[str, Mask]]:
    """As `adapted`, but a batch at a time if the `model` takes that, to spare memory.

    A step still learns of each environment from all of its rows.
    """
    sees_all = [
        at
        for at, (transform, step) in enumerate(zip(transforms, steps, strict=True))
        if transform.by_environment or type(step).untreated is not FittedTransform.untreated
    ]
    untreated: dict[str, Mask] = {}
    if sees_all:
        *earlier, last = steps[: sees_all[-1] + 1]
        steps = steps[sees_all[-1] + 1 :]
        _, rows, untreated = adapted(rows, earlier)
        known = last.adapted_to(rows)
        untreated |= known.untreated(rows)
        if type(last).adapted_to is FittedTransform.adapted_to:
            rows = transformed(rows, [known])  # It may learn as it is applied.
        else:
            steps = [known, *steps]
    batches = batches_of(rows) if model.takes_batches() else [rows]
    return (transformed(batch, steps) for batch in batches), untreated


def batches_of(rows: Rows) -> Iterator[Rows]:
    """In their order. Few rows come as they are."""
    if len(rows) <= ROWS_AT_ONCE:
        yield rows
        return
    for start in range(0, len(rows), ROWS_AT_ONCE):
        yield rows.take(np.arange(start, min(start + ROWS_AT_ONCE, len(rows))))


def columns_needed(train: Rows, steps: Sequence[FittedTransform]) -> tuple[str, ...]:
    """The covariates of `train` that new rows must have, for these steps and then a method."""
    needed = frozenset((transformed(train.take(np.arange(1)), steps) if steps else train).x.columns)
    for step in reversed(steps):
        if (earlier := step.columns_needed(needed)) is None:
            return tuple(train.x.columns)
        needed = earlier
    return tuple(name for name in train.x.columns if name in needed)


def confounders_needed(names: Iterable[str], steps: Sequence[FittedTransform]) -> tuple[str, ...]:
    """Those of these confounders that some step cannot do without."""
    needed = {name for step in steps for name in step.columns_needed(frozenset()) or ()}
    return tuple(name for name in names if name in needed)


@dataclass(frozen=True)
class Pipeline(Model):
    """Fitted transforms, then a fitted method."""

    transforms: Sequence[Transform]
    steps: Sequence[FittedTransform]
    method: Method
    model: Model

    @classmethod
    def fit(cls, method: Method, ids: Sequence[str], train: Dataset, context: Context) -> Self:
        """`ids` are those of the transforms, in their order."""
        steps, train = fit_transforms(ids, train, context)
        model = fit_method(method.without_diagnostics(), train, context)
        return cls([context.transform(id) for id in ids], steps, method, model)

    def predict(self, rows: Rows) -> Arrays:
        return self.model.predict(transformed(rows, self.steps))

    def columns_needed(self, train: Rows) -> tuple[str, ...]:
        """The covariates of the rows that it was fitted on which new rows must have."""
        return columns_needed(train, self.steps)

    def state(self) -> ModelState:
        """Raises `InputError` if a part cannot be saved."""
        plugins: list[Transform | Method] = [*self.transforms, self.method]
        if unsaved := [each.id for each in plugins if not each.can_save]:
            raise InputError(f"A model that uses {format_names(unsaved)} cannot be saved.")
        states = [*(step.state() for step in self.steps), self.model.state()]
        parts = {str(position): state for position, state in enumerate(states)}
        return ModelState.joined({"plugins": [[p.id, p.version] for p in plugins]}, parts)

    @classmethod
    def restore(cls, state: ModelState, context: Context) -> Self:
        *first, last = saved = state.description["plugins"]
        transforms, method = [context.transform(id) for id, _ in first], context.method(last[0])
        for plugin, (_, version) in zip([*transforms, method], saved, strict=True):
            if plugin.version != version:
                raise InputError(
                    f'The model was saved by version {version} of "{plugin.id}", and version '
                    f"{plugin.version} is installed."
                )
        steps = [each.restore(state.part(str(at)), context) for at, each in enumerate(transforms)]
        return cls(transforms, steps, method, method.restore(state.part(str(len(first))), context))
