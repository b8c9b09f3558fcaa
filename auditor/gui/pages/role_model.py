"""The role table's rows: one for each column of the data that matches the search."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtGui import QColor

from auditor.api import PALETTE, format_names
from auditor.engine.audit.preview import ColumnSummary
from auditor.engine.audit.profiles import Profiles
from auditor.gui import theme
from auditor.gui.blocks.table import ROOT, Data, Index
from auditor.gui.state.tagging import ROLES, TIERS, Part, Tagging, role_name
from auditor.gui.state.wording import in_window_terms
from auditor.gui.widgets.text import tooltip

HEADERS = {
    "Column": "The name in the file.",
    "Role": "The part that the column plays in the audit.",
    "Type": "Numbers or categories. A star marks a type that you chose.",
    "Tier": "Whether a covariate causes the target, or is caused by it.",
    "Orthogonalise": "Also remove what a confounder does by way of the inputs.",
    "Missing": "The share of rows with no value.",
    "By environment": "A histogram for each environment. Click one for a closer look.",
    "Values": "The first few different values.",
}
NAME, ROLE, TYPE, TIER, ORTHOGONALISE, MISSING, SPREAD, VALUES = range(len(HEADERS))
MOST_HISTOGRAMS = 6
PART_COLOURS: dict[Part, str] = {
    "target": PALETTE[4],
    "environment": PALETTE[2],
    "confounder": PALETTE[3],
    "subject": PALETTE[5],
    "prediction": PALETTE[7],
}


class RoleModel(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.tagging: Tagging | None = None
        self.profiles: Profiles | None = None
        self.names: list[str] = []

    def show(self, tagging: Tagging | None, search: str) -> None:
        """The selection survives unless the rows themselves change."""
        wanted = search.strip().casefold()
        names = [name for name in tagging.columns if wanted in name.casefold()] if tagging else []
        if names != self.names:
            self.beginResetModel()
            self.tagging, self.names = tagging, names
            self.endResetModel()
        elif names:
            self.tagging = tagging
            self.dataChanged.emit(self.index(0, NAME), self.index(len(names) - 1, VALUES))

    def rowCount(self, parent: Index = ROOT) -> int:
        return len(self.names)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(HEADERS)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Data.DisplayRole
    ) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return None
        title, help = list(HEADERS.items())[section]
        answers: dict[int, str] = {Data.DisplayRole: title, Data.ToolTipRole: tooltip(help)}
        return answers.get(role)

    def data(self, index: Index, role: int = Data.DisplayRole) -> Any:
        if self.tagging is None:
            return None
        column = self.tagging.columns[self.names[index.row()]]
        if role == Data.DisplayRole:
            return _text(self.tagging, column, index.column())
        if role in (Data.ToolTipRole, Data.AccessibleTextRole) and index.column() == SPREAD:
            sites = format_names(
                self.profiles.environments if self.profiles else (), MOST_HISTOGRAMS
            )
            text = f"Histograms, in order: {sites}. Click, or press D, for more."
            return tooltip(text) if role == Data.ToolTipRole else text
        if role == Data.ToolTipRole:
            return tooltip(_explanation(self.tagging, column, index.column()))
        if role == Data.BackgroundRole:
            parts = [part for part in self.tagging.role(column.name) if part in PART_COLOURS]
            if parts:
                colour = QColor(PART_COLOURS[parts[0]])
                colour.setAlpha(60)
                return colour
        if role == Data.ForegroundRole:
            if not self.tagging.role(column.name):
                return QColor(theme.colours().muted)
            if column.problem and index.column() in (TYPE, VALUES):
                return QColor(theme.colours().error)
        return None

    def has_menu(self, index: Index) -> bool:
        return index.column() in (ROLE, TYPE, TIER, ORTHOGONALISE) and bool(self.data(index))


def _text(tagging: Tagging, column: ColumnSummary, at: int) -> str:
    name = column.name
    if at == NAME:
        return name
    if at == ROLE:
        return role_name(tagging.role(name))
    if at == TYPE:
        chosen = tagging.kind(name)
        usual = "numeric" if name in tagging.members["embedding"] else column.kind
        keyed = {"environment", "subject"}.intersection(tagging.role(name))
        return ("categorical" if keyed else chosen or usual).capitalize() + "*" * bool(chosen)
    if at == TIER:
        return TIERS.get(tagging.tier(name) or "", "None" * (name in tagging.members["covariate"]))
    if at == ORTHOGONALISE:
        confounder = name in tagging.members["confounder"]
        return "Yes" if name in tagging.roles.orthogonalise else "No" * confounder
    if at == MISSING:
        # Rounding must not pass off a nearly full column as full, or a nearly empty one as empty.
        share = column.missing
        return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
    if at == SPREAD:
        return ""
    if column.problem:
        return f"⚠ {in_window_terms(column.problem)}"
    # A note that names no column is about a spelling of missing, and the banner has it already.
    own = any(f'"{name}"' in note for note in column.notes)
    return "ⓘ " * own + ", ".join(column.examples)


def _explanation(tagging: Tagging, column: ColumnSummary, at: int) -> str:
    if at == ROLE:
        return ROLES.get(tagging.role(column.name), role_name(tagging.role(column.name)))
    if at in (TYPE, VALUES):
        values = f"{column.distinct:,} different values, such as {', '.join(column.examples)}"
        return "\n".join(
            [values, *map(in_window_terms, filter(None, (column.problem, *column.notes)))]
        )
    return column.name if at == NAME else list(HEADERS.values())[at]
