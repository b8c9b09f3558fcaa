"""Runs each check as soon as it has its analyses, its fits and the findings that it follows."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from auditor.api import (
    Finding,
    FitRequest,
    Method,
    Outcome,
    Predictions,
    Remedy,
    Section,
    Step,
)
from auditor.engine.audit import plan
from auditor.engine.audit.asking import Answer, Asking
from auditor.engine.audit.faults import DATA_SECTION, led_by
from auditor.engine.audit.fit_queue import FitQueue
from auditor.engine.audit.jobs import (
    CheckJob,
    IdleDeviceJob,
    Prepared,
    StepJob,
    StepsJob,
)
from auditor.engine.audit.mended_models import MendJob, mending_check, not_mended
from auditor.engine.audit.plan import PlannedCheck
from auditor.engine.audit.sent_predictions import PredictionSender
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.jobs import Failure
from auditor.engine.running.runner import Runner
from auditor.engine.study import Study

_SET_ASIDE = "This check was not run. Your model's predictions cannot be used as they are."
_USUAL_STEPS = 4
"""For the progress display, before a check has said how many it takes."""


class Schedule:
    """Chooses the `methods` and `checks` for the data. After `run`, `predictions` has the fits."""

    def __init__(
        self, study: Study, registry: Registry, runner: Runner, store: Path, prepared: Prepared
    ) -> None:
        self._study, self._registry, self._runner = study, registry, runner
        self._store, self._splits = store, prepared.splits
        self._supplied = prepared.binding.data.supplied
        self._outline = prepared.outline
        self._gate = prepared.gate
        self._faults = (*prepared.models.findings, *prepared.binding.findings)
        self._sections: dict[str, Section] = {}
        self._finished: set[str] = set()
        self._workings: dict[str, Any] = {}
        self._running = self._fit_all = False
        self._requests: dict[PlannedCheck, tuple[FitRequest, ...]] = {}
        self._blocked: dict[PlannedCheck, tuple[FitRequest, ...]] = {}
        self._to_mend: list[str] = []
        """The models that await the study's remedy."""
        self._mending = False
        self.mended: dict[str, Predictions] = {}
        """By the model that each mends."""
        self.given_mended: set[str] = set()
        """The ids of the checks that were given those."""
        self.prepared = prepared
        self.methods = plan.choose_methods(study, prepared.outline, registry)
        self.checks = plan.choose_checks(study, prepared.outline, registry)
        self.predictions = {each.request: each for each in prepared.models.predictions}
        self._send = PredictionSender(runner.folder if runner.workers.are_local else None)
        self._fits = FitQueue(
            study, registry, runner, store, prepared, self.predictions, self._release_checks
        )
        self._unanswered = [check for check in self.checks if not check.unmet]
        models = self._supplied + self.methods
        self._asking = Asking(runner, models, self._job_fields, self._answered)

    def count_fits(self) -> int:
        """It fits nothing, and runs no check."""
        self._work()
        return self._runner.fits or 0

    def run(self, fit_all: bool = False) -> tuple[Section, ...]:
        """With `fit_all`, every method is fitted even if no check asks."""
        self._running, self._fit_all = True, fit_all
        self._work()
        order = [*map(FitRequest, self._supplied), *self._fits.asked]
        self.predictions = {r: self.predictions[r] for r in order if r in self.predictions}
        self.predictions |= {each.request: each for each in self.mended.values()}
        skipped = plan.skipped_methods(self._study, self._outline, self._registry)
        unrun = [
            self._about_method(
                id, "method-skipped", "not_applicable", f"This method was not run. {why}"
            )
            for id, why in skipped.items()
        ]
        return (*self._runner.sections, *self._failed_methods(), *unrun)

    def _work(self) -> None:
        if self._faults:
            self._publish(Section(check=DATA_SECTION, title="Data"))
        for check in self.checks:
            if check.unmet:
                self._close(check, "not_applicable", f"This check was not run. {check.unmet}")
        analyses = plan.choose_analyses(self.checks, self._outline, self._registry)
        if self._unanswered:
            self._asking.start(analyses, self._unanswered)
        else:
            self._plan_fits()
        self._runner.run()

    def _job_fields(self, check: PlannedCheck) -> dict[str, Any]:
        return {
            "study": self._study,
            "uses_torch": check.uses_torch or self._fits.transforms_use_torch(),
            "store": self._store,
            "check": check.plugin.id,
            "gate": self._gate,
            "alpha": check.alpha,
            "analyses": self._asking.analyses_for(check),
        }

    def _answered(self, check: PlannedCheck, answer: Answer) -> None:
        trains = bool(self._splits.splits and (self.methods or not self._outline.supplied))
        if isinstance(answer, Failure):
            self._check_done(check, answer)
        elif not answer or (
            answer := tuple(
                request
                for request in answer
                if request in self.predictions or (trains and request.method not in self._supplied)
            )
        ):
            self._requests[check] = self._blocked[check] = answer
        elif self._outline.supplied and not self._supplied:
            self._close(check, "not_applicable", _SET_ASIDE)
        elif self._splits.splits:
            reason = "This check was not run. It needs a method to train (--method)."
            self._close(check, "not_applicable", reason)
        else:
            self._close(check, "not_applicable", " ".join(self._splits.notes))
        self._unanswered.remove(check)
        if self._unanswered:
            self._release_checks()
        else:
            self._plan_fits()

    def _plan_fits(self) -> None:
        """Once every check has asked, since their requests may share a fit."""
        wanted = [FitRequest(method) for method in self.methods if self._fit_all]
        wanted += [request for check in self.checks for request in self._requests.get(check, ())]
        self._fits.plan(wanted)
        if mending_check(self._study, self._registry):
            models = self._supplied or [id for id in self.methods if id != self._study.remedy]
            self._to_mend = [id for id in models if self._fit_all or FitRequest(id) in wanted]
        self._runner.fits = len(self._fits.distinct) * len(self._splits.splits)
        if not self._running:
            return
        if self._study.device in ("cuda", "mps") and not self._uses_torch():
            self._runner.add_essential(IdleDeviceJob(study=self._study, store=self._store))
        steps = _USUAL_STEPS * sum(check.plugin.follows_findings for check in self._blocked)
        self._runner.expect(len(self._blocked) + steps + self._runner.fits + len(self._to_mend))
        self._release_checks()
        self._fits.start()

    def _uses_torch(self) -> bool:
        checks, fits = self._requests, self._fits
        return any(each.uses_torch for each in checks) or any(map(fits.uses_torch, fits.distinct))

    def _queue_mending(self) -> None:
        """It waits for every plain fit, since a remedy may amount to one of them."""
        plain = [request for request in self._fits.asked if request.is_plain]
        check = mending_check(self._study, self._registry)
        if self._mending or not (check and self._to_mend) or self._fits.awaits(plain):
            return
        self._mending = True
        self._to_mend = [id for id in self._to_mend if FitRequest(id) in self.predictions]
        remedy = self._registry.get(Remedy, str(self._study.remedy))
        fields = self._job_fields(PlannedCheck(check, uses_torch=remedy.uses_torch))
        models = {r: each for r, each in self.predictions.items() if r.is_plain}
        fields["predictions"] = self._send(models)
        for id in self._to_mend:
            torch = id not in self._supplied and self._fits.uses_torch(FitRequest(id))
            own: dict[str, Any] = fields | {"uses_torch": torch or fields["uses_torch"]}
            job = MendJob(label=f"Applying {remedy.id}", model=id, **own)
            self._runner.add(job, partial(self._mend_done, id))

    def _mend_done(self, model: str, value: Predictions | Failure | None) -> None:
        if isinstance(value, Failure):
            cause = self._gate.note(value.cause)
            self._runner.notes.append(not_mended(model, self._study.remedy, f"It failed. {cause}"))
        elif value:
            self.mended[model] = value
        self._to_mend.remove(model)
        self._release_checks()

    def _release_checks(self) -> None:
        if not self._running:
            return
        self._queue_mending()
        for check, requests in list(self._blocked.items()):
            earlier = set(self._comes_after(check))
            if check not in self._blocked or not earlier <= self._finished:
                continue
            if requests and self._unanswered:
                continue
            # A check that acts on the findings does so for the models as they are.
            plain = [r.method for r in requests if r.is_plain and not check.plugin.mends]
            if self._fits.awaits(requests) or set(plain) & set(self._to_mend):
                continue
            del self._blocked[check]
            predictions = {r: self.predictions[r] for r in requests if r in self.predictions}
            if requests and not predictions:
                self._check_done(check, Failure("Every method that it needs failed."))
                continue
            if mended := [self.mended[id] for id in plain if id in self.mended]:
                predictions |= {each.request: each for each in mended}
                self.given_mended.add(check.plugin.id)
            fields: dict[str, Any] = self._job_fields(check) | {
                "predictions": self._send(predictions)
            }
            left = sorted(earlier.intersection(check.plugin.builds_on, self._workings))
            fields["workings"] = tuple((id, self._workings[id]) for id in left)
            if check.plugin.follows_findings:
                first = {c.plugin.id for c in self.checks if not c.plugin.follows_findings}
                sections = tuple(s for s in self._runner.sections if s.check in first)
                job = StepsJob(label="Planning", sections=sections, **fields)
                self._runner.add(job, partial(self._queue_steps, check, fields, sections))
            else:
                self._queue_check(check, fields)

    def _comes_after(self, check: PlannedCheck) -> list[str]:
        """The checks that it waits for. None of them can be waiting for it."""
        own = check.plugin
        return [
            each.id
            for each in (planned.plugin for planned in self.checks)
            if not each.follows_findings
            and (own.follows_findings or (each.id in own.builds_on and each.order < own.order))
        ]

    def _queue_steps(
        self,
        check: PlannedCheck,
        fields: dict[str, Any],
        sections: tuple[Section, ...],
        steps: tuple[Step, ...] | Failure,
    ) -> None:
        if isinstance(steps, Failure):
            self._check_done(check, steps)
            return
        results: dict[Step, Any] = {}

        def finish_if_complete() -> None:
            if len(results) == len(steps):
                ordered = {step: results[step] for step in steps}
                self._queue_check(check, fields | {"sections": sections, "steps": ordered})

        def step_done(step: Step, value: Any) -> None:
            failed = isinstance(value, Failure)
            results[step] = RuntimeError(self._gate.note(value.cause)) if failed else value
            finish_if_complete()

        # The long ones first, so that none runs on alone: those that train, and those listed late.
        for step in sorted(steps, key=lambda each: each.trains is not None)[::-1]:
            torch = step.uses_torch or fields["uses_torch"]
            torch = torch or bool(step.trains and self._fits.uses_torch(FitRequest(step.trains)))
            job = replace(StepJob(label=step.label, step=step, **fields), uses_torch=torch)
            self._runner.add(job, partial(step_done, step))
        finish_if_complete()

    def _queue_check(self, check: PlannedCheck, fields: dict[str, Any]) -> None:
        threads = check.plugin.least_threads
        job = CheckJob(label=f"Checking {check.plugin.id}", threads=threads, **fields)
        self._runner.add(job, partial(self._check_done, check))

    def _check_done(self, check: PlannedCheck, value: Section | Failure) -> None:
        if isinstance(value, Failure):
            cause = self._gate.note(value.cause)
            self._close(check, "failed", f"This check failed, so it shows nothing. {cause}")
        else:
            self._finished.add(check.plugin.id)
            if value.workings is not None:
                self._workings[check.plugin.id] = value.workings
            self._publish(value.model_copy(update={"workings": None}))
        self._release_checks()

    def _close(self, check: PlannedCheck, outcome: Outcome, message: str) -> None:
        id = check.plugin.id
        self._finished.add(id)
        finding = Finding(code=id, outcome=outcome, message=message)
        self._publish(Section(check=id, title=check.plugin.title, findings=(finding,)))

    def _publish(self, section: Section) -> None:
        if section.check == DATA_SECTION and self._faults:
            section = led_by(self._faults, section)
        for model, mended in self.mended.items():
            if section.leader == mended.request.method:
                section = section.model_copy(update={"leader": model})
        self._sections[section.check] = section
        ids = dict.fromkeys([DATA_SECTION, *(check.plugin.id for check in self.checks)])
        self._runner.sections = tuple(self._sections[id] for id in ids if id in self._sections)

    def _failed_methods(self) -> list[Section]:
        sections = []
        for id, failure in self._fits.failures().items():
            cause = self._gate.note(failure.cause)
            message = f'The method "{id}" failed, so it is left out of every check. {cause}'
            if FitRequest(id) in self.predictions:
                message = f'A check asked for a variant of the method "{id}", which failed. {cause}'
            sections.append(self._about_method(id, "method-failed", "failed", message))
        return sections

    def _about_method(self, id: str, code: str, outcome: Outcome, message: str) -> Section:
        finding = Finding(code=code, outcome=outcome, message=message, method=id)
        title = self._registry.get(Method, id).title
        return Section(check=id, title=title, findings=(finding,), is_check=False)
