"""The rows that a forecast learns from and is made for, with one model's predictions."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import (
    Context,
    Dataset,
    Floats,
    Ints,
    Mask,
    PredictedRows,
    Predictions,
    with_unlabelled,
)
from auditor.api.predicted_rows import judged_split
from auditor.api.stats import (
    effective_units,
    is_category,
    relative_weights,
    rows_by_group,
    sample_units,
)
from auditor_plugins.shared.learner import Inputs
from auditor_plugins.shared.measured_inputs import measured_inputs

# Rows times encoded columns. These bound the time and the memory that a wide table takes.
_MOST_LABELLED_CELLS, _MOST_NEW_CELLS = 4_000_000, 30_000_000
_MOST_LABELLED_ROWS, _AMPLE_LABELLED_ROWS = 100_000, 5_000
_AMPLE_NEW_ROWS = 500
_LEVELS_ENCODED = 40


@dataclass(frozen=True)
class AllInputs:
    """The inputs of labelled and unlabelled rows, or of a sample, which all models share."""

    position: Ints
    """Of each row in the dataset, whose unlabelled rows are counted after the others."""
    columns: pd.DataFrame
    encoded: Inputs

    @classmethod
    def of(cls, data: Dataset, context: Context) -> Self:
        every = with_unlabelled(data)
        x = measured_inputs(every, context)
        x = pd.concat([x, every.z.drop(columns=list(x.columns), errors="ignore")], axis=1)
        # New rows have new ids, places and dates whatever their cases are like.
        names = [*(each.column for each in data.identifiers), *data.nested, *data.dates]
        x = x.drop(columns=[*names, data.roles.time], errors="ignore")

        levels = (len(c.cat.categories) if is_category(c) else 1 for _, c in x.items())
        width = 1 + sum(min(each, _LEVELS_ENCODED) for each in levels)
        most = min(_MOST_LABELLED_ROWS, max(_AMPLE_LABELLED_ROWS, _MOST_LABELLED_CELLS // width))
        new = data.unlabelled
        assert new is not None
        most_new = max(_AMPLE_NEW_ROWS * len(new.environments), _MOST_NEW_CELLS // width)
        kept = (
            sample_units(data.unit, most, context.seed, data.environment),
            sample_units(new.unit, most_new, context.seed, new.environment),
        )
        position = np.flatnonzero(np.concatenate(kept))
        if len(position) < len(x):
            context.note(
                f"Forecasts rest on a sample of {kept[0].sum():,} rows with outcomes and "
                f"{kept[1].sum():,} without."
            )
            x = x.iloc[position].reset_index(drop=True)
        return cls(position, x, Inputs.encode(x, position < len(data)))


@dataclass(frozen=True)
class Cases:
    """n rows, each of which has a prediction."""

    at: Ints
    """Positions in `AllInputs`."""
    prediction: Floats
    environment: Ints
    unit: Ints
    weight: Floats

    def __len__(self) -> int:
        return len(self.at)

    @property
    def units(self) -> float:
        """How many independent ones the rows are worth."""
        return effective_units(self.unit, self.weight) if len(self) else 0

    def take(self, rows: Ints | Mask) -> Self:
        return replace(self, **{each.name: getattr(self, each.name)[rows] for each in fields(self)})

    def by_environment(self) -> dict[int, Ints]:
        """The positions of each environment's rows."""
        return rows_by_group(self.environment)


@dataclass(frozen=True)
class Labelled(Cases):
    y: NDArray[Any]
    fold: Ints
    """Equal for rows that the very same model predicted."""


def labelled_cases(data: Dataset, predictions: Predictions, inputs: AllInputs) -> Labelled:
    """Each row as the model meets one at a new site: in an environment that it has not seen, where
    the splits give that."""
    if predictions.supplied:
        only_unseen = judged_split(data, predictions) == "ood"
    else:
        only_unseen = not data.held_out and len(predictions.rows("ood")) > 0
    numbered = replace(data.without_inputs(), row=np.arange(len(data)))
    scored = PredictedRows.of(numbered, predictions, "ood" if only_unseen else None)
    rows = scored.rows
    at = pd.Index(inputs.position).get_indexer(pd.Index(rows.row))
    weight = relative_weights(rows.weight, len(rows))
    cases = Labelled(
        at, scored.prediction, rows.environment, rows.unit, weight, rows.y, scored.fold
    )
    return cases.take(at >= 0)


def new_cases(data: Dataset, prediction: Floats, inputs: AllInputs) -> Cases:
    """`prediction` is for every row of `data.unlabelled`. Rows where it is blank are left out."""
    new = data.unlabelled
    assert new is not None
    at = np.flatnonzero(inputs.position >= len(data))
    rows = inputs.position[at] - len(data)
    weight = relative_weights(new.weight, len(new))[rows]
    cases = Cases(at, prediction[rows].astype(float), new.environment[rows], new.unit[rows], weight)
    return cases.take(np.asarray(~np.isnan(cases.prediction.reshape(len(rows), -1)).any(axis=1)))
