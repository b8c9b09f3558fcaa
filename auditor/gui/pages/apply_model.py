"""A small window that applies a saved model to new rows or scans, as `auditor predict` does."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from PySide6.QtWidgets import QDialog, QPushButton, QWidget

from auditor.api import (
    InputError,
    Option,
    Source,
    TableBlock,
    TextBlock,
    format_count,
    format_names,
    format_number,
)
from auditor.engine.audit.preview import Preview, PreviewJob
from auditor.engine.data.array_files import SUFFIXES as ARRAY_SUFFIXES
from auditor.engine.deploy.deployment import Applied, apply_model
from auditor.engine.deploy.saved_models import SUFFIX, ModelCard, SavedModel, load_model
from auditor.engine.files import write_atomically
from auditor.engine.running.runner import run_job
from auditor.engine.study import Study, input_parts, revise
from auditor.gui.blocks.render import render_block
from auditor.gui.operations import Operation
from auditor.gui.session import Session
from auditor.gui.state.answers import OptionPrompt
from auditor.gui.state.choices import ENCODINGS, table_suffixes
from auditor.gui.state.document import Document
from auditor.gui.state.study_files import check_destination
from auditor.gui.widgets import dialogs
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.folded import Folded
from auditor.gui.widgets.layout import clear, column, form_row, panel, row, scrolling
from auditor.gui.widgets.pickers import FileList, OpenPicker, Picker
from auditor.gui.widgets.text import Label, button

_FIRST_ROWS = 8
_PREDICTING = "Predicting"
# By key of the study: the title, what stands for no choice, and the help.
_COLUMNS = {
    "subject": ("Subject", "None", "An id to write beside each prediction. It finds scans too."),
    "image_column": ("Column of paths", "None", "In place of a folder of scans."),
    "environment": ("Environment", "As in training", "Each row's site."),
    "target": ("Target", "As in training", "A few outcomes, blank where they are not known."),
    "event": ("Event", "As in training", "How the follow-up of those outcomes ended."),
    "weight": ("Weight", "As in training", "The sampling weights of the new rows."),
}


class ApplyDialog(QDialog):
    """It leaves the open study as it is."""

    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent)
        self._window, self._session = parent, session
        self._path: Path | None = None
        self._model: SavedModel | None = None
        self._study, self._columns = Study(), list[str]()
        self._work: Operation | None = None
        self.applied: Applied | None = None
        self.setWindowTitle("Apply a saved model")

        self._mend = Picker("Answer", self._answer)
        self.banner, self.about, self._folder = Banner(self._mend), Label(), Label()
        self._option: Option | None = None
        suffixes = table_suffixes(session.registry)
        self.tables = FileList("tables", suffixes, partial(self._choose, "files"))
        self.joins = FileList(
            "files to join", [*suffixes, *ARRAY_SUFFIXES], partial(self._choose, "join")
        )
        encoding = OpenPicker(
            "Encoding", "UTF-8", lambda text: self._choose("encoding", text or None)
        )
        encoding.offer(ENCODINGS, "")
        encoding.setMaximumWidth(200)
        self.pickers = {
            key: Picker(_COLUMNS[key][0], partial(self._choose, key)) for key in _COLUMNS
        }
        model = row(button("Choose a model…", self._ask_model), self.about, grow=self.about)
        scans = row(button("Choose a folder…", self._ask_folder), self._folder, grow=self._folder)
        fields = {
            "model": form_row("Model", model, "A file from “Export fitted model”."),
            "files": form_row("New rows", self.tables, "With the columns that the model needs."),
            "images": form_row("Scans", scans, "Matched to the rows by the subject."),
        }
        for key, (title, _, help) in _COLUMNS.items():
            self.pickers[key].setMinimumContentsLength(24)
            fields[key] = form_row(title, row(self.pickers[key], None), help)
        self._fields = {key: panel(each) for key, each in fields.items()}
        rare = (
            form_row("More columns", self.joins, "Such as embeddings, matched by the subject."),
            form_row("Encoding", row(encoding, None), "Of the tables."),
        )
        more = Folded("More options", [lambda: panel(column(*rare))])
        self._results = column(spacing=8)
        content = column(self._results, *self._fields.values(), more, None, spacing=10)
        self._sheet, self._status = scrolling(panel(content, margins=(4, 4))), Label(look="muted")
        self._predict = button("Predict", self.predict, "primary")
        self._save = button("Save predictions…", self.save)
        self._cancel = button("Cancel", self._stop)
        buttons = self._cancel, self._predict, self._save, button("Close", self.hide)
        foot = row(self._status, *buttons, grow=self._status)
        layout = column(self.banner, self._sheet, foot, grow=self._sheet)
        layout.setContentsMargins(16, 12, 16, 12)
        self.setLayout(layout)
        for each in self.findChildren(QPushButton):
            each.setAutoDefault(False)
        self._mend.setMaximumWidth(260)
        session.queue.changed.connect(self._refresh)

    def open_on(self, model: Path | None = None) -> None:
        if not self.isVisible():
            self.resize(self._window.size() * 0.85)
        self.show()
        self.raise_()
        self._refresh()
        if model:
            self._load(model)

    def predict(self) -> None:
        dialogs.commit_typing()
        session, model, study = self._session, self._model, self._study
        if model is None:
            return

        def work(operation: Operation) -> Applied:
            engine = session.registry, session.workers, operation.report, operation.cancel
            return apply_model(model, study, *engine)

        self._start(_PREDICTING, work, self._show)

    def save(self) -> None:
        session, applied, study = self._session, self.applied, self._study
        if applied is None or self._path is None:
            return
        table = study.data.files[0]
        name = f"{Path(table.name.removesuffix('.gz')).stem}-predictions.csv"
        if not (path := dialogs.ask_destination(self, "Predictions", table.with_name(name))):
            return
        inputs = [self._path, *session.document.inputs]

        def work(_: Operation) -> None:
            check_destination(path, ".csv", [*inputs, *input_parts(study, session.registry)])
            write_atomically(path, applied.predictions.to_csv(index=False).encode())

        def done(_: None) -> None:
            rows = format_count(len(applied.predictions), "prediction")
            self._say(f'Wrote {rows} to "{path}".', "note")

        session.file_queue.start("Saving the predictions", work, done, self._say)

    def _stop(self) -> None:
        """Only its own work, since an audit may be ahead of that in the queue."""
        if self._work:
            self._work.wanted = False
            self._work.cancel.set()
        self._refresh()

    def _ask_model(self) -> None:
        for path in dialogs.ask_files(self, "A saved model", [SUFFIX])[:1]:
            self._load(path)

    def _ask_folder(self) -> None:
        near = next((path.parent for path in self._study.data.files), Path.cwd())
        if folder := dialogs.ask_folder(self, "The folder of scans", near):
            self._choose("images", folder)

    def _load(self, path: Path) -> None:
        def done(model: SavedModel) -> None:
            self._path, self._model = path, model
            self.about.setText(f"{path.name}: {_described(model.card)}")
            unused = {key: None for key, wanted in self._wanted().items() if not wanted}
            self._become(revise(self._study, unused))

        self._session.file_queue.start("Opening", lambda _: load_model(path), done, self._say)

    def _wanted(self) -> dict[str, bool]:
        """Whether the model has a use for each of these choices."""
        card = self._model.card if self._model else None
        scans = bool(card and card.takes_images)
        return {
            "images": scans,
            "image_column": scans,
            "environment": bool(card and card.environment),
            "target": bool(card and card.target),
            "event": bool(card and card.target and card.target.event),
            "weight": bool(card and card.learns_from_site),
        }

    def _choose(self, key: str, value: Any) -> None:
        other = {"images": "image_column", "image_column": "images"}.get(key)
        self._become(revise(self._study, {key: value} | ({other: None} if other else {})))
        if key in ("files", "encoding", "settings") and self._study.data.files:
            self._read_columns()

    def _become(self, study: Study) -> None:
        """Predictions that came from other choices must not be saved as if they came from these."""
        if self._work and self._work.label == _PREDICTING:
            self._stop()
        self._study, self.applied = study, None
        clear(self._results)
        self._say(None)
        self._refresh()

    def _read_columns(self) -> None:
        source = Source(files=self._study.data.files, encoding=self._study.data.encoding)
        job = PreviewJob(study=Study(data=source, settings=self._study.settings))

        def done(preview: Preview) -> None:
            self._columns = [each.name for each in preview.columns]

        self._start(
            "Reading the columns", lambda op: run_job(job, self._session.workers, op.cancel), done
        )

    def _start(
        self, label: str, work: Callable[[Operation], Any], done: Callable[[Any], None]
    ) -> None:
        def failed(message: str) -> None:
            self._say(message, option=operation.option)

        self._say(None)
        operation = self._work = self._session.queue.start(label, work, done, failed)
        self._refresh()

    def _say(
        self,
        text: str | None,
        look: Literal["error", "note"] = "error",
        option: Option | None = None,
    ) -> None:
        """A loader's setting that would mend an error has no field here, so it is asked for."""
        self._option = option if option and "." in option.key and option.choices else None
        choices = self._option.choices if self._option else ()
        self._mend.offer([("Choose…", None), *((each, each) for each in choices)], None)
        self._mend.setVisible(bool(choices))
        self.banner.say(text, look)

    def _answer(self, value: str | None) -> None:
        if self._option and value:
            document = Document(self._session.registry, self._study)
            try:
                settings = OptionPrompt(self._option, document).answered([value]).settings
            except InputError as error:
                self._say(self._session.reword(error.message))
                return
            self._choose("settings", settings)

    def _show(self, applied: Applied) -> None:
        self.applied, reword = applied, self._session.reword
        clear(self._results)
        warnings = map(reword, (*applied.warnings, *_unmatched(applied)))
        parts = [panel(row(Label(text)), "warning", (12, 9)) for text in warnings]
        parts.append(render_block(_first_rows(applied.predictions)))
        if notes := "\n".join(map(reword, applied.notes)):
            parts.append(render_block(TextBlock(title="Notes", text=notes)))
        self._results.addWidget(shown := panel(column(*parts)))
        shown.show()
        self._sheet.verticalScrollBar().setValue(0)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        study, work = self._study, self._work
        busy = bool(work and work.wanted and work in self._session.queue.pending)
        self.tables.offer(study.data.files)
        self.joins.offer(study.data.join)
        self._folder.setText(str(study.data.images or ""))
        for key, wanted in self._wanted().items():
            self._fields[key].setVisible(wanted)
        chosen = dict(study.roles) | dict(study.data)
        for key, picker in self.pickers.items():
            picker.offer([(_COLUMNS[key][1], None), *((n, n) for n in self._columns)], chosen[key])
        self._status.setText(f"{work.label}…" if work and busy else "")
        self._cancel.setVisible(busy)
        self._predict.setEnabled(bool(self._model and study.data.files and not busy))
        self._save.setEnabled(self.applied is not None)


