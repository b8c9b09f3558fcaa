"""The conformance suites of transforms, methods and backbones."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api import Arrays, Backbone, Dataset, Floats, Model, ModelState, Rows, TaskName
from auditor.api.pipeline import transformed
from auditor.engine.models.fitting import check_control_record, check_outputs
from auditor.engine.running.context import JobContext
from auditor.testing.samples import sample_dataset
from auditor.testing.suite import Suite, Trial, first_difference, snapshot

# Three standard errors below no correlation, in 60 rows: a constant or a poor model passes.
_BACKWARDS = -0.4


@dataclass(frozen=True)
class TrainAndTest:
    """`new` is `test` without its target, from an environment that `train` lacks."""

    train: Dataset
    test: Dataset
    new: Rows


class _FittingSuite(Suite):
    def cases(self) -> tuple[str, ...]:
        saving = ("saving",) if self.can_save() else ()
        return (*super().cases(), "row_order", *saving)

    def can_save(self) -> bool:
        return bool(self.plugin.can_save)

    def inputs(self, task: TaskName, awkward: bool, folder: Path) -> TrainAndTest:
        data = sample_dataset(task, self.plugin.needs, awkward, folder)
        last = data.environment == data.environment.max()
        return TrainAndTest(data.take(~last), data.take(last), data.take(last).without_target())

    @cached_property
    def _fits(self) -> list[tuple[TrainAndTest, Any]]:
        return []

    def _fit(self, inputs: TrainAndTest, context: JobContext) -> Any:
        self._fits.append((inputs, self.instance().fit(inputs.train, context)))
        return self._fits[-1][1]

    def _fitted_in(self, trial: Trial) -> tuple[TrainAndTest, Any]:
        """That run's inputs, and what was fitted to them."""
        return next(each for each in self._fits if each[0] is trial.inputs)

    def row_order(self) -> None:
        parts, fitted = self._fitted_in(self.first)
        order = np.random.default_rng(0).permutation(len(parts.new))
        shuffled = self._output(fitted, parts.new.take(order))
        whole = self._output(fitted, parts.new)
        assert _agree(shuffled, whole.take(order) if isinstance(whole, Rows) else whole[order]), (
            "Shuffling the rows must shuffle the outputs in the same way."
        )

    def saving(self) -> None:
        parts, fitted = self._fitted_in(self.awkward)
        state = fitted.state()
        assert all(each.dtype.kind in "biuf" for each in state.tensors.values()), (
            "A state's tensors must be arrays of numbers."
        )
        saved = ModelState(json.loads(json.dumps(state.description)), dict(state.tensors))
        restored = self.instance().restore(saved, self.context())
        assert _agree(self._output(restored, parts.new), self._output(fitted, parts.new)), (
            "What is restored gives other outputs than what was saved."
        )

    def _output(self, fitted: Any, rows: Rows) -> Any:
        """The chief output for these rows."""
        return np.asarray(fitted.predict(rows)["prediction"])


class MethodSuite(_FittingSuite):
    def cases(self) -> tuple[str, ...]:
        baselines = ("baselines",) if self.plugin.contains else ()
        return (*super().cases(), "batches", *baselines)

    def run(self, inputs: TrainAndTest, context: JobContext) -> dict[str, Arrays]:
        model = self._fit(inputs, context)
        outputs = {name: np.asarray(each) for name, each in model.predict(inputs.new).items()}
        if self.plugin.controls_confounders and len(inputs.train.z.columns):
            check_control_record(model.control_record(inputs.new, outputs), inputs.test)
        return {"predict": outputs, "describe": model.describe()}

    def verify(self, inputs: TrainAndTest, outputs: dict[str, Arrays]) -> None:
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

    def batches(self) -> None:
        parts, model = self._fitted_in(self.first)
        if not model.takes_batches():
            return
        # The last batch of a table may be a single row.
        batches = np.split(np.arange(len(parts.new)), [len(parts.new) // 3, len(parts.new) - 1])
        outputs = [model.predict(parts.new.take(rows)) for rows in batches]
        for name, whole in model.predict(parts.new).items():
            assert _agree(np.concatenate([each[name] for each in outputs]), np.asarray(whole)), (
                f'It takes_batches, yet its "{name}" changes when the rows come in batches.'
            )

    def baselines(self) -> None:
        parts, model = self._fitted_in(self.first)
        for id in self.plugin.contains:
            self.context().method(id)
            baseline = model.contained(id)
            assert isinstance(baseline, Model), f'contained("{id}") must return a Model.'
            outputs = {name: np.asarray(each) for name, each in baseline.predict(parts.new).items()}
            self.verify(parts, {"predict": outputs, "describe": baseline.describe()})


class _FeatureSuite(_FittingSuite):
    """Of the plugins that give new features: backbones and transforms."""

    def cases(self) -> tuple[str, ...]:
        return (*super().cases(), "blindness")

    def run(self, inputs: TrainAndTest, context: JobContext) -> Any:
        return self._output(self._fit(inputs, context), inputs.new)

    def blindness(self) -> None:
        parts: TrainAndTest = self.first.inputs
        train, others = parts.train, {}
        if issubclass(self.plugin, Backbone):
            others["the confounders"] = replace(train, z=train.z[::-1].reset_index(drop=True))
        if not self.plugin.learns_from_target:
            others["the target, despite learns_from_target"] = replace(train, y=train.y[::-1])
        for what, other in others.items():
            features = self.run(replace(parts, train=other), self.context())
            assert _agree(features, self.first.outputs), f"Its features depend on {what}."


class BackboneSuite(_FeatureSuite):
    def can_save(self) -> bool:
        return self.plugin.restore is not Backbone.restore

    def verify(self, inputs: TrainAndTest, outputs: Floats) -> None:
        _verify_features(outputs, len(inputs.new))

    def _output(self, fitted: Any, rows: Rows) -> NDArray[Any]:
        return np.asarray(fitted.transform(rows))


class TransformSuite(_FeatureSuite):
    def verify(self, inputs: TrainAndTest, outputs: Rows) -> None:
        for name, values in outputs.x.items():
            assert values.dtype in ("float64", "category"), (
                f'"{name}" must be float64 or categorical, and is {values.dtype}.'
            )

    def _output(self, fitted: Any, rows: Rows) -> Rows:
        return transformed(rows, [fitted])


def _verify_features(features: Floats, rows: int) -> None:
    assert features.ndim == 2 and len(features) == rows, (
        f"Features have shape {features.shape}, and should have ({rows}, q)."
    )
    assert np.isfinite(features).all(), "Features hold NaN or infinite values."


def _agree(one: Any, other: Any) -> bool:
    return first_difference(snapshot(one), snapshot(other)) is None
