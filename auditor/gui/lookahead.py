"""Works out, while the user tags, what they will want to see: histograms, faults and fits.

It has a worker of its own, which is ended when an audit starts, so Run never waits for it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

from PySide6.QtCore import QObject, QTimer, Signal

from auditor.api import Check, Option, Preset, Section
from auditor.engine.audit.profiles import ProfileJob, Profiles
from auditor.engine.audit.run import count_work, run_audit
from auditor.engine.running.runner import run_job
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study
from auditor.gui.operations import Operation, OperationQueue
from auditor.gui.session import Session
from auditor.gui.state.places import Place

_QUIET_MILLISECONDS = 400


@dataclass(frozen=True)
class Answer:
    """`key` is all that it depends on. It has a `value`, or else a `problem`."""

    key: object
    value: Any = None
    problem: str | None = None
    option: Option | None = None


@dataclass(frozen=True)
class _Query:
    key: object
    work: Callable[[Operation], object]


class Lookahead(QObject):
    changed = Signal()

    def __init__(self, session: Session, workers: Workers) -> None:
        super().__init__(session)
        self._session, self._workers = session, workers
        self.queue = OperationQueue(self, session.reword)
        self._answers: dict[str, Answer] = {}
        self._queries: dict[str, _Query] = {}
        self._place: Place = "start"
        self._profiles_wanted = self._was_auditing = False
        self._timer = QTimer(self, interval=_QUIET_MILLISECONDS, singleShot=True)
        self._timer.timeout.connect(self._ask)
        self.queue.changed.connect(self._ask_when_quiet)
        session.changed.connect(self._follow)

    @property
    def busy(self) -> bool:
        return bool(self.queue.pending) or self._next() is not None

    @property
    def profiles(self) -> Profiles | None:
        answer = self.answer("profiles")
        return answer.value if answer else None

    def applies(self, name: str) -> bool:
        return name in self._queries

    def answer(self, name: str) -> Answer | None:
        """To "profiles", "faults" or a preset's name, if it holds for the study as it now is."""
        answer, query = self._answers.get(name), self._queries.get(name)
        return answer if answer and query and answer.key == query.key else None

    def attend(self, place: Place) -> None:
        """Only what is on show is worked out."""
        self._place = place
        self._timer.start()

    def want_profiles(self, wanted: bool) -> None:
        self._profiles_wanted = wanted
        self._ask()

    def close(self) -> None:
        self._place, self._profiles_wanted = "start", False
        self.queue.close()
        self._workers.stop()

    def _follow(self) -> None:
        session = self._session
        self._queries = self._pose()
        if session.is_auditing and not self._was_auditing:
            self.queue.cancel()
        self._was_auditing = session.is_auditing
        self._timer.start()
        self.changed.emit()

    def _pose(self) -> dict[str, _Query]:
        session, workers = self._session, self._workers
        document, study, registry = session.document, session.study, session.registry
        tagging, roles = document.tagging, study.roles
        if session.is_reading or "data" in document.problems or not tagging or tagging.absent:
            return {}
        # Each reading makes a new preview, so its number also tells when a file was read again.
        read = session.readings
        outcome = roles.target, roles.task, roles.positive, roles.event, roles.horizon
        key = read, roles.environment, roles.bins, *outcome
        job = ProfileJob(study=study)
        queries = {"profiles": _Query(key, lambda t: run_job(job, workers, t.cancel))}
        if roles.target is None:
            return queries

        checks = tuple(check.id for check in registry.all(Check) if check.while_tagging)
        bare = {"checks": checks, "methods": (), "transforms": (), "models": (), "device": "cpu"}
        early = study.model_copy(update=bare)
        sites = tagging.column("environment")
        if study.models and sites and set(roles.holdout) >= set(sites.levels):
            # Without the user's model, holding out every environment would be refused.
            early = early.model_copy(update={"roles": roles.model_copy(update={"holdout": ()})})

        def faults(operation: Operation) -> tuple[Section, ...]:
            return run_audit(early, registry, workers, cancel=operation.cancel).report.sections

        def fits(revised: Study, operation: Operation) -> int:
            return count_work(revised, registry, workers, operation.cancel).fits

        # Preparing a cohort resamples every scan, which is too much to do after each tag.
        if checks and not study.data.has_images:
            queries["faults"] = _Query((read, roles, study.settings, study.seed), faults)
        for preset in get_args(Preset):
            revised = study.model_copy(update={"preset": preset})
            queries[preset] = _Query((read, revised), partial(fits, revised))
        return queries

    def _next(self) -> str | None:
        wanted: dict[Place, list[str]] = {
            "guide": ["profiles", "faults"],
            "roles": ["profiles", "faults"],
            "plugins": [self._session.study.preset, *get_args(Preset)],
        }
        names = ["profiles"] if self._profiles_wanted else []
        names += [] if self._session.is_auditing else wanted.get(self._place, [])
        return next((name for name in names if self.applies(name) and not self.answer(name)), None)

    def _ask_when_quiet(self) -> None:
        if not self._timer.isActive():
            self._ask()

    def _ask(self) -> None:
        if self.queue.pending or (name := self._next()) is None:
            return
        query = self._queries[name]

        def keep(value: object = None, problem: str | None = None) -> None:
            self._answers[name] = Answer(query.key, value, problem, operation.option)
            self.changed.emit()

        operation = self.queue.start("Looking ahead", query.work, keep, partial(keep, None))
