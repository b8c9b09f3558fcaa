"""Connects the open document to the engine, and tells the views when either has moved on."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from auditor.api import Option, Roles, Section, format_names
from auditor.engine.audit.preview import Preview, PreviewJob
from auditor.engine.audit.result import Audit
from auditor.engine.audit.run import run_audit
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.runner import Progress, run_job
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study
from auditor.gui.operations import Operation, OperationQueue
from auditor.gui.state.choices import with_models
from auditor.gui.state.document import AuditResult, Document
from auditor.gui.state.goals import GoalName
from auditor.gui.state.notes import Note, Position
from auditor.gui.state.places import Place
from auditor.gui.state.study_files import (
    Fingerprints,
    changed,
    file_fingerprints,
    fingerprints,
    has_changed,
)
from auditor.gui.state.wording import in_window_terms, reworded_preview

log = logging.getLogger("auditor")
# A file system's own notifications do not come from network drives, so the files are polled.
_POLL_MILLISECONDS = 2000
_READ_AGAIN = "so the data is read again."
_NO_AUDIT = "No audit was made: check the roles, then run it again."


class Session(QObject):
    changed = Signal()
    arrived = Signal()
    """More of `sections_so_far` are finished."""
    attention = Signal(str)
    """Names the `Place` that the user should look at."""
    noted = Signal()
    """A note has changed. It comes with every keystroke, so no page is redrawn for it."""
    files_changed = Signal(str)
    """What to tell the user about files that changed on disk, or nothing once that is past."""
    columns_added = Signal(str)
    """A further sentence, once such a file has been read."""

    def __init__(self, registry: Registry, workers: Workers, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.registry, self.workers = registry, workers
        self.document = Document(registry)
        self.reword = partial(in_window_terms, registry=registry)
        self.queue = OperationQueue(self, self.reword)
        """Whatever uses the workers."""
        self.file_queue = OperationQueue(self, self.reword)
        """Small reads, which need not wait for an audit."""
        self.readings = 0
        """How many times data has been read."""
        self._reading: tuple[Any, ...] | None = None
        self._read: Operation | None = None
        self._audit: Operation | None = None
        self._run_once_read = False
        self._news = ""
        self._acted: tuple[str, Study] | None = None
        poll = QTimer(self, interval=_POLL_MILLISECONDS)
        poll.timeout.connect(self._poll)
        poll.start()

    @property
    def study(self) -> Study:
        return self.document.study

    @property
    def is_reading(self) -> bool:
        return self._is_under_way(self._read)

    @property
    def reading_was_cancelled(self) -> bool:
        return self._read is not None and not self._read.wanted

    @property
    def is_auditing(self) -> bool:
        return self._run_once_read or self._is_under_way(self._audit)

    @property
    def sections_so_far(self) -> tuple[Section, ...]:
        running = self._audit if self._is_under_way(self._audit) else None
        return running.progress.sections if running and running.progress else ()

    def replace(self, document: Document) -> None:
        self.queue.cancel()
        self.document, self._reading, self._run_once_read = document, None, False
        self._news = ""
        self._follow()

    def edit(self, study: Study) -> None:
        if study != self.study:
            self.document.edit(study)
        self._follow()

    def act(self, label: str, study: Study) -> None:
        """An edit that a finding offered under this label."""
        self._acted = label, study
        self.edit(study)

    @property
    def last_action(self) -> str | None:
        """The label of the latest edit, if a finding offered it."""
        return self._acted[0] if self._acted and self._acted[1] is self.study else None

    def update(self, **fields: Any) -> None:
        self.edit(self.study.model_copy(update=fields))

    def update_source(self, **fields: Any) -> None:
        self.update(data=self.study.data.model_copy(update=fields))

    def update_roles(self, **fields: Any) -> None:
        self.tag(self.study.roles.model_copy(update=fields))

    def choose_models(self, paths: tuple[Path, ...]) -> None:
        self.edit(with_models(self.study, paths))

    def tag(self, roles: Roles) -> None:
        self.update(roles=roles)

    def retag(self, edit: Callable[..., Roles], *arguments: object) -> None:
        """Apply one of the edits of `Tagging`, if the data has been read."""
        if tagging := self.document.tagging:
            self.tag(edit(tagging, *arguments))

    def pursue(self, goal: GoalName) -> None:
        """Turn to this question, on the same study."""
        self.document.goal, self.document.guided = goal, True
        self.document.suggest()
        self._follow()

    def confirm(self, confounders: list[str]) -> None:
        """The user says that these come before both the inputs and the outcome."""
        self.document.confirmed.update(confounders)
        if not self.document.unconfirmed:
            self.document.suggested.pop("confounders", None)
        self.changed.emit()

    def undo(self) -> None:
        self.document.undo()
        self._follow()

    def redo(self) -> None:
        self.document.redo()
        self._follow()

    def read_again(self) -> None:
        self._reading = None
        self._follow()

    def annotate(self, result: AuditResult, position: Position, text: str) -> None:
        self.document.annotate(result, position, text)
        self.noted.emit()

    def settle_note(self, note: Note, position: Position | None) -> None:
        """Add a loose note to this finding of the latest audit, or else drop it."""
        latest = self.document.results[-1]
        present = position and latest.report.sections[position[0]].findings[position[1]].note
        self.document.notes.pop(note.key, None)
        if position:
            self.document.annotate(latest, position, f"{present or ''}\n{note.text}")
        self.changed.emit()

    def notice(self, now: Fingerprints) -> None:
        """If any of these files is not as it was, say so and read the data again."""
        if self._record(now):
            self.read_again()

    def run(self) -> None:
        if self._is_under_way(self._audit):
            return
        self._run_once_read = self.is_reading
        if not self._run_once_read:
            if obstacle := self.document.obstacle:
                place, message = obstacle
                mend = self.document.option(place) if place == "data" else None
                self.stop_at(place, message, mend)
                return
            self._start_audit()
        self.changed.emit()
        self.attention.emit("results")

    def stop_at(
        self, place: Place, message: str, option: Option | None, *, lead: bool = True
    ) -> None:
        """Show the problem on its page, and with `lead` take the user there."""
        log.warning("%s", message)
        self._run_once_read = False
        self.document.problems[place], self.document.options[place] = message, option
        self.changed.emit()
        if lead:
            # The question's own page shows these problems too.
            stays = self.document.guided and place in ("roles", "plugins")
            self.attention.emit("guide" if stays else place)

    def cancel(self) -> None:
        if self.is_reading:
            self.document.problems["data"] = "Reading was cancelled."
            self.document.options.pop("data", None)
        if self.is_auditing:
            self.document.problems["results"] = "The audit was cancelled."
        self._run_once_read = False
        self.queue.cancel()
        # An operation that was just ending, or had not begun, would leave the workers running.
        self.queue.start("Stopping", lambda _: self.workers.stop())
        self.changed.emit()

    def close(self) -> None:
        self.queue.close()
        self.workers.stop()
        self.file_queue.close()

    def _is_under_way(self, operation: Operation | None) -> bool:
        return operation is not None and operation.wanted and operation in self.queue.pending

    def _follow(self) -> None:
        """Read the data again if the study now describes it differently."""
        document = self.document
        if document.reading != self._reading:
            self._reading = document.reading
            document.problems.pop("data", None)
            if self._read:
                self._read.wanted = False
            if self.study.data.files:
                self._start_reading()
            else:
                document.preview, self._run_once_read = None, False
        self.changed.emit()

    def _poll(self) -> None:
        """Scans are many, so they are looked at only before they are used."""
        document, study = self.document, self.study
        if not study.data.files or self.queue.pending or self.file_queue.pending:
            return

        def done(now: Fingerprints) -> None:
            if document is self.document and not self.queue.pending:
                self.notice(now)

        def work(_: Operation) -> Fingerprints:
            return file_fingerprints(study, self.registry)

        self.file_queue.start("Looking for changed files", work, done)

    def _record(self, now: Fingerprints) -> list[Path]:
        paths = changed(self.document.fingerprints, now)
        self.document.fingerprints |= now
        if paths:
            self._tell(f"{has_changed(paths)}, {_READ_AGAIN}")
        return paths

    def _tell(self, news: str) -> None:
        self._news = news
        self.files_changed.emit(news)

    def _start_reading(self) -> None:
        study = self.study
        read: Fingerprints = {}

        def work(operation: Operation) -> Preview:
            # Taken first, so that a change during the reading is noticed afterwards.
            read.update(fingerprints(study, self.registry, None))
            summary: Preview = run_job(PreviewJob(study=study), self.workers, operation.cancel)
            if summary.matching and not study.data.images:
                read.update(fingerprints(study, self.registry, summary.matching) | read)
            return reworded_preview(summary, self.registry)

        def done(summary: Preview) -> None:
            self._record(read)
            is_first = self.document.preview is None
            added = self.document.show_columns(summary, read)
            self.readings += 1
            if is_first and self.document.goal and self.study.roles.target is None:
                # An audit must not start on suggestions that the user has not seen.
                self._run_once_read = False
                self.pursue(self.document.goal)
            elif self._run_once_read:
                self.run()
            else:
                self.changed.emit()
            if added:
                self.columns_added.emit(
                    f"New columns are ignored until you tag them: {format_names(added)}."
                )

        def failed(message: str) -> None:
            self._record(read)
            # A file that changed behind the user's back does not take them from their page.
            lead = self._run_once_read or not self._news
            self.stop_at("data", message, operation.option, lead=lead)

        operation = self._read = self.queue.start("Reading the data", work, done, failed)

    def _start_audit(self) -> None:
        document, study, stages = self.document, self.study, set[str]()
        seen = dict(document.fingerprints)
        matching = document.preview.matching if document.preview else None
        before: Fingerprints = {}
        after: Fingerprints = {}
        document.problems.clear()
        if self._news:
            self._tell("")

        def work(operation: Operation) -> Audit | None:
            def report(progress: Progress) -> None:
                stages.add(progress.text)
                earlier = operation.progress.sections if operation.progress else ()
                operation.report(progress)
                if len(progress.sections) != len(earlier):
                    self.arrived.emit()

            before.update(fingerprints(study, self.registry, matching))
            if changed(seen, before):
                return None
            audit = run_audit(
                study, self.registry, self.workers, progress=report, cancel=operation.cancel
            )
            after.update(fingerprints(study, self.registry, matching))
            return audit

        def done(audit: Audit | None) -> None:
            audited = {file.sha256 for file in audit.report.provenance.data} if audit else set()
            # A table that changed meanwhile may have done so before the audit read it.
            tables = set(changed(before, after)) & set(study.data.files)
            if audit and audited.issuperset(before[table] for table in tables):
                log.info("The audit finished.")
                document.fingerprints |= before
                document.add(AuditResult(audit.report, study, audit, fingerprints=before))
                self.notice(after)
                self.changed.emit()
            else:
                document.fingerprints |= before | after
                paths = changed(seen, before) or changed(before, after)
                self._tell(f"{has_changed(paths)}, {_READ_AGAIN} {_NO_AUDIT}")
                self.read_again()
                self.attention.emit("guide" if document.guided else "roles")

        def failed(message: str) -> None:
            # The first stage applies the roles to the data. Whatever stops a later one is a plugin.
            self.stop_at("plugins" if len(stages) > 1 else "roles", message, operation.option)

        log.info("The audit started.")
        operation = self._audit = self.queue.start("Starting the audit", work, done, failed)
