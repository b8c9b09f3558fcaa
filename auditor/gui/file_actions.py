"""Opening and saving, and asking first whenever work would be lost."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QApplication

from auditor.api import Exporter, InputError, Report, Source, format_count
from auditor.engine.audit import plan
from auditor.engine.plugins.registry import Registry
from auditor.engine.reports.report_file import load_report, report_suffixes
from auditor.engine.study import Study
from auditor.engine.study.command_line import command_for
from auditor.engine.study.study_file import data_problems, load_study, save_study
from auditor.gui.export_actions import EXPORTING
from auditor.gui.frame import Frame
from auditor.gui.operations import Operation
from auditor.gui.session import Session
from auditor.gui.state.choices import table_suffixes
from auditor.gui.state.document import AuditResult, Document
from auditor.gui.state.fields import check_savable, form_fields, with_setting
from auditor.gui.state.goals import GOALS, GoalName
from auditor.gui.state.places import Place
from auditor.gui.state.study_files import (
    changed,
    check_destination,
    file_fingerprints,
    has_changed,
    lost_paths,
    relocated,
)
from auditor.gui.widgets import dialogs
from auditor.tools.examples import EXAMPLES
from auditor.tools.verification import attached_study

_STUDY = ".toml"
_MOST_RECENT = 5


class FileActions:
    def __init__(self, window: Frame, session: Session) -> None:
        self._window, self._session, self._banner = window, session, window.banner
        self._saved = (_STUDY, *report_suffixes(session.registry))

    @property
    def recent(self) -> list[Path]:
        names = self._window.memory.value("recent", [], list)
        return [Path(name) for name in names] if isinstance(names, list) else []

    def remember(self, paths: list[Path]) -> None:
        self._window.memory.setValue("recent", list(map(str, dict.fromkeys(paths)))[:_MOST_RECENT])
        self._window.start.show_recent(self.recent)

    def ask_tables(self, place: Place = "roles") -> None:
        title = "Open tables" if place == "roles" else "Open the cohort's table"
        suffixes = table_suffixes(self._session.registry)
        self.open(dialogs.ask_files(self._window, title, suffixes), place)

    def begin(self, goal: GoalName) -> None:
        title = f"{GOALS[goal].title}: choose your table, or one for each site"
        suffixes = table_suffixes(self._session.registry)
        self.open(dialogs.ask_files(self._window, title, suffixes), goal=goal)

    def ask_saved(self) -> None:
        self.open(dialogs.ask_files(self._window, "Open a study or report", self._saved))

    def open(self, paths: list[Path], place: Place = "roles", goal: GoalName | None = None) -> None:
        """Tables, with at most one folder of scans; or one study; or one report."""
        paths = [path.absolute() for path in paths]
        saved = [path for path in paths if path.name.lower().endswith(self._saved)]
        folders = [path for path in paths if path.is_dir()]
        if saved and len(paths) > 1:
            self._banner.say(f'Open "{saved[0].name}" by itself: it is a study or a report.')
        elif folders and (len(folders) > 1 or len(paths) == 1):
            self._banner.say("A folder of scans needs its table. Drop one of each, together.")
        elif saved:
            self._load(partial(self._read_saved, saved[0]))
        elif paths:
            files = tuple(path for path in paths if path not in folders)
            study = Study(data=Source(files=files, images=next(iter(folders), None)))
            self.open_study(study, "data" if folders else place, goal=goal)

    def open_study(
        self, study: Study, place: Place = "roles", run: bool = False, goal: GoalName | None = None
    ) -> None:
        make = partial(Document, self._session.registry, study, cohort=place == "data")
        self._load(partial(make, goal=goal, guided=goal is not None), place, run)

    def open_example(self, name: str) -> None:
        """A question's example opens on its page, to show how that is filled in. Others run."""
        goal = next((id for id, each in GOALS.items() if each.example == name), None)
        registry = self._session.registry

        def make() -> Document:
            return Document(registry, EXAMPLES[name].study(), goal=goal, guided=goal is not None)

        self._load(make, run=goal is None)

    def adopt(self, document: Document, place: Place = "roles", run: bool = False) -> bool:
        """Make this the open document, unless the user would rather keep the present one."""
        if not self.may_discard():
            return False
        self._banner.hide()
        self._session.replace(document)
        if path := document.study_path or document.report_path:
            self.remember([path, *self.recent])
        if document.guided and place == "roles":
            place = "guide"
        self._session.attention.emit("results" if document.shown else place)
        if run:
            self._session.run()
        elif document.shown and document.shown.report.recipe and path:
            text = "This report holds the study that made it. Its data has not been read."
            make = partial(self._load, partial(_study_of, document, document.shown.report, path))
            self._banner.say(text, "note", ("Open the study", make))
        elif document.study.data.files:
            self._inspect(document)
        return True

    def locate(self) -> None:
        """Ask where the first lost file now is. Others that moved with it are found too."""
        session, study = self._session, self._session.study
        if not (lost := next(iter(lost_paths(study)), None)):
            session.read_again()
            return
        title = f'Where is "{lost.name}" now?'
        if lost == study.data.images:
            found = dialogs.ask_folder(self._window, title, lost.parent)
        else:
            found = next(iter(dialogs.ask_files(self._window, title)), None)
        if found:
            session.edit(relocated(study, lost, found))
            self._banner.hide()
            self._inspect(session.document)

    def save(self, *, ask: bool = False) -> bool:
        dialogs.commit_typing()
        document = self._session.document
        path = document.study_path
        if ask or path is None:
            # The desktop opens this longer ending on a double-click.
            suggestion = document.suggested_path(f".audit{_STUDY}")
            path = dialogs.ask_destination(self._window, "Save the study", suggestion)
        if path is None:
            return False
        try:
            self._check_seen()
            check_destination(path, _STUDY, document.inputs)
            check_savable(document.study, document.registry)
            save_study(document.study, path, document.registry)
        except InputError as error:
            self._banner.say(self._session.reword(error.message))
            return False
        document.study_path, document.saved = path, document.study
        self.remember([path, *self.recent])
        self._banner.say(f'The study is saved as "{path}".', "note")
        self._session.changed.emit()
        return True

    def copy_command(self) -> None:
        dialogs.commit_typing()
        study = self._session.study
        folder = self._session.document.suggested_path(_STUDY).parent
        QApplication.clipboard().setText(command_for(study, folder))
        self._banner.say(f'The command is copied. Run it in the folder "{folder}".', "note")

    def may_discard(self) -> bool:
        dialogs.commit_typing()
        session, document = self._session, self._session.document
        exporting = any(
            operation.label == EXPORTING for operation in session.queue.pending if operation.wanted
        )
        audits = format_count(len(document.unexported), "audit")
        notes = format_count(len(document.loose_notes), "note")
        losses = {
            "The study has changes that are not saved.": document.unsaved,
            f"The results of {audits} have not been exported.": document.unexported,
            f"The latest audit lacks {notes} that you wrote.": document.loose_notes,
            "An audit is still running.": session.is_auditing,
            "An export is still being written.": exporting,
        }
        text = "\n".join(loss for loss, applies in losses.items() if applies)
        if not text:
            return True
        remedies = ["Save study"] if document.unsaved else []
        answer = dialogs.ask(self._window, "Keep your work?", text, remedies, "Discard")
        return self.save() and self.may_discard() if answer in remedies else answer is not None

    def _check_seen(self) -> None:
        """A saved study vouches for its files, and takes their untagged columns as inputs."""
        session, document = self._session, self._session.document
        session.notice(file_fingerprints(document.study, document.registry))
        paths = changed(document.previewed, document.fingerprints)
        tables = [path for path in paths if path in document.study.data.files]
        if tables and session.reading_was_cancelled:
            session.read_again()
        if tables and session.is_reading:
            raise InputError(
                f"The study was not saved, as {has_changed(tables)}. Check the roles once the "
                "data has been read again, then save."
            )

    def _load(
        self, make: Callable[[], Document], place: Place = "roles", run: bool = False
    ) -> None:
        adopt = partial(self.adopt, place=place, run=run)
        self._session.file_queue.start("Opening", lambda _: make(), adopt, self._banner.say)

    def _read_saved(self, path: Path) -> Document:
        registry = self._session.registry
        if path.suffix.lower() == _STUDY:
            return Document(registry, load_study(path), study_path=path)
        report = load_report(path, registry)
        document = Document(registry, _export_settings(report, registry), report_path=path)
        document.add(AuditResult(report, exported=True))
        return document

    def _inspect(self, document: Document) -> None:
        """Say which of a study's files have moved or changed, and which plugin it lacks."""
        study, saved = document.study, not document.unsaved and document.study_path

        def work(_: Operation) -> tuple[list[str], bool]:
            lost = lost_paths(study)
            moved = [f'"{path}" is not where the study expects it.' for path in lost]
            problems = data_problems(saved, document.registry) if saved else moved
            try:
                plan.check_choices(study, document.registry)
            except InputError as error:
                problems.append(self._session.reword(error.message))
            return problems, bool(lost)

        def done(found: tuple[list[str], bool]) -> None:
            problems, lost = found
            if problems and document is self._session.document:
                if rest := problems[3:]:
                    problems[3:] = [f"And {format_count(len(rest), 'more problem')}."]
                remedy = ("Locate it…", self.locate) if lost else None
                self._banner.say("\n".join(problems), "warning", remedy)

        self._session.file_queue.start("Checking the study", work, done, self._banner.say)


def _export_settings(report: Report, registry: Registry) -> Study:
    """A study with no data, which exports the report as it was exported before."""
    study = Study()
    for exporter in registry.all(Exporter):
        recorded = report.provenance.settings.get(exporter.id, {})
        for field in form_fields(exporter):
            # A report keeps only a file's name, and not where it is.
            if field.name in recorded and field.kind != "path":
                study = with_setting(study, exporter, field, recorded[field.name])
    return study


def _study_of(opened: Document, report: Report, path: Path) -> Document:
    """The study of an open report. The report's notes will follow its findings."""
    study = opened.with_export_settings(attached_study(report, path))
    return Document(opened.registry, study, notes=dict(opened.notes))
