"""The methods' entries under their families' headings, each of which folds."""

from collections.abc import Sequence

from PySide6.QtWidgets import QBoxLayout, QWidget

from auditor.api import Method
from auditor.gui.state.choices import Choices
from auditor.gui.state.fields import field_problems
from auditor.gui.widgets.layout import column, panel, row
from auditor.gui.widgets.text import Label, button, elided, no_mnemonic

_WIDEST_TITLE = 240


class MethodFamilies(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.folds: dict[str, Family] = {}
        self._folds = column(spacing=6)
        self.setLayout(self._folds)

    def add(self, method: type[Method], entry: QWidget) -> None:
        if method.family not in self.folds:
            self.folds[method.family] = Family(method.family)
            self._folds.addWidget(self.folds[method.family])
        self.folds[method.family].add(method, entry)

    def arrange(self, choices: Choices) -> None:
        families = choices.families()
        _put_in_order(self._folds, [self.folds[name] for name in families])
        for name, methods in families.items():
            self.folds[name].arrange(methods, choices)


class Family(QWidget):
    """It opens when one of its methods is chosen. Folded, it names them and what they lack."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title, self._in_use = title, False
        self._entries: dict[type[Method], QWidget] = {}
        self.heading = button("", lambda: self.unfold(self._body.isHidden()), "fold")
        self.heading.setAccessibleName(title)
        self._tally, self._names, self._needs = (Label(look=x) for x in ("muted", "muted", "needs"))
        self._list = column(spacing=12)
        self._body, self._summary = panel(self._list), panel(column(self._names, self._needs))
        for part in (self._body, self._summary):
            part.setContentsMargins(18, 0, 0, 6)
        head = row(self.heading, self._tally, spacing=14, grow=self._tally)
        self.setLayout(column(head, self._summary, self._body, spacing=0))
        self.unfold(False)

    def add(self, method: type[Method], entry: QWidget) -> None:
        self._entries[method] = entry
        self._list.addWidget(entry)

    def unfold(self, on: bool) -> None:
        title = no_mnemonic(elided(self, self._title, _WIDEST_TITLE))
        self.heading.setText(f"{'▾' if on else '▸'}  {title}")
        self._body.setVisible(on)
        self._summary.setVisible(not on)

    def arrange(self, methods: list[type[Method]], choices: Choices) -> None:
        _put_in_order(self._list, [self._entries[method] for method in methods])
        picked = choices.picked(Method)
        ticked = [m for m in methods if m.id in picked or choices.brought_by(m)]
        reasons = [reason for method in methods if (reason := choices.unmet(method))]
        counts = {"ticked": len(ticked), "cannot run": len(reasons)}
        tally = [f"{number} of {len(methods)} {what}" for what, number in counts.items() if number]
        self._tally.setText("  ·  ".join(tally))
        self._names.setText(", ".join(method.title for method in methods))
        none_can_run = len(reasons) == len(methods)
        self._needs.say(f"{methods[0].title}: {reasons[0]}" if none_can_run else None)
        in_use = bool(ticked) or any(field_problems(choices.study, each) for each in methods)
        if in_use and not self._in_use:
            self.unfold(True)
        self._in_use = in_use


def _put_in_order(layout: QBoxLayout, widgets: Sequence[QWidget]) -> None:
    for at, widget in enumerate(widgets):
        if layout.indexOf(widget) != at:
            layout.removeWidget(widget)
            layout.insertWidget(at, widget)
