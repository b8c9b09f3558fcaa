"""The conformance suites of transforms, methods and backbones."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import Arrays, Backbone, Dataset, Floats, ModelState, Rows, TaskName
from auditor.engine.models.fitting import check_outputs
from auditor.engine.models.transforms import transformed
from auditor.engine.running.context import JobContext
from auditor.testing.samples import sample_dataset
from auditor.testing.snapshots import first_difference, snapshot
from auditor.testing.suite import Suite

# Three standard errors below no correlation, in 60 rows: a constant or a poor model passes.
_BACKWARDS = -0.4


@dataclass(frozen=True)
class Parts:
    """`new` is `test` without its target, from an environment that `train` lacks."""

    train: Dataset
    test: Dataset
    new: Rows


class _FittingSuite(Suite):
    def inputs(self, task: TaskName, awkward: bool, folder: Path) -> Parts:
        data = sample_dataset(task, self.plugin.needs, awkward, folder)
        last = data.environment == data.environment.max()
        return Parts(data.take(~last), data.take(last), data.take(last).without_target())

    def row_order(self) -> None:
        parts: Parts = self.first.inputs
        fitted = self.instance().fit(parts.train, self.context())
        order = np.random.default_rng(0).permutation(len(parts.new))
        shuffled = self._main(fitted, parts.new.take(order))
        assert _agree(shuffled, self._main(fitted, parts.new)[order]), (
            "Shuffling the rows must shuffle the outputs in the same way."
        )

    def saving(self) -> None:
        parts: Parts = self.inputs(self.plugin.needs.tasks[0], True, self.new_folder())
        fitted = self.instance().fit(parts.train, self.context())
        state = fitted.state()
        assert all(each.dtype.kind in "biuf" for each in state.tensors.values()), (
            "A state's tensors must be arrays of numbers."
        )
        saved = ModelState(json.loads(json.dumps(state.description)), dict(state.tensors))
        restored = self.instance().restore(saved, self.context())
        assert _agree(self._main(restored, parts.new), self._main(fitted, parts.new)), (
            "What is restored gives other outputs than what was saved."
        )

    def _main(self, fitted: Any, rows: Rows) -> NDArray[Any]:
        return np.asarray(fitted.predict(rows)["prediction"])


class MethodSuite(_FittingSuite):
    def cases(self) -> tuple[str, ...]:
        return (*super().cases(), "row_order", *["saving"] * self.plugin.can_save)

    def run(self, inputs: Parts, context: JobContext) -> dict[str, Arrays]:
        model = self.instance().fit(inputs.train, context)
        outputs = {name: np.asarray(each) for name, each in model.predict(inputs.new).items()}
        return {"predict": outputs, "describe": model.describe()}

    def verify(self, inputs: Parts, outputs: dict[str, Arrays]) -> None:
        test, predicted = inputs.test, outputs["predict"]
        check_outputs(predicted, test)
        if "features" in predicted:
            _verify_features(predicted["features"], len(test))
        assert isinstance(outputs["describe"], dict), "describe must return named arrays."
        prediction = predicted["prediction"].astype(float)
        rising = prediction @ np.arange(len(test.classes)) if prediction.ndim == 2 else prediction
        assert not np.ptp(rising) or np.corrcoef(rising, test.y)[0, 1] > _BACKWARDS, (
            f"Its predictions of a {test.task} target fall as the target rises. Give the "
            "probability of class 1, or a column for each class in the order of `classes`."
        )


class BackboneSuite(_FittingSuite):
    def cases(self) -> tuple[str, ...]:
        can_save = self.plugin.restore is not Backbone.restore
        return (*super().cases(), "row_order", "blindness", *["saving"] * can_save)

    def run(self, inputs: Parts, context: JobContext) -> Floats:
        return np.asarray(self.instance().fit(inputs.train, context).transform(inputs.new))

    def verify(self, inputs: Parts, outputs: Floats) -> None:
        _verify_features(outputs, len(inputs.new))

    def _main(self, fitted: Any, rows: Rows) -> NDArray[Any]:
        return np.asarray(fitted.transform(rows))

    def blindness(self) -> None:
        parts: Parts = self.first.inputs
        train = parts.train
        others = {"the confounders": replace(train, z=train.z[::-1].reset_index(drop=True))}
        if not self.plugin.learns_from_target:
            others["the target, despite learns_from_target"] = replace(train, y=train.y[::-1])
        for what, other in others.items():
            features = self.run(replace(parts, train=other), self.context())
            assert _agree(features, self.first.outputs), f"Its features depend on {what}."


class TransformSuite(_FittingSuite):
    def cases(self) -> tuple[str, ...]:
        saving = ("saving",) if self.plugin.can_save else ()
        return (*super().cases(), "row_order", "blindness", *saving)

    def run(self, inputs: Parts, context: JobContext) -> pd.DataFrame:
        return transformed(inputs.new, [self.instance().fit(inputs.train, context)]).x

    def verify(self, inputs: Parts, outputs: pd.DataFrame) -> None:
        for name, values in outputs.items():
            assert values.dtype in ("float64", "category"), (
                f'"{name}" must be float64 or categorical, and is {values.dtype}.'
            )

    def _main(self, fitted: Any, rows: Rows) -> NDArray[Any]:
        x = transformed(rows, [fitted]).x
        columns = (v.cat.codes if v.dtype == "category" else v for _, v in x.items())
        return np.column_stack([rows.row, *columns])

    def blindness(self) -> None:
        parts: Parts = self.first.inputs
        if not self.plugin.learns_from_target:
            other = replace(parts, train=replace(parts.train, y=parts.train.y[::-1]))
            assert self.run(other, self.context()).equals(self.first.outputs), (
                "Its output depends on the target, despite learns_from_target."
            )


def _verify_features(features: Floats, rows: int) -> None:
    assert features.ndim == 2 and len(features) == rows, (
        f"Features have shape {features.shape}, and should have ({rows}, q)."
    )
    assert np.isfinite(features).all(), "Features hold NaN or infinite values."


def _agree(one: Floats, other: Floats) -> bool:
    return first_difference(snapshot(one), snapshot(other)) is None
