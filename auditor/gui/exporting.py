"""Exports the audit on show: its report, its predictions or its fitted model."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from auditor.api import Exporter, InputError, Method
from auditor.engine.files import write_atomically
from auditor.engine.final_model import fit_final_model
from auditor.engine.jobs import Job
from auditor.engine.runner import Runner
from auditor.engine.saved_models import SUFFIX
from auditor.gui.session import Session
from auditor.gui.state.exports import PredictionsJob, ReportJob
from auditor.gui.state.locations import check_destination, suggested_path
from auditor.gui.tasks import Task
from auditor.gui.widgets import dialogs

if TYPE_CHECKING:
    from auditor.gui.window import Window

EXPORTING = "Exporting"


class Exporting:
    def __init__(self, window: "Window", session: Session) -> None:
        self._window, self._session = window, session

    @property
    def has_report(self) -> bool:
        return self._session.document.shown is not None and not self._session.is_auditing

    @property
    def has_predictions(self) -> bool:
        shown = self._session.document.shown
        return self.has_report and bool(shown and shown.audit and shown.audit.predictions)

    @property
    def has_model(self) -> bool:
        shown = self._session.document.shown
        if not (self.has_report and shown and shown.study):
            return False
        used = shown.report.provenance.methods
        return any(m.can_save and m.id in used for m in self._session.registry.all(Method))

    def report(self, exporter: type[Exporter]) -> None:
        dialogs.commit_typing()
        result, study = self._session.document.shown, self._session.study
        if not (result and (path := self._destination(exporter.title, exporter.suffix, "-audit"))):
            return
        report = result.report

        def written() -> None:
            # A note may have been typed meanwhile, and a table of measures keeps no findings.
            result.exported |= exporter.can_read and result.report is report

        job = ReportJob(study=study, label=EXPORTING, report=report, path=path, ran=result.study)
        self._start(job, path, written)

    def predictions(self) -> None:
        study, result = self._session.study, self._session.document.shown
        audit = result and result.audit
        if audit and (path := self._destination("Predictions", ".csv", "-predictions")):
            job = PredictionsJob(study=study, label=EXPORTING, audit=audit, path=path)
            self._start(job, path)

    def model(self) -> None:
        """Of the study as it was audited, and not as it has been edited since."""
        session, result = self._session, self._session.document.shown
        study = result and result.study
        if not (study and (path := self._destination("Fitted model", SUFFIX, "-model"))):
            return

        def work(task: Task) -> None:
            engine = session.registry, session.workers, task.report, task.cancel
            write_atomically(path, fit_final_model(study, *engine).to_bytes())

        text = f'The model is saved as "{path}". `auditor predict` applies it to new data.'
        say = self._window.banner.say
        session.tasks.start(Task(EXPORTING, work, lambda _: say(text, "note"), say))

    def _destination(self, title: str, suffix: str, mark: str) -> Path | None:
        document = self._session.document
        path = dialogs.ask_destination(self._window, title, suggested_path(document, mark + suffix))
        try:
            if path:
                inputs = filter(None, [*document.inputs, document.study_path])
                check_destination(path, suffix, list(inputs))
        except InputError as error:
            self._window.banner.say(str(error))
            return None
        self._window.banner.hide()
        return path

    def _start(self, job: Job, path: Path, written: Callable[[], None] = lambda: None) -> None:
        def work(task: Task) -> None:
            with Runner(self._session.workers, cancel=task.cancel) as runner:
                runner.run_one(job)

        def done(_: None) -> None:
            written()
            logging.getLogger("auditor").info("Wrote %s", path)
            show = partial(QDesktopServices.openUrl, QUrl.fromLocalFile(path))
            self._window.banner.say(f'Exported to "{path}".', "note", ("Open it", show))

        self._session.tasks.start(Task(EXPORTING, work, done, self._window.banner.say))
