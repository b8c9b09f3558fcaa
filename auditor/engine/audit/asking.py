"""Runs the analyses that checks share, and asks each check for its fits once those are done."""

from collections.abc import Callable
from functools import partial
from typing import Any

from auditor.api import FitRequest
from auditor.engine.audit.jobs import AnalysisJob, RequestJob
from auditor.engine.audit.plan import PlannedCheck
from auditor.engine.running.jobs import Failure
from auditor.engine.running.runner import Runner

Answer = tuple[FitRequest, ...] | Failure


class Asking:
    """`fields` gives what every job of a check has, and `answered` is told each check's answer.

    Its jobs go ahead of any others, since the fits wait for them all.
    """

    def __init__(
        self,
        runner: Runner,
        methods: tuple[str, ...],
        fields: Callable[[PlannedCheck], dict[str, Any]],
        answered: Callable[[PlannedCheck, Answer], None],
    ) -> None:
        self._runner, self._methods = runner, methods
        self._fields, self._answered = fields, answered
        self._analyses: dict[str, Any] = {}
        self._awaited: set[str] = set()
        self._unasked: list[PlannedCheck] = []

    def start(self, analyses: list[PlannedCheck], checks: list[PlannedCheck]) -> None:
        self._awaited, self._unasked = {each.plugin.id for each in analyses}, list(checks)
        for check in analyses:
            job = AnalysisJob(label=f"Analysing {check.plugin.id}", **self._fields(check))
            self._runner.add(job, partial(self._analysed, check.plugin.id), urgent=True)
        self._ask()

    def analyses_for(self, check: PlannedCheck) -> dict[str, Any]:
        made = {id: self._analyses[id] for id in _needed(check) if id in self._analyses}
        return {id: each for id, each in made.items() if not isinstance(each, Failure)}

    def _analysed(self, id: str, value: Any) -> None:
        self._analyses[id] = value
        self._awaited.remove(id)
        self._ask()

    def _ask(self) -> None:
        for check in [each for each in self._unasked if self._awaited.isdisjoint(_needed(each))]:
            self._unasked.remove(check)
            failed = [id for id in check.plugin.uses if isinstance(self._analyses.get(id), Failure)]
            if failed:
                cause = self._analyses[failed[0]].cause
                self._answered(check, Failure(f'It needs the analysis of "{failed[0]}". {cause}'))
            else:
                job = RequestJob(label="Planning", methods=self._methods, **self._fields(check))
                self._runner.add(job, partial(self._answered, check), urgent=True)


def _needed(check: PlannedCheck) -> tuple[str, ...]:
    return (check.plugin.id, *check.plugin.uses)
