"""Works out, while the user tags, what they will want to see: histograms, faults and fits.

It has a worker of its own, which is ended when an audit starts, so Run never waits for it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

from PySide6.QtCore import QObject, QTimer, Signal

from auditor.api import Check, Finding, Option, Preset
from auditor.engine.audit.profiles import Profiles, profiles
from auditor.engine.audit.run import count_work, run_audit
from auditor.engine.running.workers import Workers
from auditor.gui.session import Session
from auditor.gui.state.places import Place
from auditor.gui.tasks import Task, Tasks

_QUIET_MILLISECONDS = 400


@dataclass(frozen=True)
class Answer:
    """`key` is all that it depends on. It has a `value`, or else a `problem`."""

    key: object
    value: Any = None
    problem: str | None = None
    option: Option | None = None


@dataclass(frozen=True)
class _Question:
    key: object
    work: Callable[[Task], object]


class Lookahead(QObject):
    changed = Signal()

    def __init__(self, session: Session, workers: Workers) -> None:
        super().__init__(session)
        self._session, self._workers = session, workers
        self.tasks = Tasks(self)
        self._answers: dict[str, Answer] = {}
        self._questions: dict[str, _Question] = {}
        self._place: Place = "start"
        self._profiles_wanted = self._was_auditing = False
        self._timer = QTimer(self, interval=_QUIET_MILLISECONDS, singleShot=True)
        self._timer.timeout.connect(self._ask)
        self.tasks.changed.connect(self._ask_when_quiet)
        session.changed.connect(self._follow)

    @property
    def busy(self) -> bool:
        return bool(self.tasks.pending) or self._next() is not None

    @property
    def profiles(self) -> Profiles | None:
        answer = self.answer("profiles")
        return answer.value if answer else None

    def applies(self, name: str) -> bool:
        return name in self._questions

    def answer(self, name: str) -> Answer | None:
        """To "profiles", "faults" or a preset's name, if it holds for the study as it now is."""
        answer, question = self._answers.get(name), self._questions.get(name)
        return answer if answer and question and answer.key == question.key else None

    def attend(self, place: Place) -> None:
        """Only what is on show is worked out."""
        self._place = place
        self._timer.start()

    def want_profiles(self, wanted: bool) -> None:
        self._profiles_wanted = wanted
        self._ask()

    def close(self) -> None:
        self._place, self._profiles_wanted = "start", False
        self.tasks.close()
        self._workers.stop()

    def _follow(self) -> None:
        session = self._session
        self._questions = self._pose()
        if session.is_auditing and not self._was_auditing:
            self.tasks.cancel()
        self._was_auditing = session.is_auditing
        self._timer.start()
        self.changed.emit()

    def _pose(self) -> dict[str, _Question]:
        session, workers = self._session, self._workers
        document, study, registry = session.document, session.study, session.registry
        tagging, roles = document.tagging, study.roles
        if session.is_reading or "data" in document.problems or not tagging or tagging.absent:
            return {}
        # Each reading makes a new preview, so its number also tells when a file was read again.
        read = session.readings
        key = read, roles.environment, roles.bins, roles.target, roles.task, roles.positive
        questions = {"profiles": _Question(key, lambda t: profiles(study, workers, t.cancel))}
        if roles.target is None:
            return questions

        checks = tuple(check.id for check in registry.all(Check) if check.while_tagging)
        bare = {"checks": checks, "methods": (), "models": (), "device": "cpu"}
        early = study.model_copy(update=bare)

        def faults(task: Task) -> list[Finding]:
            return run_audit(early, registry, workers, cancel=task.cancel).report.findings

        def fits(preset: Preset, task: Task) -> int:
            revised = study.model_copy(update={"preset": preset})
            return count_work(revised, registry, workers, task.cancel).fits

        # Preparing a cohort resamples every scan, which is too much to do after each tag.
        if checks and not study.data.has_images:
            key_of_faults = read, roles, study.settings, study.seed
            questions["faults"] = _Question(key_of_faults, faults)
        for preset in get_args(Preset):
            revised = study.model_copy(update={"preset": preset})
            questions[preset] = _Question((read, revised), partial(fits, preset))
        return questions

    def _next(self) -> str | None:
        wanted: dict[Place, list[str]] = {
            "roles": ["profiles", "faults"],
            "plugins": [self._session.study.preset, *get_args(Preset)],
        }
        names = ["profiles"] * self._profiles_wanted
        names += [] if self._session.is_auditing else wanted.get(self._place, [])
        return next((name for name in names if self.applies(name) and not self.answer(name)), None)

    def _ask_when_quiet(self) -> None:
        if not self._timer.isActive():
            self._ask()

    def _ask(self) -> None:
        if self.tasks.pending or (name := self._next()) is None:
            return
        question = self._questions[name]

        def keep(value: object = None, problem: str | None = None) -> None:
            self._answers[name] = Answer(question.key, value, problem, task.option)
            self.changed.emit()

        task = Task("Looking ahead", question.work, keep, partial(keep, None))
        self.tasks.start(task)
