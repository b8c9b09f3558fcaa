"""The first rows as they were read, with each column's type, and what was assumed."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QTableView

from auditor.engine.audit.preview import ColumnSummary, Preview
from auditor.gui import theme
from auditor.gui.blocks.table import ROOT, Data, Index
from auditor.gui.state.wording import in_window_terms
from auditor.gui.widgets.layout import column
from auditor.gui.widgets.text import Label, tooltip

_MOST_NOTES = 200
_MOST_FITTED, _WIDEST = 60, 220


def unusable(preview: Preview | None) -> list[ColumnSummary]:
    """The columns with a problem. Those that one choice would mend come first."""
    columns = [column for column in preview.columns if column.problem] if preview else []
    return sorted(columns, key=lambda column: column.option is None)


def assumptions(preview: Preview) -> list[str]:
    """Columns that cannot be used come first, then the loader's notes, then each column's."""
    notes = [f"⚠ {column.problem}" for column in unusable(preview)]
    notes += preview.notes
    if preview.file_column:
        notes.append(f'The added column "{preview.file_column}" names each row\'s file.')
    return list(dict.fromkeys([*notes, *(n for column in preview.columns for n in column.notes)]))


class ImportPreview(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("look", "card")
        self._preview: Preview | None = None
        self.rows, self.table = _FirstRows(), QTableView()
        self.table.setModel(self.rows)
        self.table.setAccessibleName("First rows")
        self.table.setWordWrap(False)
        self.table.setShowGrid(False)
        self.table.setAlternatingRowColors(True)
        self.table.setTabKeyNavigation(False)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        header = self.table.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        header.setStretchLastSection(True)
        header.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._heading, self.notes = Label(look="heading"), QPlainTextEdit(readOnly=True)
        self.notes.setAccessibleName("What was assumed")
        title = Label("The first rows, as read", "heading")
        layout = column(title, self.table, self._heading, self.notes)
        layout.setContentsMargins(14, 12, 14, 12)
        self.setLayout(layout)
        self.hide()

    def offer(self, preview: Preview | None) -> None:
        self.setVisible(preview is not None)
        if preview is None or preview is self._preview:
            return
        self._preview = preview
        self.rows.show(preview.columns)
        # Setting one width takes time in proportion to the number of columns.
        for at, summary in enumerate(preview.columns * (len(preview.columns) <= _MOST_FITTED)):
            texts = summary.name, "categorical ⓘ", *summary.first
            wanted = max(map(self.fontMetrics().horizontalAdvance, texts)) + 16
            self.table.setColumnWidth(at, min(wanted, _WIDEST))
        header = self.table.horizontalHeader().sizeHint().height()
        self.table.setFixedHeight(header + self.table.verticalHeader().length() + 16)
        notes = assumptions(preview)
        lines = [f"• {in_window_terms(note)}" for note in notes[:_MOST_NOTES]]
        lines += [f"and {len(notes) - _MOST_NOTES:,} more"] * (len(notes) > _MOST_NOTES)
        self._heading.setText("What was assumed" if notes else "Nothing had to be assumed.")
        self.notes.setPlainText("\n".join(lines))
        self.notes.setVisible(bool(notes))
        self.notes.setFixedHeight(min(2 * len(lines), 7) * self.fontMetrics().height() + 14)


class _FirstRows(QAbstractTableModel):
    """Row 0 holds the types."""

    def __init__(self) -> None:
        super().__init__()
        self._columns: tuple[ColumnSummary, ...] = ()

    def show(self, columns: tuple[ColumnSummary, ...]) -> None:
        self.beginResetModel()
        self._columns = columns
        self.endResetModel()

    def rowCount(self, parent: Index = ROOT) -> int:
        return 1 + len(self._columns[0].first) if self._columns else 0

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self._columns)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Data.DisplayRole
    ) -> Any:
        if (
            role not in (Data.DisplayRole, Data.ToolTipRole)
            or orientation != orientation.Horizontal
        ):
            return None
        name = self._columns[section].name
        return name if role == Data.DisplayRole else tooltip(name)

    def data(self, index: Index, role: int = Data.DisplayRole) -> Any:
        if role not in (Data.DisplayRole, Data.ForegroundRole, Data.ToolTipRole):
            return None
        summary, at = self._columns[index.column()], index.row() - 1
        remarks = [summary.problem] if summary.problem else summary.notes
        text = summary.kind + " ⓘ" * bool(remarks) if at < 0 else summary.first[at]
        if role == Data.DisplayRole:
            return text or "(missing)"
        if role == Data.ForegroundRole:
            return QColor(theme.colours().muted) if at < 0 or not text else None
        return tooltip((in_window_terms("\n".join(remarks)) if at < 0 else text) or text)
