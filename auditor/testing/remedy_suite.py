"""The conformance suite of remedies."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from auditor.api import Dataset, FittedRemedy, Floats, Ints, ModelState, Site, TaskName, Training
from auditor.engine.models.fitting import check_outputs
from auditor.engine.running.context import JobContext
from auditor.testing.in_process import make_context
from auditor.testing.samples import sample_dataset
from auditor.testing.suite import Suite, first_difference, snapshot

_OUTCOMES = 20


@dataclass(frozen=True)
class RemedyInputs:
    """The method `linear` is to be mended for `site`, whose rows with their target are `test`."""

    training: Training
    site: Site
    test: Dataset


class RemedySuite(Suite):
    def cases(self) -> tuple[str, ...]:
        saving = ("saving",) if self.plugin.can_save else ()
        return (*super().cases(), "own_model", "row_order", "adapting_together", *saving)

    def inputs(self, task: TaskName, awkward: bool, folder: Path) -> RemedyInputs:
        data, context = sample_dataset(task, self.plugin.needs, awkward, folder), make_context()
        last, needs = data.environment == data.environment.max(), self.plugin.site_needs
        model = context.method("linear").fit(data.take(~last), context)
        prediction = model.predict(data.without_target())["prediction"]
        test, taught = data.take(last), ~last | (needs == "retraining")
        training = Training(
            rows=data.take(taught),
            model="linear",
            prediction=prediction[taught],
            site=test.without_target() if self.plugin.fits_to_site else None,
        )
        y = np.where(np.arange(len(test)) < _OUTCOMES, test.y, np.nan)
        site = Site(test.without_target(), prediction[last], y if needs == "outcomes" else None)
        return RemedyInputs(training, site, test)

    def run(self, inputs: RemedyInputs, context: JobContext) -> Floats | None:
        return _mended(self._fitted(inputs.training, context), inputs.site)

    def verify(self, inputs: RemedyInputs, outputs: Floats | None) -> None:
        if outputs is not None:
            check_outputs({"prediction": outputs}, inputs.test)

    def own_model(self) -> None:
        """A user's own probabilities, plain scores and classes, at a site with no outcomes."""
        binary = "binary" in self.plugin.needs.tasks
        inputs = self.inputs(
            "binary" if binary else self.plugin.needs.tasks[0], False, self.new_folder()
        )
        readings = {"score": lambda p: 40 * p - 3, "label": lambda p: 1.0 * (p > 0.5)}
        for scale, read in ({"mean": np.asarray} | (readings if binary else {})).items():
            changes: dict[str, Any] = {"model": "own", "supplied": True, "scale": scale}
            own = replace(inputs.training, prediction=read(inputs.training.prediction), **changes)
            site = Site(inputs.site.rows, read(inputs.site.prediction))
            self.verify(inputs, _mended(self._fitted(own, self.context()), site))

    def row_order(self) -> None:
        inputs: RemedyInputs = self.first.inputs
        order = np.random.default_rng(0).permutation(len(inputs.test))
        shuffled = _part(inputs.site, order)
        found = _mended(self._fitted(inputs.training, self.context()), shuffled)
        assert found is None or _agree(found, self.first.outputs[order]), (
            "Shuffling a site's rows must shuffle the outputs in the same way."
        )

    def adapting_together(self) -> None:
        """To the whole site and to each half of it, one of which has no outcome."""
        inputs: RemedyInputs = self.first.inputs
        fitted = self._fitted(inputs.training, self.context())
        if fitted is None or type(fitted).adapt_each is FittedRemedy.adapt_each:
            return
        every = np.arange(len(inputs.test))
        sites = [fitted.reads(_part(inputs.site, at)) for at in (every, *np.array_split(every, 2))]
        together = fitted.adapt_each(sites)
        assert len(together) == len(sites), "adapt_each must return a remedy for each site."
        for site, own in zip(sites, together, strict=True):
            found, alone = (
                each.predict(site.rows, site.prediction) for each in (own, fitted.adapt(site))
            )
            assert _agree(found, alone), "adapt_each gives other predictions than adapt does."

    def saving(self) -> None:
        inputs: RemedyInputs = self.awkward.inputs
        if (fitted := self._fitted(inputs.training, self.context())) is None:
            return
        state = fitted.state()
        saved = ModelState(json.loads(json.dumps(state.description)), dict(state.tensors))
        restored = self.instance().restore(saved, self.context())
        assert _agree(_mended(restored, inputs.site), _mended(fitted, inputs.site)), (
            "What is restored gives other predictions than what was saved."
        )

    def _fitted(self, training: Training, context: JobContext) -> FittedRemedy | None:
        remedy = self.instance()
        return None if remedy.obstacle(training, context) else remedy.fit(training, context)


def _part(site: Site, rows: Ints) -> Site:
    assert site.prediction is not None
    y = None if site.y is None else site.y[rows]
    return Site(site.rows.take(rows), site.prediction[rows], y)


def _mended(fitted: FittedRemedy | None, site: Site) -> Floats | None:
    if fitted is None:
        return None
    given = fitted.reads(site)
    return np.asarray(fitted.adapt(given).predict(given.rows, given.prediction))


def _agree(one: Floats | None, other: Floats | None) -> bool:
    return first_difference(snapshot(one), snapshot(other)) is None
