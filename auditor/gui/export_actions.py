"""Exports the audit on show: its report, its predictions, its maps or its fitted model."""

import contextlib
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from auditor.api import Comparison, Exporter, InputError, format_count, format_names
from auditor.engine.deploy.choice import best_remedies
from auditor.engine.deploy.final_model import fit_final_model
from auditor.engine.deploy.saved_models import SUFFIX
from auditor.engine.files import write_atomically
from auditor.engine.reports.predictions_file import save_predictions
from auditor.engine.reports.report_file import rescue
from auditor.engine.running.jobs import Job
from auditor.engine.running.runner import run_job
from auditor.engine.study import NO_REMEDY, Study, revise
from auditor.gui.frame import Frame
from auditor.gui.operations import Operation
from auditor.gui.session import Session
from auditor.gui.state.document import AuditResult
from auditor.gui.state.exports import (
    ComparisonJob,
    MapsJob,
    PredictionsJob,
    ReportJob,
    remedy_choices,
)
from auditor.gui.state.study_files import (
    Fingerprints,
    changed,
    check_destination,
    fingerprints,
    has_changed,
)
from auditor.gui.widgets import dialogs

EXPORTING = "Exporting"


class ExportActions:
    def __init__(self, window: Frame, session: Session, apply: Callable[[Path], None]) -> None:
        """`apply` offers a model that has just been saved for use on new rows."""
        self._window, self._session, self._apply = window, session, apply

    @property
    def has_report(self) -> bool:
        return self._session.document.shown is not None and not self._session.is_auditing

    @property
    def has_predictions(self) -> bool:
        shown = self._session.document.shown
        return self.has_report and bool(shown and shown.audit and shown.audit.predictions)

    @property
    def has_maps(self) -> bool:
        shown = self._session.document.shown
        return self.has_report and bool(shown and shown.audit and shown.audit.maps)

    @property
    def has_model(self) -> bool:
        shown = self._session.document.shown
        if not (self.has_report and shown and shown.study):
            return False
        return bool(remedy_choices(shown.study, shown.report, self._session.registry))

    def report(self, exporter: type[Exporter]) -> None:
        dialogs.commit_typing()
        document = self._session.document
        result, study = document.shown, document.study
        if not (result and (path := self._destination(exporter.title, exporter.suffix, "-audit"))):
            return
        report = result.report

        def written() -> None:
            # A note may have been typed meanwhile, and a table of measures keeps no findings.
            result.exported |= exporter.can_read and result.report is report

        ran = result.study and document.with_export_settings(result.study)
        job = ReportJob(study=study, label=EXPORTING, report=report, path=path, ran=ran)
        self._start(job, path, result, written)

    def comparison(self, comparison: Comparison) -> None:
        session, say = self._session, self._window.banner.say
        able = [each for each in session.registry.all(Exporter) if each.can_compare]
        if not able:
            say("No exporter that is installed can write a comparison.")
            return
        suffix = min((each.suffix for each in able), key=lambda suffix: suffix != ".pdf")
        if not (path := self._destination("Comparison", suffix, "-before-and-after")):
            return
        job = ComparisonJob(study=session.study, label=EXPORTING, comparison=comparison, path=path)

        def done(_: None) -> None:
            say(f'Exported to "{path}".', "note", ("Open it", partial(_show, path)))

        session.queue.start(
            EXPORTING, lambda op: run_job(job, session.workers, op.cancel), done, say
        )

    def predictions(self) -> None:
        study, result = self._session.study, self._session.document.shown
        audit = result and result.audit
        if result and audit and (path := self._destination("Predictions", ".csv", "-predictions")):
            job = PredictionsJob(study=study, label=EXPORTING, audit=audit, path=path)
            self._start(job, path, result)

    def maps(self) -> None:
        study, document = self._session.study, self._session.document
        if not ((result := document.shown) and (audit := result.audit)):
            return
        near = study.maps or document.suggested_path("-maps").parent
        if not (folder := dialogs.ask_folder(self._window, "A folder for the maps", near)):
            return
        names = [f"{each.name}.nii.gz" for each in audit.maps]
        if taken := format_names(name for name in names if (folder / name).exists()):
            text = f"That folder already has {taken}."
            if not dialogs.ask(self._window, "Maps", text, [], "Replace"):
                return
        self._start(
            MapsJob(study=study, label=EXPORTING, audit=audit, folder=folder), folder, result
        )

    def model(self) -> None:
        """Of the study and the files as they were audited, and not as they have become since."""
        session, result, say = self._session, self._session.document.shown, self._window.banner.say
        study = result and self._with_chosen_remedy(result)
        if not (result and study and (path := self._destination("Fitted model", SUFFIX, "-model"))):
            return
        now: Fingerprints = {}

        def check_unchanged() -> None:
            now.update(self._fingerprints(result))
            if paths := changed(result.fingerprints, now):
                raise InputError(
                    f"No model was saved, as {has_changed(paths)} since this audit ran. Check the "
                    "roles and run the audit again, then export its model."
                )

        def work(operation: Operation) -> tuple[str, ...]:
            check_unchanged()
            engine = session.registry, session.workers, operation.report, operation.cancel
            model = fit_final_model(study, *engine, audit=result.audit)
            check_unchanged()
            write_atomically(path, model.to_bytes())
            return model.notes

        def done(notes: tuple[str, ...]) -> None:
            apply = "Apply it to new rows…", partial(self._apply, path)
            text = f'The model is saved as "{path}".'
            say("\n".join([text, *map(session.reword, notes)]), "note", apply)

        def failed(message: str) -> None:
            session.notice(now)
            if operation.option:
                session.stop_at("plugins", message, operation.option)
            else:
                say(message)

        operation = session.queue.start(EXPORTING, work, done, failed)

    def _with_chosen_remedy(self, result: AuditResult) -> Study | None:
        """The audited study with the remedy that the user picks, or None to go back."""
        if result.study is None:
            return None
        # A remedy may have been chosen since, as by acting on a finding.
        study = revise(result.study, {"remedy": self._session.study.remedy or result.study.remedy})
        choices = remedy_choices(study, result.report, self._session.registry)
        if list(choices) == [NO_REMEDY]:
            return study
        question = "Which remedy should the saved model keep?"
        if (best := best_remedies(result.report)) and not any(best.values()):
            question += " The audit showed none to help."
        at = dialogs.ask_choice(self._window, "Fitted model", question, list(choices.values()))
        return None if at is None else revise(study, {"remedy": list(choices)[at]})

    def _fingerprints(self, result: AuditResult) -> Fingerprints:
        """Of the audit's files as they now are."""
        matching = result.audit.matching if result.audit else None
        return fingerprints(result.study, self._session.registry, matching) if result.study else {}

    def _destination(self, title: str, suffix: str, mark: str) -> Path | None:
        document = self._session.document
        path = dialogs.ask_destination(self._window, title, document.suggested_path(mark + suffix))
        try:
            if path:
                inputs = filter(None, [*document.inputs, document.study_path])
                check_destination(path, suffix, list(inputs))
        except InputError as error:
            self._window.banner.say(self._session.reword(error.message))
            return None
        self._window.banner.hide()
        return path

    def _start(
        self, job: Job, path: Path, result: AuditResult, written: Callable[[], None] = lambda: None
    ) -> None:
        session, say = self._session, self._window.banner.say

        def work(operation: Operation) -> Fingerprints:
            try:
                run_job(job, session.workers, operation.cancel)
            except InputError as error:
                raise InputError(f"{error.message} {self._rescue(result)}".strip()) from None
            return self._fingerprints(result)

        def done(now: Fingerprints) -> None:
            written()
            logging.getLogger("auditor").info("Wrote %s", path)
            session.notice(now)
            session.changed.emit()
            warnings = []
            if paths := changed(result.fingerprints, now):
                warnings.append(f"It describes the data as audited: {has_changed(paths)} since.")
            if isinstance(job, ReportJob) and (loose := session.document.loose_notes):
                warnings.append(
                    f"The latest audit lacks {format_count(len(loose), 'earlier note')}."
                )
            text = " ".join([f'Exported to "{path}".', *warnings])
            say(text, "warning" if warnings else "note", ("Open it", partial(_show, path)))

        session.queue.start(EXPORTING, work, done, say)

    def _rescue(self, result: AuditResult) -> str:
        """Keep a copy of results that exist nowhere else, and return what to tell the user."""
        if result.exported:
            return ""
        # A study that is saved now would vouch for the changed file.
        study = None if changed(result.fingerprints, self._fingerprints(result)) else result.study
        rows = {"predictions.csv": partial(save_predictions, result.audit)} if result.audit else {}
        with contextlib.suppress(InputError):
            return f'A copy is in "{rescue(result.report, study, self._session.registry, rows)}".'
        return ""


def _show(path: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(path))
