"""The table in which columns are tagged, by menu or by key, one or many at a time."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QItemSelectionModel, QPoint, QRectF, Qt
from PySide6.QtGui import QAction, QColor, QKeyEvent, QMouseEvent, QPainter, QPalette
from PySide6.QtWidgets import QMenu, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from auditor.api import PALETTE, Floats, Roles, format_names
from auditor.engine.audit.preview import ColumnSummary
from auditor.engine.audit.profiles import Profiles
from auditor.gui import theme
from auditor.gui.session import Session
from auditor.gui.state.tagging import (
    ROLES,
    SUBGROUP,
    TIERS,
    Part,
    Role,
    Tagging,
    is_shareable,
    role_name,
)
from auditor.gui.widgets.layout import ROOT, Data, Index, style_table
from auditor.gui.widgets.marks import series_colour
from auditor.gui.widgets.text import tooltip

# Each column's title, its longest text, which sets its width, and its meaning.
_COLUMNS = (
    ("Column", "n" * 18, "The name in the file."),
    ("Role", "Environment", "The part that the column plays in the audit."),
    ("Type", "Categorical*", "Numbers or categories. A star marks a type that you chose."),
    ("Tier", "Arguably causal", "Whether a covariate causes the target, or is caused by it."),
    ("Orthogonalise", "Orthogonalise", "Also remove what a confounder does by way of the inputs."),
    ("Missing", "Missing", "The share of rows with no value."),
    ("By environment", "n" * 17, "A histogram for each environment. Click one for a closer look."),
    ("Values", "", "The first few different values."),
)
_TITLES, _WIDEST, _MEANINGS = zip(*_COLUMNS, strict=True)
NAME, ROLE, TYPE, TIER, ORTHOGONALISE, MISSING, SPREAD, VALUES = range(len(_COLUMNS))
MOST_HISTOGRAMS = 6
PART_COLOURS: dict[Part, str] = {
    "target": PALETTE[4],
    "event": PALETTE[4],
    "environment": PALETTE[2],
    "time": PALETTE[1],
    "confounder": PALETTE[3],
    "subject": PALETTE[5],
    "weight": PALETTE[6],
    "prediction": PALETTE[7],
}
KEYS: dict[str, Role] = {
    "T": ("target",),
    "E": ("environment",),
    "P": ("prediction",),
    "C": ("confounder",),
    "V": ("covariate",),
    "S": ("subject",),
    "I": (),
}
SUBGROUP_KEY = "G"


class RoleModel(QAbstractTableModel):
    """A row for each column of the data that matches the search."""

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
        return len(_COLUMNS)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Data.DisplayRole
    ) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return None
        title, _, help = _COLUMNS[section]
        answers: dict[int, str] = {Data.DisplayRole: title, Data.ToolTipRole: tooltip(help)}
        return answers.get(role)

    def data(self, index: Index, role: int = Data.DisplayRole) -> Any:
        if self.tagging is None:
            return None
        column = self.tagging.columns[self.names[index.row()]]
        if role == Data.DisplayRole:
            return _text(self.tagging, column, index.column())
        if role in (Data.ToolTipRole, Data.AccessibleTextRole) and index.column() == SPREAD:
            environments = self.profiles.environments if self.profiles else ()
            sites = format_names(environments, MOST_HISTOGRAMS)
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
        return tagging.label(name)
    if at == TYPE:
        chosen = tagging.kind(name)
        usual = "numeric" if name in tagging.members["embedding"] else column.kind
        keyed = {"environment", "subject"}.intersection(tagging.role(name))
        if name in tagging.members["time"]:
            return "Dates" if column.is_date else usual.capitalize()
        kind = ("categorical" if keyed else chosen or usual).capitalize()
        return f"{kind}*" if chosen else kind
    if at == TIER:
        if tier := tagging.tier(name):
            return TIERS[tier]
        return "None" if name in tagging.members["covariate"] else ""
    if at == ORTHOGONALISE and name in tagging.members["confounder"]:
        return "Yes" if name in tagging.roles.orthogonalise else "No"
    if at == MISSING:
        # Rounding must not pass off a nearly full column as full, or a nearly empty one as empty.
        share = column.missing
        return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
    if at in (ORTHOGONALISE, SPREAD):
        return ""
    if column.problem:
        return f"⚠ {column.problem}"
    # A note that names no column is about a spelling of missing, and the banner has it already.
    mark = "ⓘ " if any(f'"{name}"' in note for note in column.notes) else ""
    return mark + ", ".join(column.examples)


def _explanation(tagging: Tagging, column: ColumnSummary, at: int) -> str:
    if at == ROLE:
        meaning = ROLES.get(tagging.role(column.name), tagging.label(column.name))
        return SUBGROUP if column.name in tagging.subgroups else meaning
    if at in (TYPE, VALUES):
        values = f"{column.distinct:,} different values, such as {', '.join(column.examples)}"
        return "\n".join(filter(None, (values, column.problem, *column.notes)))
    return column.name if at == NAME else _MEANINGS[at]


class RoleTable(QTableView):
    def __init__(self, session: Session, show_column: Callable[[str], None]) -> None:
        super().__init__()
        self._session, self._show_column = session, show_column
        self.rows = RoleModel()
        self.setModel(self.rows)
        self.setItemDelegate(_Cell(self.rows))
        style_table(self, "Roles of the columns", padding=13)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.horizontalHeader().setStretchLastSection(True)
        for at, text in enumerate(_WIDEST):
            self.setColumnWidth(at, self.fontMetrics().horizontalAdvance(text) + 28)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.clicked.connect(lambda index: self._look(index) if index.column() == SPREAD else None)
        self.doubleClicked.connect(self._look)
        self.customContextMenuRequested.connect(self._context_menu)

    def fit_roles(self, tagging: Tagging) -> None:
        """Make room for roles that have two parts, once there is one."""
        twice = {n for a, b in combinations(tagging.members.values(), 2) for n in a & b}
        names = {_WIDEST[ROLE], *map(tagging.label, twice | tagging.subgroups)}
        wanted = max(map(self.fontMetrics().horizontalAdvance, names)) + 28
        self.setColumnWidth(ROLE, max(wanted, self.columnWidth(ROLE)))
        self.setColumnHidden(ORTHOGONALISE, not tagging.members["confounder"])

    def selected(self) -> list[str]:
        spans = self.selectionModel().selection().toList()
        rows = sorted({at for span in spans for at in range(span.top(), span.bottom() + 1)})
        return [self.rows.names[at] for at in rows]

    def can_tag(self, role: Role) -> bool:
        chosen = len(self.selected())
        return chosen == 1 or (chosen > 1 and is_shareable(role))

    def tag(self, role: Role) -> None:
        if self.can_tag(role):
            self._apply(Tagging.with_role, role)

    def toggle_subgroup(self) -> None:
        self._apply(Tagging.with_subgroups_toggled)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        index = self.indexAt(event.position().toPoint())
        plain = event.button() == Qt.MouseButton.LeftButton and not event.modifiers()
        if plain and index.isValid() and self.rows.has_menu(index):
            # A click within the selection keeps it, so that the choice applies to all of it.
            if self.selectionModel().isSelected(index):
                keep = QItemSelectionModel.SelectionFlag.NoUpdate
                self.selectionModel().setCurrentIndex(index, keep)
            else:
                self.setCurrentIndex(index)
            self._drop_down(index)
        else:
            super().mousePressEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        letter, index = event.text().upper(), self.currentIndex()
        plain = not event.modifiers() & ~Qt.KeyboardModifier.ShiftModifier
        if plain and letter in KEYS:
            self.tag(KEYS[letter])
        elif plain and letter == SUBGROUP_KEY:
            self.toggle_subgroup()
        elif letter == "D" and index.isValid():
            self._look(index)
        elif event.key() in (Qt.Key.Key_Space, Qt.Key.Key_Return) and self.selected():
            self._drop_down(index if self.rows.has_menu(index) else index.siblingAtColumn(ROLE))
        else:
            super().keyPressEvent(event)

    def keyboardSearch(self, search: str) -> None:
        """Letters tag, so they must not also move the selection."""

    def _look(self, index: Index) -> None:
        self._show_column(self.rows.names[index.row()])

    def _drop_down(self, index: Index) -> None:
        menu = self._fill(_Menu(self), index.column())
        self._pop_up(menu, self.visualRect(index).bottomLeft())

    def _context_menu(self, at: QPoint) -> None:
        if self.selected():
            menu = self._fill(_Menu(self), ROLE)
            menu.addSeparator()
            for column in (TYPE, TIER, ORTHOGONALISE):
                self._fill(menu.addMenu(_TITLES[column]), column)
            self._pop_up(menu, at)

    def _pop_up(self, menu: QMenu, at: QPoint) -> None:
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.popup(self.viewport().mapToGlobal(at))

    def _fill(self, menu: QMenu, column: int) -> QMenu:
        menu.setToolTipsVisible(True)
        if column == ROLE:
            keys = {role: letter for letter, role in KEYS.items()}
            for role, meaning in ROLES.items():
                tag = partial(self.tag, role)
                action = _add_action(menu, role_name(role), meaning, keys.get(role, ""), tag)
                action.setEnabled(self.can_tag(role))
            menu.addSeparator()
            _add_action(menu, "Subgroup (on or off)", SUBGROUP, SUBGROUP_KEY, self.toggle_subgroup)
            return menu
        kinds = {None: "As it looks", "numeric": "Numeric", "categorical": "Categorical"}
        menus: dict[int, tuple[Callable[..., Roles], dict[Any, str]]] = {
            TYPE: (Tagging.with_kind, kinds),
            TIER: (Tagging.with_tier, {None: "None", **TIERS}),
            ORTHOGONALISE: (Tagging.with_orthogonalised, {False: "No", True: "Yes"}),
        }
        edit, options = menus[column]
        for value, text in options.items():
            _add_action(menu, text, _MEANINGS[column], "", partial(self._apply, edit, value))
        return menu

    def _apply(self, edit: Callable[..., Roles], *arguments: object) -> None:
        self._session.retag(edit, self.selected(), *arguments)


def _add_action(menu: QMenu, text: str, meaning: str, key: str, do: Callable[[], None]) -> QAction:
    action = menu.addAction(text)
    action.setShortcut(key)
    action.setShortcutVisibleInContextMenu(True)
    action.setToolTip(tooltip(meaning))
    action.triggered.connect(lambda: do())
    return action


class _Menu(QMenu):
    """An open menu would take a letter for a search, and not for the shortcut that it shows."""

    def keyPressEvent(self, event: QKeyEvent) -> None:
        letter = event.text().upper()
        for action in self.actions():
            if letter and action.shortcut().toString() == letter:
                self.close()
                action.trigger()
                return
        super().keyPressEvent(event)


class _Cell(QStyledItemDelegate):
    """Marks the cells that open a menu, and draws the histograms."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        model = self.parent()
        if not isinstance(model, RoleModel):
            return
        if index.column() == SPREAD and model.profiles:
            if profile := model.profiles.columns.get(model.names[index.row()]):
                box = QRectF(option.rect.adjusted(4, 4, -4, -4))
                _histograms(painter, box, profile.shares[:MOST_HISTOGRAMS])
        elif model.has_menu(index):
            painter.setPen(option.palette.color(QPalette.ColorRole.PlaceholderText))
            side = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
            painter.drawText(option.rect.adjusted(0, 0, -10, 0), side, "▾")


def _histograms(painter: QPainter, box: QRectF, shares: Floats) -> None:
    """Side by side on one scale, each on a baseline that shows even if its column is blank."""
    step, tallest = box.width() / max(1, len(shares)), shares.max(initial=0) or 1.0
    width, faint = min(step - 6, 60.0), QColor(theme.colours().faint)
    for at, heights in enumerate((shares / tallest * box.height()).tolist()):
        left, bar = box.left() + at * step, width / max(1, len(heights))
        painter.fillRect(QRectF(left, box.bottom(), width, 1), faint)
        bars = [
            QRectF(left + number * bar, box.bottom() - height, bar - (bar > 5), height)
            for number, height in enumerate(heights)
            if height
        ]
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(series_colour(at))
        painter.drawRects(bars)
