"""Asking for a file, and asking before work is lost."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QInputDialog, QMessageBox, QWidget


def commit_typing() -> None:
    """A field hands over its text when it loses the focus, which a shortcut does not take."""
    if typing := QApplication.focusWidget():
        typing.clearFocus()


def ask_files(parent: QWidget, title: str, suffixes: Sequence[str] = ()) -> list[Path]:
    dialog = QFileDialog(parent, title)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    known = [f"Known files ({' '.join('*' + s for s in suffixes)})"] if suffixes else []
    dialog.setNameFilters([*known, "All files (*)"])
    return _answer(dialog)


def ask_folder(parent: QWidget, title: str, near: Path) -> Path | None:
    dialog = QFileDialog(parent, title, str(near))
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    return next(iter(_answer(dialog)), None)


def ask_destination(parent: QWidget, title: str, suggestion: Path) -> Path | None:
    """The dialog adds a missing ending itself, so it can ask before a file is replaced."""
    dialog = QFileDialog(parent, title, str(suggestion.parent), f"*{suggestion.suffix}")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suggestion.suffix)
    dialog.selectFile(suggestion.name)
    return next(iter(_answer(dialog)), None)


def ask(
    parent: QWidget, title: str, text: str, remedies: Sequence[str], drastic: str
) -> str | None:
    """One of `remedies`, or `drastic`, or None to go back."""
    box = QMessageBox(parent)
    box.setWindowTitle(title)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    roles = QMessageBox.ButtonRole
    answers = [(box.addButton(remedy, roles.AcceptRole), remedy) for remedy in remedies]
    answers.append((box.addButton(drastic, roles.DestructiveRole), drastic))
    box.setDefaultButton(box.addButton("Go back", roles.RejectRole))
    box.exec()
    box.deleteLater()
    return next((answer for each, answer in answers if each is box.clickedButton()), None)


def ask_choice(parent: QWidget, title: str, text: str, choices: Sequence[str]) -> int | None:
    """The position of one of `choices`, of which the first is offered, or None to go back."""
    dialog = QInputDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setLabelText(text)
    dialog.setOption(QInputDialog.InputDialogOption.UseListViewForComboBoxItems)
    dialog.setComboBoxItems(list(choices))
    dialog.setTextValue(choices[0])
    dialog.resize(620, 320)
    chosen = list(choices).index(dialog.textValue()) if dialog.exec() else None
    dialog.deleteLater()
    return chosen


def _answer(dialog: QFileDialog) -> list[Path]:
    # A link's own name says how its file is read, and DataLad's links lead into .git/annex.
    dialog.setOption(QFileDialog.Option.DontResolveSymlinks)
    paths = [Path(name) for name in dialog.selectedFiles()] if dialog.exec() else []
    dialog.deleteLater()
    return paths
