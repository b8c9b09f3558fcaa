"""Keeps the unsaved study and notes on disk, and offers them back after a crash."""

import contextlib
import logging
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, field_validator
from PySide6.QtCore import QLockFile, QObject

from auditor.api import InputError, Record, Report
from auditor.engine.files import write_atomically
from auditor.engine.plugins.registry import Registry
from auditor.engine.study import Study
from auditor.gui.operations import Operation
from auditor.gui.session import Session
from auditor.gui.state.document import AuditResult, Document
from auditor.gui.state.goals import GoalName
from auditor.gui.state.notes import Note
from auditor.gui.state.study_files import Fingerprints
from auditor.gui.widgets.banner import Banner

log = logging.getLogger("auditor")


class KeptResult(Record):
    """An audit without its row-level results, which stay off the disk."""

    report: Report
    study: Study | None
    fingerprints: Fingerprints


class Draft(Record):
    study: Study
    study_path: Path | None = None
    report_path: Path | None = None
    is_saved: bool = False
    result: KeptResult | None = None
    """The latest audit whose notes have not been exported."""
    notes: tuple[Note, ...] = ()
    previewed: Fingerprints = Field(default_factory=dict)
    seen_columns: frozenset[str] = frozenset()
    goal: GoalName | None = None
    """If the user was on its page."""
    unconfirmed: tuple[str, ...] = ()

    @field_validator("study", mode="before")
    @classmethod
    def _from_format_1(cls, study: Any) -> Any:
        return study | {"format": 2} if isinstance(study, dict) else study

    @classmethod
    def of(cls, document: Document) -> "Draft | None":
        """None if a crash would lose nothing that the user typed."""
        noted = [result for result in document.unexported if result.has_notes]
        if document.loose_notes:
            noted.append(document.results[-1])
        if not (noted or document.unsaved):
            return None
        kept = None
        if noted:
            last = noted[-1]
            kept = KeptResult(report=last.report, study=last.study, fingerprints=last.fingerprints)
        return cls(
            study=document.study,
            study_path=document.study_path,
            report_path=document.report_path,
            is_saved=not document.unsaved,
            result=kept,
            notes=tuple(document.notes.values()),
            previewed=document.previewed,
            seen_columns=frozenset(document.seen_columns),
            goal=document.goal if document.guided else None,
            unconfirmed=tuple(document.unconfirmed),
        )

    def restored(self, registry: Registry) -> Document:
        document = Document(registry, self.study, self.study_path, self.report_path)
        if not self.is_saved:
            document.saved = Study()
        if kept := self.result:
            document.add(AuditResult(kept.report, kept.study, fingerprints=kept.fingerprints))
        document.notes = {note.key: note for note in self.notes}
        document.fingerprints, document.previewed = dict(self.previewed), dict(self.previewed)
        document.seen_columns = set(self.seen_columns)
        document.goal, document.guided = self.goal, self.goal is not None
        document.confirmed.difference_update(self.unconfirmed)
        return document


class Drafts(QObject):
    """Each open window holds a lock on its own draft, so one with no lock was left by a crash."""

    def __init__(
        self, folder: Path, session: Session, banner: Banner, adopt: Callable[[Document], bool]
    ) -> None:
        super().__init__(session)
        self._folder, self._session, self._banner, self._adopt = folder, session, banner, adopt
        self.path = folder / f"{uuid.uuid4().hex}.json"
        self._lock = _lock_of(self.path)
        self._kept: Draft | None = None
        self._writing: Operation | None = None
        self._open = True
        session.changed.connect(self._follow)
        session.noted.connect(self._follow)
        self._offer()

    def close(self, *, keep: bool = False) -> None:
        """With `keep`, the user has had no chance to save, and the next window offers the draft."""
        if self._open:
            self._open = False
            self._session.file_queue.close()
            try:
                self._write(Draft.of(self._session.document) if keep else None)
            except (OSError, InputError) as error:
                log.warning("The draft could not be kept. %s", error)
            self._lock.unlock()

    def _follow(self) -> None:
        wanted = Draft.of(self._session.document)
        if wanted == self._kept:
            return
        self._kept = wanted
        if self._writing:
            self._writing.wanted = False
        self._writing = self._session.file_queue.start(
            "Keeping a draft", lambda _: self._write(wanted)
        )

    def _write(self, draft: Draft | None) -> None:
        if draft is None:
            with contextlib.suppress(OSError):
                self.path.unlink()
            return
        # Column names and levels may be confidential.
        self._folder.mkdir(parents=True, exist_ok=True)
        self._folder.chmod(0o700)
        if not self._lock.isLocked():
            self._lock.tryLock(0)
        write_atomically(self.path, draft.model_dump_json().encode())
        self.path.chmod(0o600)

    def _offer(self) -> None:
        self._banner.say(None)
        for path in sorted(self._folder.glob("*.json")):
            lock = _lock_of(path)
            if not lock.tryLock(0):
                continue
            lock.unlock()
            try:
                draft = Draft.model_validate_json(path.read_bytes())
            except (OSError, ValidationError) as error:
                log.warning('The draft "%s" cannot be read. %s', path, error)
                continue
            document = draft.restored(self._session.registry)
            what = "notes on" if draft.is_saved else "changes to"
            self._banner.say(
                f'The window closed before your {what} "{document.name}" were saved.',
                "warning",
                ("Restore them", partial(self._restore, document, path)),
                ("Discard them", partial(self._drop, path)),
            )
            return

    def _restore(self, document: Document, path: Path) -> None:
        if self._adopt(document):
            self._drop(path)

    def _drop(self, path: Path) -> None:
        """It waits its turn, so a restored study has its new draft before the old one goes."""
        self._session.file_queue.start(
            "Removing a draft", lambda _: path.unlink(missing_ok=True), lambda _: self._offer()
        )


def _lock_of(draft: Path) -> QLockFile:
    lock = QLockFile(str(draft.with_suffix(".lock")))
    # A lock lapses only when its process has gone, and never by age.
    lock.setStaleLockTime(0)
    return lock
