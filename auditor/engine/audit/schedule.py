"""Runs each distinct fit once, and each check as soon as the fits that it needs are done."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from auditor.api import Finding, Fit, FitRequest, Method, Outcome, Predictions, Section
from auditor.engine.audit.idle_device import IdleDeviceJob
from auditor.engine.audit.jobs import CheckJob, FitJob, Prepared, RequestJob
from auditor.engine.audit.plan import PlannedCheck, method_chain
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.jobs import Failure
from auditor.engine.running.runner import Runner
from auditor.engine.study import Study

_DATA = "data"
"""The section that also holds the faults found in reading, even if its check is not run."""
_SET_ASIDE = "This check was not run. Your model's predictions cannot be used as they are."


class Schedule:
    """After `run`, `sections` and `predictions` hold the results."""

    def __init__(
        self, study: Study, registry: Registry, runner: Runner, store: Path, prepared: Prepared
    ) -> None:
        self._study, self._registry, self._runner = study, registry, runner
        self._store, self._splits = store, prepared.splits
        self._supplied = prepared.binding.data.supplied
        self._has_own_model = prepared.outline.supplied
        self._gate = prepared.gate
        self._faults = (*prepared.models.findings, *prepared.binding.findings)
        self._checks: list[PlannedCheck] = []
        self._sections: dict[str, Section] = {}
        self._blocked: dict[PlannedCheck, tuple[FitRequest, ...]] = {}
        self._fits: dict[FitRequest, dict[int, Fit | Failure]] = {}
        self.sections: list[Section] = []
        self.predictions = {each.request: each for each in prepared.models.predictions}

    def plan(self, checks: list[PlannedCheck], methods: tuple[str, ...], fit_all: bool) -> int:
        """The number of fits. With `fit_all`, every method is fitted even if no check asks."""
        self._checks = checks
        if self._faults:
            self._publish(Section(check=_DATA, title="Data"))
        self._ask_for_fits(checks, methods)
        wanted = [FitRequest(method) for method in methods if fit_all]
        wanted += [request for requests in self._blocked.values() for request in requests]
        self._fits = {request: {} for request in wanted if request not in self.predictions}
        self._runner.fits = len(self._fits) * len(self._splits.splits)
        return self._runner.fits

    def run(self) -> None:
        if self._study.device in ("cuda", "mps") and not self._uses_torch():
            self._runner.run_one(IdleDeviceJob(study=self._study, store=self._store))
        total = len(self._blocked) + len(self._fits) * len(self._splits.splits)
        self._release_checks()
        for request in self._fits:
            self._queue_fits(request)
        self._runner.run(total)
        self.sections = [*self._runner.sections, *self._failed_methods()]
        order = [*map(FitRequest, self._supplied), *self._fits]
        self.predictions = {r: self.predictions[r] for r in order if r in self.predictions}

    def _ask_for_fits(self, checks: list[PlannedCheck], methods: tuple[str, ...]) -> None:
        answers: dict[PlannedCheck, Any] = {}
        for check in checks:
            if check.unmet:
                self._close(check, "not_applicable", f"This check was not run. {check.unmet}")
                continue
            job = RequestJob(
                study=self._study,
                label="Planning",
                uses_torch=check.uses_torch,
                store=self._store,
                check=check.plugin.id,
                methods=self._supplied + methods,
            )
            self._runner.add(job, partial(answers.__setitem__, check))
        self._runner.run()
        for check in filter(answers.__contains__, checks):
            if isinstance(answers[check], Failure):
                self._check_done(check, answers[check])
                continue
            trains = bool(self._splits.splits and (methods or not self._has_own_model))
            possible = tuple(
                request
                for request in answers[check]
                if request in self.predictions or (trains and request.method not in self._supplied)
            )
            if possible or not answers[check]:
                self._blocked[check] = possible
            elif self._has_own_model and not self._supplied:
                self._close(check, "not_applicable", _SET_ASIDE)
            elif self._splits.splits:
                reason = "This check was not run. It needs a method to train (--method)."
                self._close(check, "not_applicable", reason)
            else:
                self._close(check, "not_applicable", " ".join(self._splits.notes))

    def _uses_torch(self) -> bool:
        methods = (method for request in self._fits for method in self._chain(request))
        return any(c.uses_torch for c in self._blocked) or any(m.uses_torch for m in methods)

    def _chain(self, request: FitRequest) -> list[Method]:
        return method_chain(request.method, self._study, self._registry)

    def _queue_fits(self, request: FitRequest) -> None:
        chain = self._chain(request)
        for split in range(len(self._splits.splits)):
            job = FitJob(
                study=self._study,
                label=f"Fitting {request.method}",
                uses_torch=any(method.uses_torch for method in chain),
                store=self._store,
                request=request,
                split=split,
            )
            self._runner.add(job, partial(self._fit_done, request, split))

    def _fit_done(self, request: FitRequest, split: int, value: Fit | Failure) -> None:
        fits = self._fits[request]
        if isinstance(value, Fit):
            # Every method's fit then shares one copy of the rows' positions.
            value = replace(value, split=self._splits.splits[split])
        fits[split] = value
        good = tuple(fit for _, fit in sorted(fits.items()) if isinstance(fit, Fit))
        if len(good) == len(self._splits.splits):
            self.predictions[request] = Predictions(request, good)
        self._release_checks()

    def _release_checks(self) -> None:
        for check, requests in list(self._blocked.items()):
            begun = (self._fits[request] for request in requests if request in self._fits)
            if any(len(fits) < len(self._splits.splits) for fits in begun):
                continue
            del self._blocked[check]
            predictions = {r: self.predictions[r] for r in requests if r in self.predictions}
            if requests and not predictions:
                self._check_done(check, Failure("Every method that it needs failed."))
                continue
            job = CheckJob(
                study=self._study,
                label=f"Checking {check.plugin.id}",
                uses_torch=check.uses_torch,
                store=self._store,
                check=check.plugin.id,
                alpha=check.alpha,
                predictions=predictions,
                gate=self._gate,
            )
            self._runner.add(job, partial(self._check_done, check))

    def _check_done(self, check: PlannedCheck, value: Section | Failure) -> None:
        if isinstance(value, Failure):
            cause = self._gate.note(value.cause)
            self._close(check, "failed", f"This check failed, so it shows nothing. {cause}")
        else:
            self._publish(value)

    def _close(self, check: PlannedCheck, outcome: Outcome, message: str) -> None:
        id = check.plugin.id
        finding = Finding(code=id, outcome=outcome, message=message)
        self._publish(Section(check=id, title=check.plugin.title, findings=(finding,)))

    def _publish(self, section: Section) -> None:
        if section.check == _DATA and self._faults:
            section = _led_by(self._faults, section)
        self._sections[section.check] = section
        ids = dict.fromkeys([_DATA, *(check.plugin.id for check in self._checks)])
        self._runner.sections = tuple(self._sections[id] for id in ids if id in self._sections)

    def _failed_methods(self) -> list[Section]:
        causes = {
            request.method: self._gate.note(fit.cause)
            for request, fits in self._fits.items()
            for _, fit in sorted(fits.items(), reverse=True)
            if isinstance(fit, Failure)
        }
        sections = []
        for id, cause in causes.items():
            message = f'The method "{id}" failed, so it is left out of every check. {cause}'
            finding = Finding(code="method-failed", outcome="failed", message=message, method=id)
            title = self._registry.get(Method, id).title
            sections.append(Section(check=id, title=title, findings=(finding,)))
        return sections


def _led_by(faults: tuple[Finding, ...], section: Section) -> Section:
    """With these findings first, and nothing left that would reassure against them."""
    codes = {fault.code for fault in faults}
    rest = [each for each in section.findings if each.outcome != "clear" or each.code not in codes]
    sentences = []
    if any(fault.outcome == "concern" for fault in faults):
        sentences.append("A fault was found in reading the data, and it bears on the whole report.")
    if any(each.outcome == "concern" for each in rest):
        sentences.append(section.summary)
    summary = " ".join(sentences) or "Not all of the data could be audited."
    return section.model_copy(update={"findings": (*faults, *rest), "summary": summary})
