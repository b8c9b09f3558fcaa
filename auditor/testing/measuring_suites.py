"""The conformance suites of estimators and checks."""

import math
import pickle
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from auditor.api import (
    Dataset,
    Decomposition,
    Estimate,
    FitRequest,
    Information,
    Predictions,
    Sample,
    Section,
    Split,
    TaskName,
)
from auditor.engine.audit.jobs import analysis_by
from auditor.engine.running.context import JobContext
from auditor.testing.in_process import fit_requests, make_dataset, section_after_steps
from auditor.testing.samples import sample_dataset
from auditor.testing.shifts import SCENARIOS
from auditor.testing.suite import Suite

_KNOWN = ("binary, no shift", "binary, covariate", "binary, interaction", "numeric, covariate")
_KNOWN_ROWS = 2000
# Wide enough for a simple estimator, and too narrow for an answer in nats or for swapped terms.
_TOLERANCE_BITS = 0.07


class EstimatorSuite(Suite):
    def cases(self) -> tuple[str, ...]:
        return (*super().cases(), "known_answers", "decomposition")

    def inputs(self, task: TaskName, awkward: bool, folder: Path) -> Sample:
        return _sample(sample_dataset(task, self.plugin.needs, awkward, folder))

    def run(self, inputs: Sample, context: JobContext) -> Information:
        information: Information = self.instance().estimate(inputs, context)
        return information

    def verify(self, inputs: Sample, outputs: Information) -> None:
        assert isinstance(outputs, Information), "estimate must return an Information."
        _verify_estimates(outputs)
        assert not (outputs.overlap < 0 or outputs.overlap > 1), "overlap goes from 0 to 1."

    def known_answers(self) -> None:
        for name in _KNOWN:
            scenario = SCENARIOS[name]
            task = "binary" if scenario.binary else "continuous"
            if task not in self.plugin.needs.tasks:
                continue
            frame = scenario.draw(_KNOWN_ROWS, seed=0, columns=2)
            data = make_dataset(frame, target="y", task=task, environment="site")
            found = self.run(_sample(data), self.context())
            for measure, truth in scenario.truth().items():
                value = getattr(found, measure.removesuffix("_shift")).value
                assert abs(value - truth) <= _TOLERANCE_BITS, (
                    f'In SCENARIOS["{name}"], {measure} is {truth:.3f} bits, not {value:.3f}.'
                )

    def decomposition(self) -> None:
        """As on one left-out environment, where a fit is scored."""
        task = self.plugin.needs.tasks[0]
        data = sample_dataset(task, self.plugin.needs, False, self.new_folder())
        sample = _sample(data.take(data.environment == 0))
        sample = replace(sample, x=sample.x[["x1", "x2"]])
        score = sample.x["x1"].to_numpy()
        prediction = (score > 0).astype(int) if sample.discrete else score
        terms = self.instance().decompose(sample, prediction, self.context())
        assert isinstance(terms, Decomposition), "decompose must return a Decomposition."
        _verify_estimates(terms)


@dataclass(frozen=True)
class CheckInputs:
    data: Dataset
    splits: tuple[Split, ...]
    predictions: dict[FitRequest, Predictions]
    analyses: dict[str, Any]


class CheckSuite(Suite):
    """The study's method is `linear`."""

    def cases(self) -> tuple[str, ...]:
        return (*super().cases(), "pickling")

    def inputs(self, task: TaskName, awkward: bool, folder: Path) -> CheckInputs:
        data, context = sample_dataset(task, self.plugin.needs, awkward, folder), self.context()
        fit_requests(self.instance(), data, ("linear",), context)
        return CheckInputs(data, context.splits, context.predictions, context.analyses)

    def run(self, inputs: CheckInputs, context: JobContext) -> Section:
        context.splits, context.predictions = inputs.splits, inputs.predictions
        context.analyses = inputs.analyses
        return section_after_steps(self.instance(), inputs.data, context)

    def verify(self, inputs: CheckInputs, outputs: Section) -> None:
        Section.model_validate_json(outputs.model_dump_json())
        for finding in outputs.findings:
            assert finding.outcome != "failed", f"It failed: {finding.message}"
            assert finding.code and finding.message, "A finding needs a code and a message."

    def pickling(self) -> None:
        """Its requests, its analysis and its workings travel between processes."""
        inputs: CheckInputs = self.first.inputs
        context = replace(self.context(), splits=inputs.splits, analyses=inputs.analyses)
        pickle.dumps([*inputs.predictions, analysis_by(self.instance(), inputs.data, context)])
        pickle.dumps(self.first.outputs.workings)


def _sample(data: Dataset) -> Sample:
    return Sample(data.x, data.y, bool(data.classes), data.environment, data.unit)


def _verify_estimates(result: Information | Decomposition) -> None:
    for name, estimate in vars(result).items():
        if name in ("overlap", "notes"):
            continue
        assert isinstance(estimate, Estimate), f"{name} must be an Estimate."
        assert math.isfinite(estimate.value) or estimate.undefined_because, (
            f"{name} is {estimate.value}, with no undefined_because."
        )
        assert not estimate.low > estimate.high, f"The interval of {name} runs backwards."
        assert np.isnan(estimate.p_value) or 0 <= estimate.p_value <= 1, (
            f"{name}.p_value is outside 0 to 1."
        )
