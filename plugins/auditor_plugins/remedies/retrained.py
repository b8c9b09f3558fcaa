"""What the remedies that train a model share: which columns it gets, and how it is saved."""

from abc import ABC
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import (
    Context,
    Dataset,
    FittedRemedy,
    Floats,
    Mask,
    Method,
    ModelState,
    Pipeline,
    Record,
    Remedy,
    Rows,
    Site,
    Training,
)
from auditor.api.dataset import columns_of
from auditor.api.pipeline import AnyRows, adapted_in_batches, confounders_needed
from auditor_plugins.shared.recalibration import Scaling

STAND_IN = "linear"
"""The method that is trained in place of a user's model, or on top of its score."""
_SCORE = "(the model's score {})"


class Inputs(Record):
    """What a new model is given."""

    covariates: tuple[str, ...] = ()
    confounders: tuple[str, ...] = ()
    scans: bool = False
    score: Scaling | None = None
    """If given, the margins of the model that is mended are covariates too."""
    reads_confounders: bool = False
    """Whether the confounders are covariates too."""

    @classmethod
    def of(cls, training: Training, without: Iterable[str] = ()) -> Self:
        """Those of a method that is trained on the study's rows."""
        rows, dropped = training.rows, set(without)
        return cls(
            covariates=tuple(name for name in rows.x.columns if name not in dropped),
            confounders=tuple(rows.z.columns),
            scans=rows.arrays is not None,
        )

    def __call__(self, rows: AnyRows, prediction: Floats | None) -> AnyRows:
        columns = [columns_of(rows.x, self.covariates)]
        z = columns_of(rows.z, self.confounders)
        if self.reads_confounders:
            columns.append(z)
        if self.score and prediction is not None:
            margins = self.score.margins(prediction)
            columns.append(
                pd.DataFrame(margins, columns=[*map(_SCORE.format, range(margins.shape[1]))])
            )
        x = pd.concat(columns, axis=1) if len(columns) > 1 else columns[0]
        arrays = rows.arrays if self.scans else None
        return replace(rows, x=x, z=z, arrays=arrays)

    def training_rows(self, training: Training) -> Dataset:
        if self.score is None:
            return self(training.rows, None)
        return replace(self(training.scored.rows, training.scored.prediction), networks=())


@dataclass
class Retrained(FittedRemedy):
    inputs: Inputs
    pipeline: Pipeline

    def __post_init__(self) -> None:
        self.replaces_model = self.inputs.score is None
        self.covariates, self.confounders = self.inputs.covariates, self.inputs.confounders
        self.reads_scans = self.inputs.scans

    @classmethod
    def fit(
        cls,
        method: Method,
        inputs: Inputs,
        training: Training,
        context: Context,
        transforms: tuple[str, ...] = (),
    ) -> Self:
        """`transforms` come after the study's own."""
        ids = tuple(dict.fromkeys(training.transforms + transforms))
        rows = inputs.training_rows(training)
        pipeline = Pipeline.fit(method, ids, rows, context)
        needed = set(pipeline.columns_needed(rows))
        covariates = tuple(name for name in inputs.covariates if name in needed)
        return cls(inputs.model_copy(update={"covariates": covariates}), pipeline)

    def predict(self, rows: Rows, prediction: Floats | None) -> Floats:
        outputs = map(self.pipeline.model.predict, self._adapted(rows, prediction)[0])
        return np.concatenate([each.get("marginalised", each["prediction"]) for each in outputs])

    def can_lack(self) -> tuple[str, ...]:
        needed = confounders_needed(self.confounders, self.pipeline.steps)
        spare = tuple(name for name in self.confounders if name not in needed)
        return () if self.inputs.reads_confounders else spare

    def untreated(self, site: Site) -> dict[str, Mask]:
        return self._adapted(site.rows, site.prediction)[1]

    def _adapted(
        self, rows: Rows, prediction: Floats | None
    ) -> tuple[Iterator[Rows], dict[str, Mask]]:
        pipeline, inputs = self.pipeline, self.inputs(rows, prediction)
        return adapted_in_batches(inputs, pipeline.transforms, pipeline.steps, pipeline.model)

    def state(self) -> ModelState:
        description = {"inputs": self.inputs.model_dump(mode="json")}
        return ModelState.joined(description, {"pipeline": self.pipeline.state()})

    @classmethod
    def restore(cls, state: ModelState, context: Context) -> Self:
        pipeline = Pipeline.restore(state.part("pipeline"), context)
        return cls(Inputs(**state.description["inputs"]), pipeline)


class Retraining(Remedy, ABC):
    """A remedy whose fit is a `Retrained`."""

    can_save = True

    def restore(self, state: ModelState, context: Context) -> FittedRemedy:
        return Retrained.restore(state, context)


def learner(training: Training, context: Context) -> Method:
    """The method that made the model, or the stand-in for a user's own."""
    return context.method(STAND_IN if training.supplied else training.model)


def linear_on(inputs: Inputs, training: Training, context: Context) -> Retrained:
    """A plain linear model, which reads no scan, and no confounder that is not an input."""
    confounders = inputs.confounders if inputs.reads_confounders else ()
    tabular = inputs.model_copy(update={"scans": False, "confounders": confounders})
    return Retrained.fit(context.method(STAND_IN), tabular, training, context)
