"""Each plugin's own cost on one study, in this process."""

import os
import tempfile
from collections import defaultdict
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

from auditor.api import FitRequest, InputError, Loader, Outline, Sample
from auditor.api.pipeline import fit_transforms, transformed
from auditor.engine.audit import plan
from auditor.engine.audit.jobs import PrepareJob, StepJob
from auditor.engine.audit.run import run_audit
from auditor.engine.data import loading
from auditor.engine.models.fitting import fit_split
from auditor.engine.models.user_models import gather, reader_for
from auditor.engine.plugins.registry import configure
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import Failure, JobResult
from auditor.engine.running.store import stored
from auditor.engine.study import revise
from benchmarks.audit.verdicts.running import InProcess
from benchmarks.plugins.costs import Cost, measure
from benchmarks.plugins.inputs import TABLES, write_network, write_study

# Networks and searches are cut short, in each plugin that has such a setting.
_BRIEF = {"steps": 20, "trials": 2}
# With few rows there would otherwise be no experts and no invariance penalty, and so other work.
_AT_BOTH_SIZES = {"fewest_units": 10}
_NEVER_CHANCE = patch("auditor.neural.invariance.InvarianceLoss.sees_only_chance", lambda *_: False)


def name_of(entry):
    return f"{entry.kind} {entry.plugin.id}"