def _described(card: ModelCard) -> str:
    """What the model is, and what it reads."""
    model = f'"{card.remedy.model if card.remedy else card.method}"'
    text = (
        f'{model} after the remedy "{card.remedy.id}".' if card.remedy else f"the method {model}."
    )
    needs = ["scans"] if card.takes_images else []
    if columns := [*card.covariates, *card.required]:
        needs.append(format_names(columns))
    if card.score:
        needs.append(card.score.description)
    return f"{text} It reads {'; '.join(needs)}." if needs else text


def _unmatched(applied: Applied) -> list[str]:
    matching, texts = applied.matching, []
    if matching and matching.rows_without_file:
        texts.append(f"Rows with no scan: {format_names(matching.rows_without_file)}.")
    if matching and matching.files_without_row:
        names = format_names(path.name for path in matching.files_without_row)
        texts.append(f"Scans with no row: {names}.")
    if matching and matching.flagged:
        names = format_names(f"{scan.path.name}: {scan.summary}" for scan in matching.flagged)
        texts.append(f"Flagged scans: {names}.")
    return texts


def _first_rows(predictions: pd.DataFrame) -> TableBlock:
    def cell(value: object) -> str:
        if pd.isna(value):
            return ""
        return format_number(value) if isinstance(value, float) else str(value)

    first = predictions.head(_FIRST_ROWS)
    count = format_count(len(predictions), "prediction")
    return TableBlock(
        title=count if len(first) == len(predictions) else f"The first {len(first)} of {count}",
        columns=tuple(map(str, first.columns)),
        rows=tuple(tuple(map(cell, line)) for line in first.itertuples(index=False)),
    )
