"""Step 2: what each column is."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QResizeEvent, QShortcut
from PySide6.QtWidgets import QLineEdit, QSizePolicy, QWidget

from auditor.api import format_count
from auditor.gui.lookahead import Lookahead
from auditor.gui.pages.advice import FirstLook, Suggestions
from auditor.gui.pages.causal_diagram import CausalDiagram
from auditor.gui.pages.confounders import ConfounderQuestion
from auditor.gui.pages.data import Assumptions
from auditor.gui.pages.outcome import OutcomeFields
from auditor.gui.pages.role_table import (
    KEYS,
    MOST_HISTOGRAMS,
    PART_COLOURS,
    SUBGROUP_KEY,
    RoleTable,
)
from auditor.gui.pages.row_filters import RowFilters
from auditor.gui.session import Session
from auditor.gui.state.tagging import ROLES, SUBGROUP, Tagging, role_name
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.layout import card, column, page, panel, row, scrolling, split
from auditor.gui.widgets.marks import dot
from auditor.gui.widgets.pickers import OpenPicker, Picker
from auditor.gui.widgets.question import QuestionForm
from auditor.gui.widgets.text import Label, button, tooltip
from auditor.gui.widgets.tick_grid import LevelList

_UNITS = [("Units: automatic", None), ("Units: every row", "rows")]
_UNITS_HELP = "Rows of one day, ward or series count as one unit, if they are found to be alike."
_SECOND_HELP = "Each pair of values is then an environment, such as one site in one year."
_FEW_VALUES = 5
_SIDE, _MARGINS, _SEARCH = 284, 70, 70
_PERIODS, _BIN_COUNTS = ("year", "month"), ("2", "3", "4", "5", "10")
_ARROWS = "Solid: what you have claimed. Dashed: what the audit looks for."
_HINT = "Choose the target and the environment. Click a role, type or tier to change it."


class RolesPage(QWidget):
    def __init__(
        self, session: Session, lookahead: Lookahead, show_column: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._session, self._lookahead = session, lookahead
        self._searched = session.document, session.study.data.files
        self.question = QuestionForm(session)
        self.banner, self.assumed = Banner(self.question), Assumptions(session)
        self.order = ConfounderQuestion(session)
        self.table = RoleTable(session, show_column)
        self.suggestions = Suggestions(session)
        self.faults = FirstLook(session, lookahead, show_column)
        self.table.selectionModel().selectionChanged.connect(self._enable_buttons)
        # They take the room that there is. With less than this, their side of the page scrolls.
        for view, lowest in ((self.table, 130), (self.faults.sheet, 50)):
            view.setMinimumHeight(lowest)
            view.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.setAccessibleName("Search columns")
        self.search.textChanged.connect(self._refresh)
        QShortcut(QKeySequence.StandardKey.Find, self).activated.connect(self.search.setFocus)
        tags = row(Label("Tag as", "muted", wrap=False), spacing=4)
        self.buttons = {r: button(role_name(r), partial(self.table.tag, r)) for r in KEYS.values()}
        for letter, role in KEYS.items():
            self.buttons[role].setToolTip(tooltip(f"{ROLES[role]} Select rows, or press {letter}."))
            if role and role[0] in PART_COLOURS:
                self.buttons[role].setIcon(dot(PART_COLOURS[role[0]]))
            tags.addWidget(self.buttons[role])
        self.subgroup = button("Subgroup", self.table.toggle_subgroup)
        self.subgroup.setToolTip(tooltip(f"{SUBGROUP} Select rows, or press {SUBGROUP_KEY}."))
        tags.addWidget(self.subgroup)
        self._tags = panel(tags)
        tools = panel(row(self.search, self._tags, spacing=6, grow=self.search))
        tools.setMinimumWidth(1)
        self.tally, self.filters = Label(look="muted"), RowFilters(session)

        self.outcome = OutcomeFields(session, "Target")
        self.weight = Picker("Weight", partial(session.retag, Tagging.with_column, "weight"))
        self.weight.setToolTip(tooltip(ROLES["weight",]))
        self.environment = Picker(
            "Environment", partial(session.retag, Tagging.with_column, "environment")
        )
        self.second = Picker(
            "Second environment column", partial(session.retag, Tagging.with_second_environment)
        )
        self.second.setToolTip(tooltip(_SECOND_HELP))
        self.time = Picker("Time", partial(session.retag, Tagging.with_column, "time"))
        self.time.setToolTip(tooltip(ROLES["time",]))
        self.holdout = LevelList("Held out", lambda levels: session.update_roles(holdout=levels))
        self.bins = OpenPicker("Bins", "Bins: choose, or type 40,60", self._type_bins)
        self.bins.setToolTip(tooltip("Group dates by year or month, or numbers by count or edges."))
        self.units = Picker("Independent units", lambda units: session.update_roles(units=units))
        self.units.setToolTip(tooltip(_UNITS_HELP))
        self._holdout_hint = Label(look="muted")
        # Hints change their height, so they stand below the lists, which must not move on a click.
        target = card(Label("Target", "heading"), self.outcome)
        environment = card(
            Label("Environment and time", "heading"),
            self.environment,
            self.second,
            self.bins,
            self.time,
            self.units,
            self.holdout,
            self._holdout_hint,
        )
        self.diagram = CausalDiagram()
        self._story = card(Label("As tagged", "heading"), self.diagram, Label(_ARROWS, "muted"))
        self._sampling = card(Label("Sampling weights", "heading"), self.weight)
        cards = column(target, environment, self._sampling, self._story, None, spacing=10)
        side = scrolling(panel(cards))
        side.setFixedWidth(_SIDE)
        below = row(self.tally, self.filters.opener, grow=self.tally), self.filters
        columns = panel(column(tools, self.table, spacing=6, grow=self.table))
        main = split("roles", Qt.Orientation.Vertical, columns, self.faults, (380, 150))
        main.setStretchFactor(0, 1)
        notices = self.banner, self.assumed, self.suggestions
        left = scrolling(panel(column(*notices, main, *below, self.order, spacing=6, grow=main)))
        self.setLayout(page("Roles", _HINT, row(left, side, spacing=12, grow=left)))
        session.changed.connect(self._refresh)
        lookahead.changed.connect(self._show_histograms)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """In a narrow window the buttons give way. The table's menus and keys do the same job."""
        room = self.width() - _SIDE - _MARGINS - _SEARCH
        self._tags.setVisible(self._tags.sizeHint().width() <= room)

    def _show_histograms(self) -> None:
        self.table.rows.profiles = profiles = self._lookahead.profiles
        self.holdout.colour(list(profiles.environments)[:MOST_HISTOGRAMS] if profiles else ())
        self.table.viewport().update()

    def _refresh(self) -> None:
        session, tagging = self._session, self._session.document.tagging
        document, files = self._searched
        if session.document is not document or session.study.data.files != files:
            self._searched = session.document, session.study.data.files
            self.search.clear()
        self.table.rows.show(tagging, self.search.text())
        self._enable_buttons()
        self._warn(tagging)
        names = [(name, name) for name in tagging.columns] if tagging else []
        roles = session.study.roles
        numbers = [(name, name) for name in tagging.numbers] if tagging else []
        self.weight.offer([("None", None), *numbers], roles.weight)
        self._sampling.setVisible(tagging is not None)
        first, second, *_ = *(tagging.environments if tagging else ()), None, None
        self.environment.offer([("None", None), *names], first)
        others = [(f"Crossed with: {name}", name) for name, _ in names if name != first]
        self.second.offer([("Crossed with: nothing", None), *others], second)
        self.second.setVisible(first is not None)
        self._show_time(tagging)
        self._story.setVisible(tagging is not None)
        self._show_environment(tagging)
        if tagging is None:
            self.tally.setText("Reading the data…" if session.is_reading else "")
            return
        self.table.fit_roles(tagging)
        self.diagram.show_roles(tagging)
        sizes = {"row": tagging.preview.rows, "column": len(names)}
        sizes |= {part: len(tagging.members[part]) for part in ("covariate", "confounder")}
        self.tally.setText("  ·  ".join(format_count(size, noun) for noun, size in sizes.items()))

    def _warn(self, tagging: Tagging | None) -> None:
        session, document = self._session, self._session.document
        if tagging and tagging.absent and not session.is_reading:
            remedy = ("Drop these tags", lambda: session.tag(tagging.without_absent()))
            self.banner.say(tagging.absence, action=remedy)
            self.question.ask(None)
        else:
            self.banner.say(document.problems.get("roles"))
            self.question.ask(document.option("roles"))

    def _show_time(self, tagging: Tagging | None) -> None:
        """Dates first, and then numbers."""
        columns = tagging.columns.values() if tagging else []
        able = [each for each in columns if each.is_date or each.kind == "numeric" or each.problem]
        names = [each.name for each in sorted(able, key=lambda each: not each.is_date)]
        chosen = self._session.study.roles.time
        options = [(f"Time: {name}", name) for name in dict.fromkeys([*names, chosen]) if name]
        self.time.offer([("Time: none", None), *options], chosen)
        self.time.setVisible(tagging is not None)

    def _show_environment(self, tagging: Tagging | None) -> None:
        held, column = self._session.study.roles.holdout, tagging and tagging.column("environment")
        bins = self._session.study.roles.bins
        many = column and column.kind == "numeric" and column.distinct > _FEW_VALUES
        self.bins.setVisible(bool(bins or many))
        self.bins.offer(_PERIODS if column and column.is_date else _BIN_COUNTS, bins or "")
        self.units.offer(_UNITS, self._session.study.roles.units)
        self.units.setVisible(tagging is not None and not tagging.roles.subject)
        self.holdout.offer(column.levels if column else {}, held)
        self.holdout.setVisible(bool(self.holdout.entries.names))
        if not column and self._session.study.roles.environment:
            hint = ""
        elif not column:
            hint = f"{ROLES['environment',]} Without one, no shift can be measured."
        elif bins and column.problem:
            hint = column.problem
        elif not column.levels:
            hint = f"It has {format_count(column.distinct, 'different value')}, too many to list."
        elif set(held) >= set(column.levels):
            hint = "All are held out. That suits only a model of your own, which never saw them."
        elif held:
            hint = "Ticked environments are held out: no model is trained on them."
        else:
            hint = "Each is left out in turn, unless you tick some to hold out."
        self._holdout_hint.say(hint)

    def _enable_buttons(self) -> None:
        for role, tag in self.buttons.items():
            tag.setEnabled(self.table.can_tag(role))
        self.subgroup.setEnabled(bool(self.table.selected()))

    def _type_bins(self, text: str) -> None:
        self._session.update_roles(bins=text.strip() or None, holdout=())