class Bench:
    """Measures the `entries` of a registry. `unused` says why each that never ran did not."""

    def __init__(self, registry, entries, seed, most_seconds):
        self._registry, self._entries, self._seed = registry, entries, seed
        self._measure = partial(measure, most_seconds=most_seconds)
        self._has_networks = any(entry.plugin.uses_torch for entry in self._wanted("method"))
        self.unused = {name_of(entry): "No input calls for it." for entry in entries}

    def costs(self, shape):
        """By the name of the work."""
        with tempfile.TemporaryDirectory() as name, patch.dict(os.environ, AUDITOR_CACHE=name):
            folder = Path(name)
            study = self._with_settings(write_study(shape, folder, self._seed), folder)
            # A cache of scans that another step had filled would hide the loader's work.
            found = self._timed(self._loads(study))
            prepare = PrepareJob(study=study, store=folder / "store")
            prepare.work(self._context(study))
            data, splits = stored(prepare.store)
            with _NEVER_CHANCE if self._has_networks else nullcontext():
                found |= self._timed(self._fits(study, data, splits[0]))
            found |= self._audit(study)
        for work in found:
            self.unused.pop(work.split(",")[0], None)
        return found

    def _context(self, study):
        return JobContext(study, self._registry)

    def _wanted(self, *kinds):
        return [entry for entry in self._entries if entry.kind in kinds]

    def _with_settings(self, study, folder):
        given = _BRIEF | _AT_BOTH_SIZES | {"try_all": True, "features": ("x0", "x1")}
        if study.data.has_images:
            given |= {"weights_file": _write_resnet(folder), "size": 16, "slices": 1}
            given["network_file"] = write_network(folder / "scans.onnx")
        settings = defaultdict(dict)
        for entry in self._registry.entries:
            for name, field in entry.plugin.settings_model().model_fields.items():
                # "features" may also be a count, or the name of a layer.
                if name in given and (name != "features" or field.default == ()):
                    settings[entry.plugin.id][name] = given[name]
        return revise(study, {"settings": settings})

    def _timed(self, works):
        found = {}
        for name, work in works:
            try:
                found[name] = self._measure(work)[1]
            except InputError as error:
                if name in self.unused:
                    self.unused[name] = error.message
            except Exception as error:
                found[name] = Cost(fault=f"{type(error).__name__}: {error}")
        return found

    def _loads(self, study):
        wanted = {entry.plugin: name_of(entry) for entry in self._wanted("loader")}
        for file in TABLES[:1] if study.data.has_images else TABLES:
            own = revise(study, {"files": [study.data.files[0].with_name(file)]})
            if name := wanted.get(loading.loader_for(own.data, self._registry)):
                yield f"{name}, {file}", self._context(own).load_table

    def _fits(self, study, data, split):
        """The work of every kind of plugin that is called once, on one split."""
        outline, context = Outline.of(data), self._context(study)
        train, test = (
            replace(data, unlabelled=None).take(rows) for rows in (split.train, split.test)
        )
        train, test, known = train.known(), test.without_target(), data.known()
        sample = Sample(known.x, known.y, bool(known.classes), known.environment, known.unit)
        calls = {
            "method": lambda id: fit_split(data, FitRequest(id), split, context),
            "backbone": lambda id: context.backbone(id).fit(train, context).transform(test),
            "transform": lambda id: transformed(test, fit_transforms((id,), train, context)[0]),
            "estimator": lambda id: estimator(id).estimate(sample, context),
        }

        def estimator(id):
            return self._context(revise(study, {"estimator": id})).estimator()

        # Where models are supplied, the rows are like others that all of these have been given.
        for entry in self._wanted(*(["backbone"] if study.models else calls)):
            parts = [entry.plugin]
            if entry.kind == "method":
                parts = plan.method_chain(entry.plugin.id, study, self._registry)
            if not (unmet := next(filter(None, (p.needs.unmet(outline) for p in parts)), None)):
                yield name_of(entry), partial(calls[entry.kind], entry.plugin.id)
            elif name_of(entry) in self.unused:
                self.unused[name_of(entry)] = unmet
        readers = {e.plugin: e for e in self._wanted("loader") if not issubclass(e.plugin, Loader)}
        for path in study.models:
            if entry := readers.get(reader_for(path, self._registry)):
                own, bare = (
                    self._context(revise(study, {"models": [path]})),
                    replace(data, supplied=()),
                )
                yield name_of(entry), partial(gather, context.load_table(), bare, {}, own)

    def _audit(self, study):
        """Checks and remedies run in an audit, and exporters on its report."""
        checks = [entry.plugin.id for entry in self._wanted("check")]
        if self._wanted("remedy"):
            checks += [e.plugin.id for e in self._registry.entries if getattr(e.plugin, "mends", 0)]
        if not (checks or self._wanted("exporter")):
            return {}
        study = revise(study, {"checks": [] if self._wanted("exporter") else checks})
        study = revise(study, {"methods": ["linear"]})
        workers = _MeasuringWorkers(self._measure)
        report = run_audit(study, self._registry, workers, fresh=True).report
        wanted = set(map(name_of, self._entries))
        found = {
            name: cost
            for name, cost in workers.costs.items()
            if name in wanted or name.startswith("engine")
        }
        exporters = {name_of(e): configure(e.plugin, {}) for e in self._wanted("exporter")}
        return found | self._timed((n, partial(e.render, report)) for n, e in exporters.items())


class _MeasuringWorkers(InProcess):
    def __init__(self, measure):
        super().__init__()
        self._measure = measure
        self.costs = defaultdict(Cost)

    def submit_job(self, job):
        future, cost = self._measure(partial(super().submit_job, job))
        if future is None:
            future = Future()
            future.set_result(JobResult(Failure(cost.fault)))
        elif isinstance(value := future.result().value, Failure):
            cost = replace(cost, fault=value.cause)
        name = f"check {job.check}" if hasattr(job, "check") else f"engine: {job.label.lower()}"
        if isinstance(job, StepJob) and hasattr(job.step, "remedy"):
            name = f"remedy {job.step.remedy}"
        self.costs[name] = self.costs[name].then(cost)
        return future


def _write_resnet(folder):
    """Random weights, so that nothing is downloaded."""
    import safetensors.torch

    from tests.sample_resnets import PlainResNet

    safetensors.torch.save_model(PlainResNet(), str(folder / "resnet.safetensors"))
    return folder / "resnet.safetensors"
