"""The filters that choose which rows are audited, and the form that adds one."""

from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from auditor.api import format_count
from auditor.engine.audit.preview import ColumnSummary
from auditor.engine.data.conditions import Condition, Operator
from auditor.gui.session import Session
from auditor.gui.widgets.layout import column, panel, row
from auditor.gui.widgets.pickers import EntryList, Picker
from auditor.gui.widgets.text import Label, button
from auditor.gui.widgets.tick_grid import LevelList

_AMONG: dict[str, Operator] = {"is one of": "==", "is none of": "!="}
_EQUAL: dict[str, Operator] = {"is": "==", "is not": "!="}
_ORDERED: dict[str, Operator] = {
    "is at least": ">=",
    "is more than": ">",
    "is at most": "<=",
    "is less than": "<",
}
_BLANK: dict[str, Operator] = {"is not blank": "!=", "is blank": "=="}
_FEW_NUMBERS = 20


class RowFilters(QWidget):
    """`opener` shows the form. It is for the page to place."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._name: str | None = None
        self._comparison = ""
        self._ticked: tuple[str, ...] = ()
        self.opener = button("Filter the rows…", self._open, "link")
        self.filters, self.problem = EntryList(self._remove), Label(look="problem")
        self.column = Picker("Column to filter by", self._pick_column)
        self.comparison = Picker("Comparison", self._pick_comparison)
        self.value = QLineEdit()
        self.value.setAccessibleName("Value to compare with")
        self.value.textChanged.connect(self._refresh)
        self.value.returnPressed.connect(self._add)
        self.levels = LevelList("Values to compare with", self._tick, 3)
        self.blanks = QCheckBox("Keep blanks")
        self.adder = button("Add filter", self._add)
        question = Label("Keep rows where", wrap=False), self.column, self.comparison, self.value
        actions = self.adder, self.blanks, button("Cancel", self._close, "link")
        lines = column(row(*question, None), self.levels, row(*actions, None))
        self.form = panel(lines, "card", (10, 8))
        self.form.hide()
        self.setLayout(column(self.filters, self.problem, self.form, spacing=4))
        session.changed.connect(self._refresh)

    def _refresh(self) -> None:
        session, tagging = self._session, self._session.document.tagging
        preview = tagging.preview if tagging and not session.is_reading else None
        left_out = preview.left_out if preview else {}
        self.filters.offer(
            [
                f"Only rows where {text}"
                + (
                    f"  ·  leaves out {format_count(left_out[text], 'row')}"
                    if text in left_out
                    else ""
                )
                for text in session.study.roles.where
            ]
        )
        self.problem.say(preview.filter_problem if preview else None)
        self.opener.setEnabled(tagging is not None)
        self.setVisible(bool(session.study.roles.where) or not self.form.isHidden())
        if self.form.isHidden():
            return
        names = [(name, name) for name in tagging.columns] if tagging else []
        chosen = self._chosen
        self.column.offer([("Choose a column", None), *names], chosen and chosen.name)
        comparisons = self._comparisons
        if self._comparison not in comparisons:
            self._comparison = next(iter(comparisons))
        self.comparison.offer([(each, each) for each in comparisons], self._comparison)
        self.comparison.setEnabled(chosen is not None)
        self.levels.offer(self._levels, self._ticked)
        self.levels.setVisible(self._comparison in _AMONG)
        self.value.setVisible(self._comparison in _EQUAL | _ORDERED)
        example = "2024-01-31" if chosen and chosen.is_date else chosen and chosen.examples[:1]
        self.value.setPlaceholderText(f"Such as {''.join(example)}" if example else "")
        self.blanks.setVisible(bool(chosen and chosen.missing) and self._comparison not in _BLANK)
        self.adder.setEnabled(self._condition is not None)

    @property
    def _chosen(self) -> ColumnSummary | None:
        tagging = self._session.document.tagging
        return tagging.columns.get(self._name or "") if tagging else None

    @property
    def _levels(self) -> dict[str, int]:
        """Those to tick. A binned environment lists its bins, which no cell holds."""
        chosen, roles = self._chosen, self._session.study.roles
        if chosen is None or chosen.is_date or (roles.bins and chosen.name == roles.environment):
            return {}
        return {} if chosen.kind == "numeric" and chosen.distinct > _FEW_NUMBERS else chosen.levels

    @property
    def _comparisons(self) -> dict[str, Operator]:
        chosen = self._chosen
        ordered = _ORDERED if chosen and (chosen.kind == "numeric" or chosen.is_date) else {}
        return (_AMONG | ordered if self._levels else ordered | _EQUAL) | _BLANK

    @property
    def _condition(self) -> Condition | None:
        """None until the form is complete."""
        if (chosen := self._chosen) is None:
            return None
        operator = self._comparisons[self._comparison]
        if self._comparison in _BLANK:
            return Condition(chosen.name, operator, keeps_blanks=operator == "==")
        typed = tuple(filter(None, [self.value.text().strip()]))
        values = self._ticked if self._comparison in _AMONG else typed
        keeps_blanks = self.blanks.isChecked() and bool(chosen.missing)
        return Condition(chosen.name, operator, values, keeps_blanks) if values else None

    def _open(self) -> None:
        self.form.show()
        self._pick_column(None)
        self.column.setFocus()

    def _close(self) -> None:
        self.form.hide()
        self._refresh()

    def _pick_column(self, name: str | None) -> None:
        self._name, self._comparison, self._ticked = name, "", ()
        self.blanks.setChecked(False)
        self.value.clear()
        self._refresh()

    def _pick_comparison(self, comparison: str) -> None:
        self._comparison = comparison
        self._refresh()

    def _tick(self, levels: tuple[str, ...]) -> None:
        self._ticked = levels
        self._refresh()

    def _add(self) -> None:
        if condition := self._condition:
            self.form.hide()
            where = dict.fromkeys([*self._session.study.roles.where, condition.text])
            self._session.update_roles(where=tuple(where))

    def _remove(self, at: int) -> None:
        where = self._session.study.roles.where
        self._session.update_roles(where=where[:at] + where[at + 1 :])
